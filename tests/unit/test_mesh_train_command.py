"""Training a mesher agent, and resuming its run."""

import shutil

import numpy as np
import pytest
from safetensors.numpy import load_file

from drlinfluids import InputError, mesh_train
from drlinfluids.common.filesystem import get_data_directory
from drlinfluids.mesher import grow_layers, load_outline

PRESET_NAMES = sorted(path.stem for path in get_data_directory("agents").glob("mesher/*.toml"))
SMALL_OVERRIDES = {"hidden": [32], "batch": 32, "trial_every": 2, "replay": 300}
FAST_LEARNING_OVERRIDES = SMALL_OVERRIDES | {"layers": 6, "epsilon_half_life": 15, "trial_every": 10, "gamma": 0.5}


def read_learning_curve(run_directory):
    return np.genfromtxt(run_directory / "learning_curve.csv", delimiter=",", names=True, ndmin=1)


@pytest.fixture(scope="module")
def training_run(tmp_path_factory):
    """The directory and the result of a run that is long enough to learn."""
    run_directory = tmp_path_factory.mktemp("mesher_run")
    return run_directory, mesh_train("heart", episodes=150, out=run_directory, overrides=FAST_LEARNING_OVERRIDES)


def test_mesh_train_improves_training_score(training_run):
    run_directory, _ = training_run
    training_scores = read_learning_curve(run_directory)["exploring_score"]
    assert training_scores[-1] > training_scores[0] + 10


def test_saved_agent_reproduces_reported_score(training_run):
    run_directory, result = training_run
    assert grow_layers("heart", agent=run_directory, layers=6, raw=True).score == pytest.approx(result["score"])


@pytest.mark.parametrize("preset_name", PRESET_NAMES)
def test_resume_matches_uninterrupted_run(preset_name, tmp_path, monkeypatch):
    monkeypatch.setattr("drlinfluids.mesher.rl.trainer.GENERATED_EVALUATION_TASK_COUNT", 3)
    shape = "generated" if preset_name == "general" else "heart"
    overrides = SMALL_OVERRIDES | {"hard_every": 3}
    uninterrupted_directory = tmp_path / "uninterrupted"
    resumed_directory = tmp_path / "resumed"
    mesh_train(shape, preset=preset_name, episodes=4, out=uninterrupted_directory, overrides=overrides)
    mesh_train(shape, preset=preset_name, episodes=2, out=resumed_directory, overrides=overrides)

    assert mesh_train(shape, episodes=4, out=resumed_directory, resume=True)["episodes"] == 4

    # Equal scores are not sufficient, because different networks can select the same discrete actions.
    expected_arrays = load_file(uninterrupted_directory / "checkpoint.safetensors")
    actual_arrays = load_file(resumed_directory / "checkpoint.safetensors")
    assert actual_arrays.keys() == expected_arrays.keys()
    for key, expected_array in expected_arrays.items():
        np.testing.assert_array_equal(actual_arrays[key], expected_array, err_msg=key, strict=True)
    expected_score = read_learning_curve(uninterrupted_directory)["trial_score"][-1]
    assert read_learning_curve(resumed_directory)["trial_score"][-1] == expected_score


def test_resume_starts_run_in_missing_directory(tmp_path):
    result = mesh_train("heart", episodes=2, out=tmp_path / "run", resume=True, overrides=SMALL_OVERRIDES)
    assert result["episodes"] == 2


def test_resume_rejects_changed_preset_value(training_run):
    run_directory, _ = training_run
    with pytest.raises(InputError, match=r"resume: gamma was 0\.5 and is now 0\.9"):
        mesh_train("heart", out=run_directory, resume=True, overrides={"gamma": 0.9})


def test_resume_rejects_changed_shape(training_run):
    run_directory, _ = training_run
    with pytest.raises(InputError, match="shapes"):
        mesh_train("circle", out=run_directory, resume=True)


def test_resume_without_checkpoint_raises_and_keeps_agent(tmp_path):
    mesh_train("heart", episodes=2, out=tmp_path, overrides=SMALL_OVERRIDES)
    (tmp_path / "checkpoint.safetensors").unlink()
    expected_agent = (tmp_path / "agent.safetensors").read_bytes()
    with pytest.raises(InputError, match=r"no checkpoint\.safetensors"):
        mesh_train("heart", episodes=4, out=tmp_path, resume=True)
    assert (tmp_path / "agent.safetensors").read_bytes() == expected_agent


def test_resume_keeps_better_agent_that_is_newer_than_checkpoint(training_run, tmp_path):
    trained_directory, trained_result = training_run
    expected_agent = (trained_directory / "agent.safetensors").read_bytes()
    mesh_train("heart", episodes=1, out=tmp_path, overrides=FAST_LEARNING_OVERRIDES)
    shutil.copytree(trained_directory, tmp_path, ignore=shutil.ignore_patterns("checkpoint.*"), dirs_exist_ok=True)
    assert mesh_train("heart", episodes=20, out=tmp_path, resume=True)["score"] == trained_result["score"]
    assert (tmp_path / "agent.safetensors").read_bytes() == expected_agent


def test_resume_accepts_outline_with_rounding_differences(tmp_path):
    outline = load_outline("circle", detail=24)
    mesh_train([outline], episodes=1, out=tmp_path, overrides=SMALL_OVERRIDES)
    assert mesh_train([np.nextafter(outline, 1)], episodes=2, out=tmp_path, resume=True)["episodes"] == 2
