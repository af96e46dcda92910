"""Tests of the built wheel and of the package's imports."""

import shutil
import subprocess
import sys
import zipfile

from helpers import REPOSITORY_ROOT


def test_wheel_contains_every_module_and_data_file(tmp_path):
    source_directory = tmp_path / "source"
    ignore = shutil.ignore_patterns(".*", "runs", "build", "*.egg-info", "__pycache__")
    shutil.copytree(REPOSITORY_ROOT, source_directory, ignore=ignore)
    build_command = [sys.executable, "-m", "build", "--wheel", "-o", tmp_path, source_directory]
    subprocess.run(build_command, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        packaged_names = set(wheel.namelist())

    for directory_name in ("agents", "cases", "templates", "drlinfluids"):
        source_paths = [path for path in (source_directory / directory_name).rglob("*") if path.is_file()]
        relative_names = [str(path.relative_to(source_directory)) for path in source_paths]
        expected_names = {f"drlinfluids/{name.removeprefix('drlinfluids/')}" for name in relative_names}
        assert expected_names
        assert expected_names <= packaged_names


def test_package_import_does_not_load_large_libraries():
    script = "import sys, drlinfluids, drlinfluids.cli; print({'numpy', 'torch', 'pydantic'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
