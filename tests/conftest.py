import os
import tempfile
from pathlib import Path
from unittest.mock import Mock

import pytest
from helpers import REPOSITORY_ROOT, SHORT_TRAINING_OVERRIDES
from tutorials import CAVITY_CONTROL_TOML, copy_tutorial

import drlinfluids
from drlinfluids.common.filesystem import copy_writable, get_data_directory
from drlinfluids.openfoam.installation import get_installation

os.environ["DRLINFLUIDS_QUIET"] = "1"
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # Each subprocess would compile the package again.

UNIT_TEST_DIRECTORY = REPOSITORY_ROOT / "tests/unit"


def pytest_configure(config):
    """Give the test session an empty cache. It shares only the OpenFOAM installation with the user's cache."""
    if hasattr(config, "workerinput"):  # an xdist worker inherits the variables
        return
    if not all(Path(argument).resolve().is_relative_to(UNIT_TEST_DIRECTORY) for argument in config.args):
        os.environ["PATH"] += f"{os.pathsep}{get_installation().bin_directory}"
    cache_directory = tempfile.TemporaryDirectory(prefix="drlinfluids-test-cache-")
    config.add_cleanup(cache_directory.cleanup)
    os.environ["DRLINFLUIDS_CACHE"] = cache_directory.name


@pytest.fixture(autouse=True)
def forbid_openfoam_in_unit_tests(request):
    calls_before = get_installation.cache_info()
    yield
    if request.path.is_relative_to(UNIT_TEST_DIRECTORY):
        assert get_installation.cache_info() == calls_before, "This test uses OpenFOAM. Move it to tests/integration."


@pytest.fixture
def disable_report(monkeypatch):
    """Skip the figures of the report, which take longer than a short training."""
    monkeypatch.setattr("drlinfluids.commands.evaluate.write_report", Mock())


@pytest.fixture
def cylinder_directory(tmp_path):
    """A copy of the built-in cylinder, as a user's case."""
    case_directory = tmp_path / "my case"
    copy_writable(get_data_directory("cases") / "cylinder", case_directory)
    return case_directory


@pytest.fixture
def cavity_directory(tmp_path):
    return copy_tutorial("cavity", tmp_path, CAVITY_CONTROL_TOML)


@pytest.fixture(scope="session")
def trained_run(tmp_path_factory):
    """A short SAC run on the cylinder. Tests that modify a run work on a copy."""
    run_directory = tmp_path_factory.mktemp("runs") / "short"
    return drlinfluids.train("cylinder", agent="sac", out=run_directory, overrides=SHORT_TRAINING_OVERRIDES, seed=3)
