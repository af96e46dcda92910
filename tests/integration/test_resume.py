"""`train --resume` and `train --start-from`."""

import json
import os
import shutil
import signal
import subprocess
import sys

import pytest
from helpers import (
    COARSE_MESH_OVERRIDES,
    SHORT_CASE_OVERRIDES,
    SHORT_MODEL_BASED_OVERRIDES,
    SHORT_TRAINING_OVERRIDES,
    SMALL_AGENT_OVERRIDES,
    format_set_options,
    replace_in_file,
    wait_until,
)

from drlinfluids import InputError, Policy, RLOpenFOAM, Run, evaluate, export, train
from drlinfluids.common.array_file import load_arrays, save_arrays
from drlinfluids.common.checkpointing import lock_run_directory
from drlinfluids.common.filesystem import write_json


def read_curve_without_times(run):
    return [row | {"seconds": None} for row in run.learning_curve]


@pytest.mark.usefixtures("disable_report")
def test_interrupted_and_resumed_run_equals_uninterrupted_run(tmp_path):
    overrides = SHORT_MODEL_BASED_OVERRIDES | COARSE_MESH_OVERRIDES
    overrides |= {"agent.actions": 120, "agent.segment": 5, "agent.envs": 2, "agent.patience": 120}
    command = [sys.executable, "-m", "drlinfluids", "train", "cylinder", "--out", tmp_path / "resumed"]
    with subprocess.Popen([*command, *format_set_options(overrides)], stderr=subprocess.PIPE, text=True) as trainer:
        assert wait_until((tmp_path / "resumed/policy.safetensors").exists, timeout=120)
        trainer.send_signal(signal.SIGTERM)
        assert "--resume" in trainer.communicate()[1]
    assert trainer.returncode == 130
    assert not (tmp_path / "resumed/evaluation.json").exists()

    resumed = train("cylinder", out=tmp_path / "resumed", resume=True)
    expected = train("cylinder", out=tmp_path / "uninterrupted", overrides=overrides)
    assert read_curve_without_times(resumed) == read_curve_without_times(expected)
    assert (resumed.path / "policy.safetensors").read_bytes() == (expected.path / "policy.safetensors").read_bytes()


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"overrides": {"reward.lift_weight": 2}}, r": reward\.lift_weight was 0\.1\b.* 2"),
        ({"envs": 3}, r": agent\.envs was 2"),
        ({"seed": 9}, "seed was 3"),
        ({"env": type("OtherEnv", (RLOpenFOAM,), {})}, "env was None"),
    ],
)
@pytest.mark.usefixtures("disable_report")
def test_resume_names_changed_setting(trained_run, options, expected_message):
    with pytest.raises(InputError, match=expected_message):
        train("cylinder", out=trained_run.path, resume=True, **options)


@pytest.mark.usefixtures("disable_report")
def test_resume_is_refused_while_run_directory_is_locked(trained_run):
    with lock_run_directory(trained_run.path), pytest.raises(InputError, match="Another process"):
        train("cylinder", out=trained_run.path, resume=True)


@pytest.mark.usefixtures("disable_report")
def test_start_from_result_is_at_least_as_good_as_source(trained_run, tmp_path):
    warm_started = train(
        "cylinder", out=tmp_path, start_from=trained_run, overrides=SHORT_MODEL_BASED_OVERRIDES, seed=8
    )
    source_score = trained_run.evaluation["reward_mean"]
    first_evaluation = next(row for row in warm_started.learning_curve if row["episode"] == "trial")
    assert float(first_evaluation["reward_mean"]) == pytest.approx(source_score)
    assert warm_started.evaluation["reward_mean"] >= source_score - 1e-6


@pytest.mark.usefixtures("disable_report")
def test_start_from_rejects_other_network_size(trained_run, tmp_path):
    with pytest.raises(InputError, match=r"agent\.hidden is \[16\]"):
        train("cylinder", agent="sac", out=tmp_path, start_from=trained_run, overrides=SHORT_CASE_OVERRIDES)


