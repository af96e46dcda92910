"""Training on OpenFOAM with presets other than the default."""

import pytest
from helpers import SHORT_TRAINING_OVERRIDES

from drlinfluids import InputError, train
from drlinfluids.common import optional_libraries

EXPECTED_RUN_ENTRIES = {
    ".lock",
    "checkpoint.safetensors",
    "controlled_actions.csv",
    "controlled_forces.csv",
    "evaluation.json",
    "figures",
    "flow",
    "history.png",
    "learning_curve.csv",
    "policy.safetensors",
    "report.html",
    "run.json",
    "tensorboard",
    "uncontrolled_actions.csv",
    "uncontrolled_forces.csv",
}
EXPECTED_KNOT_COUNTS = {"ppo": 1, "paper-cylinder": 10}


@pytest.fixture(scope="module", params=EXPECTED_KNOT_COUNTS)
def preset_name(request):
    return request.param


@pytest.fixture(scope="module")
def preset_run(preset_name, tmp_path_factory):
    overrides = SHORT_TRAINING_OVERRIDES | {"agent.update_every": 2}
    return train("cylinder", agent=preset_name, out=tmp_path_factory.mktemp("run"), overrides=overrides, envs=2)


def test_train_writes_expected_run_entries(preset_run):
    assert {path.name for path in preset_run.path.iterdir()} == EXPECTED_RUN_ENTRIES


def test_train_reports_same_evaluation_keys_as_sac(preset_run, trained_run):
    assert set(preset_run.evaluation) == set(trained_run.evaluation)


def test_train_applies_case_table_of_preset(preset_run, preset_name):
    assert preset_run.record["settings"]["control"]["knots"] == EXPECTED_KNOT_COUNTS[preset_name]


def test_train_without_tensorforce_names_install_command(monkeypatch, tmp_path):
    monkeypatch.setattr(optional_libraries, "find_spec", lambda _: None)
    with pytest.raises(InputError, match="drlinfluids install tensorforce"):
        train("cylinder", agent="tensorforce-ppo", out=tmp_path / "run")
    assert list(tmp_path.iterdir()) == []
