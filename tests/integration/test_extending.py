"""The algorithm that docs/extending.md shows can be registered and trained."""

import re
import textwrap
from types import ModuleType

import pytest
from helpers import REPOSITORY_ROOT
from tutorials import CAVITY_CONTROL_TOML, copy_tutorial

from drlinfluids import train
from drlinfluids.algorithms.registry import ALGORITHMS, AlgorithmEntry

PAGE_PATH = REPOSITORY_ROOT / "docs/extending.md"
# Each environment completes one episode of 12 steps in the warm-up and in each iteration.
SHORT_SCHEDULE_OVERRIDES = {"agent.random_actions": 24, "agent.trial_every": 48}
STEP_BUDGET = 96


def extract_code_block(language):
    (code,) = re.findall(rf"(?ms)^ *```{language}\n(.*?)^ *```", PAGE_PATH.read_text())
    return textwrap.dedent(code)


@pytest.fixture(scope="module")
def random_search_run(tmp_path_factory):
    """A short run of the page's algorithm with the page's preset on the cavity."""
    module = ModuleType("random_search")
    exec(extract_code_block("python"), vars(module))
    entry = AlgorithmEntry(config_class=module.RandomSearchConfig, implementation=module.RandomSearch)
    directory = tmp_path_factory.mktemp("extending")
    preset_path = directory / "random-search.toml"
    preset_path.write_text(extract_code_block("toml"))
    case_directory = copy_tutorial("cavity", directory, CAVITY_CONTROL_TOML)
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setitem(ALGORITHMS, entry.name, entry)
        return train(
            case_directory,
            agent=preset_path,
            actions=STEP_BUDGET,
            out=directory / "run",
            overrides=SHORT_SCHEDULE_OVERRIDES,
        )


def test_random_search_spends_step_budget(random_search_run):
    assert random_search_run.record["preset"]["algorithm"] == "random-search"
    assert random_search_run.evaluation["actions"] == STEP_BUDGET


def test_random_search_saves_nonzero_linear_policy(random_search_run):
    network = random_search_run.policy.network
    assert network.layer_count == 1
    assert network.arrays["weights.0"].any()