@pytest.mark.usefixtures("disable_report")
def test_resume_accepts_changed_built_in_case_only_from_other_release(trained_run, run_copy):
    record = trained_run.record | {"flow_key": "other", "inputs": {}}
    write_json(run_copy / "run.json", record)
    with pytest.raises(InputError, match="inputs of the case changed"):
        train("cylinder", out=run_copy, resume=True, actions=70)

    write_json(run_copy / "run.json", record | {"versions": record["versions"] | {"drlinfluids": "0.2.0"}})
    assert train("cylinder", out=run_copy, resume=True, actions=70).evaluation["actions"] == 70


@pytest.mark.usefixtures("disable_report")
def test_resume_accepts_original_overrides(cavity_directory, tmp_path):
    (cavity_directory / "probes.csv").write_text("0.05,0.08\n")
    replace_in_file(cavity_directory / "control.toml", "points = [[0.05, 0.08], [0.03, 0.09]]", 'file = "none.csv"')
    overrides = SMALL_AGENT_OVERRIDES | {
        "actuators.0.patches": None,
        "actuators.0.wall": "movingWall",
        "actuators.0.box": [[0, 0], [0.05, 1]],
        "sensors.0.file": "probes.csv",
    }
    options = {"agent": "sac", "out": tmp_path / "run", "overrides": overrides, "resume": True}
    train(cavity_directory, **options)
    assert train(cavity_directory, actions=70, **options).evaluation["actions"] == 70


def read_files(directory):
    return {str(path.relative_to(directory)): path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.fixture
def run_copy(trained_run, tmp_path):
    return shutil.copytree(trained_run.path, tmp_path / "run")


@pytest.mark.usefixtures("disable_report")
def test_resume_without_checkpoint_is_refused_and_changes_no_file(run_copy):
    (run_copy / "checkpoint.safetensors").unlink()
    expected = read_files(run_copy)
    with pytest.raises(InputError, match=f"no checkpoint.safetensors.*--start-from {run_copy}"):
        train("cylinder", out=run_copy, resume=True, actions=100)
    assert read_files(run_copy) == expected


@pytest.mark.usefixtures("disable_report")
def test_checkpoint_is_written_before_first_policy(tmp_path, monkeypatch):
    def abort_training(*_):
        raise RuntimeError("simulated crash")

    monkeypatch.setattr(Policy, "save", abort_training)
    with pytest.raises(RuntimeError, match="simulated crash"):
        train("cylinder", agent="sac", out=tmp_path, overrides=SHORT_TRAINING_OVERRIDES | {"agent.actions": 12})
    assert (tmp_path / "checkpoint.safetensors").exists()


class CenteredActionEnv(RLOpenFOAM):
    """The reward is highest, and zero, for a policy whose output is zero."""

    def reward_function(self):
        return -abs(self.actuation[0])


@pytest.mark.usefixtures("disable_report")
def test_resume_keeps_better_policy_that_is_newer_than_checkpoint(tmp_path):
    options = {"out": tmp_path, "env": CenteredActionEnv, "resume": True}
    policy = train("cylinder", agent="sac", overrides=SHORT_TRAINING_OVERRIDES, **options).policy
    for array in policy.network.arrays.values():
        array[:] = 0
    policy.save(tmp_path / "policy.safetensors")
    expected = (tmp_path / "policy.safetensors").read_bytes()
    arrays, description = load_arrays(tmp_path / "checkpoint.safetensors", "checkpoint")
    outdated_scores = {"best_score": -1.0, "policy_score": -1.0}
    save_arrays(tmp_path / "checkpoint.safetensors", "checkpoint", arrays, description | outdated_scores)

    resumed = train("cylinder", actions=120, **options)
    assert (tmp_path / "policy.safetensors").read_bytes() == expected
    assert resumed.evaluation["reward_mean"] == 0


@pytest.mark.usefixtures("disable_report")
def test_resume_replaces_deleted_policy(run_copy):
    (run_copy / "policy.safetensors").unlink()
    resumed = train("cylinder", out=run_copy, resume=True)
    assert resumed.evaluation["reward_mean"] == pytest.approx(float(resumed.learning_curve[-1]["reward_mean"]))


@pytest.mark.usefixtures("disable_report")
def test_start_from_policy_is_evaluated_when_budget_ends_before_its_episode(trained_run, tmp_path):
    overrides = SHORT_TRAINING_OVERRIDES | {"agent.actions": 18}
    warm_started = train("cylinder", agent="sac", out=tmp_path, start_from=trained_run, overrides=overrides, seed=8)
    scores = [float(row["reward_mean"]) for row in warm_started.learning_curve if row["episode"] == "trial"]
    assert scores[0] == pytest.approx(trained_run.evaluation["reward_mean"])


def test_interrupted_extension_leaves_no_file_of_previous_policy(run_copy, monkeypatch):
    export(run_copy)
    (run_copy / "figures/notes.txt").write_text("added by the user")
    arrays, description = load_arrays(run_copy / "checkpoint.safetensors", "checkpoint")
    low_scores = {"best_score": -100.0, "policy_score": -100.0}  # so that the next evaluation episode is an improvement
    save_arrays(run_copy / "checkpoint.safetensors", "checkpoint", arrays, description | low_scores)
    previous_policy = (run_copy / "policy.safetensors").read_bytes()
    save_policy = Policy.save

    def save_and_interrupt(policy, path):
        save_policy(policy, path)
        signal.raise_signal(signal.SIGINT)

    with monkeypatch.context() as patch:
        patch.setattr(Policy, "save", save_and_interrupt)
        with pytest.raises(KeyboardInterrupt):
            train("cylinder", out=run_copy, resume=True, actions=200)

    files = read_files(run_copy)
    assert files["policy.safetensors"] != previous_policy
    independent = ("flow/uncontrolled/", "uncontrolled_", "tensorboard/", "flow/controlled/system/", ".lock")
    assert {name for name in files if not name.startswith(independent)} == {
        "checkpoint.safetensors",
        "figures/notes.txt",
        "flow/controlled/recording.foam",
        "learning_curve.csv",
        "policy.safetensors",
        "run.json",
    }

    resumed = train("cylinder", out=run_copy, resume=True, actions=120)
    assert evaluate(resumed)["reward_mean"] == pytest.approx(resumed.evaluation["reward_mean"])
    assert (run_copy / "report.html").exists()


@pytest.mark.usefixtures("disable_report")
def test_run_resumes_on_another_processor(cylinder_directory, tmp_path):
    original = train(cylinder_directory, agent="sac", out=tmp_path / "run", overrides=SHORT_TRAINING_OVERRIDES)
    shutil.rmtree(original.path / "flow")
    other_processor = {
        "OPENBLAS_CORETYPE": "Nehalem",
        "NPY_DISABLE_CPU_FEATURES": "X86_V3",
        "DRLINFLUIDS_CACHE": str(tmp_path / "cache"),
    }
    command = [
        sys.executable,
        "-m",
        "drlinfluids",
        "train",
        cylinder_directory,
        "--out",
        original.path,
        "--resume",
        "--json",
    ]
    output = subprocess.check_output([*command, "--actions", "70"], env=os.environ | other_processor)
    assert json.loads(output)["actions"] == 70
    assert Run(original.path).record["flow_key"] != original.record["flow_key"]

    replace_in_file(cylinder_directory / "constant/transportProperties", "0.001", "0.002")
    with pytest.raises(InputError, match=r"inputs of the case changed: constant/transportProperties\."):
        train(cylinder_directory, out=original.path, resume=True)
