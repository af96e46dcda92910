import json
import os
import subprocess
import sys

import pytest
from helpers import (
    REPOSITORY_ROOT,
    SHORT_CASE_OVERRIDES,
    SHORT_MODEL_BASED_OVERRIDES,
    SHORT_TRAINING_OVERRIDES,
    SMALL_AGENT_OVERRIDES,
    SMALL_MODEL_BASED_OVERRIDES,
    format_set_options,
)

from drlinfluids import InputError, RLOpenFOAM, evaluate, train
from drlinfluids.cli import main

FLOW_KEYS = {"reward_mean", "cd_mean", "cd_max", "cd_std", "cl_mean", "cl_max", "cl_std", "strouhal", "cells"}


def read_policy_bytes(run):
    return (run.path / "policy.safetensors").read_bytes()


@pytest.mark.usefixtures("disable_report")
def test_train_with_same_seed_writes_identical_policy(trained_run, tmp_path):
    repeated_run = train("cylinder", agent="sac", out=tmp_path, overrides=SHORT_TRAINING_OVERRIDES, seed=3)
    assert read_policy_bytes(repeated_run) == read_policy_bytes(trained_run)


@pytest.mark.usefixtures("disable_report")
def test_train_with_other_seed_writes_different_policy(trained_run, tmp_path):
    other_run = train("cylinder", agent="sac", out=tmp_path, overrides=SHORT_TRAINING_OVERRIDES, seed=4)
    assert read_policy_bytes(other_run) != read_policy_bytes(trained_run)


def test_train_keeps_policy_of_best_evaluation_episode(trained_run):
    scores = [float(row["reward_mean"]) for row in trained_run.learning_curve if row["episode"] == "trial"]
    assert len(scores) > 1
    assert trained_run.evaluation["reward_mean"] == pytest.approx(max(scores))


def test_train_uses_action_budget(trained_run):
    assert trained_run.evaluation["actions"] == 60


def test_train_writes_tensorboard_events_and_history_plot(trained_run):
    assert list(trained_run.path.glob("tensorboard/events*"))
    assert (trained_run.path / "history.png").exists()


def test_evaluate_reproduces_stored_drag(trained_run):
    assert evaluate(trained_run)["cd_mean"] == pytest.approx(trained_run.evaluation["cd_mean"], abs=1e-6)


@pytest.mark.usefixtures("disable_report")
def test_train_stops_early_when_score_does_not_improve(tmp_path):
    class ConstantRewardEnv(RLOpenFOAM):
        def reward_function(self):
            return float(self.actuation[0] != 0)

    env = ConstantRewardEnv("cylinder", overrides=SHORT_CASE_OVERRIDES)
    overrides = SMALL_AGENT_OVERRIDES | {"agent.patience": 24, "agent.actions": 600}
    assert train(env, agent="sac", out=tmp_path, overrides=overrides).evaluation["actions"] < 120


@pytest.mark.usefixtures("disable_report")
def test_cli_trains_and_evaluates_with_env_option(tmp_path, capsys):
    env_option = ["--env", f"{REPOSITORY_ROOT}/examples/quiet_lift.py:QuietLift"]
    set_options = format_set_options(SHORT_MODEL_BASED_OVERRIDES)
    assert main(["train", "cylinder", "--out", str(tmp_path), "--json", *env_option, *set_options]) == 0
    result = json.loads(capsys.readouterr().out)
    assert {*FLOW_KEYS, "baseline", "drag_reduction", "action_rms", "actions", "seconds"} <= set(result)
    assert set(result["baseline"]) >= FLOW_KEYS

    assert main(["evaluate", str(tmp_path)]) == 2
    assert "--env file.py:QuietLift" in capsys.readouterr().err
    assert main(["evaluate", str(tmp_path), *env_option]) == 0
    assert f"{result['reward_mean']:.4f}" in capsys.readouterr().out


def test_train_accepts_subclass_without_source_file(tmp_path):
    script = (REPOSITORY_ROOT / "examples/quiet_lift.py").read_text()
    script = script.replace('QuietLift("cylinder")', f'QuietLift("cylinder", overrides={SHORT_CASE_OVERRIDES})')
    script = script.replace('out="runs/quiet"', f"envs=3, overrides={SMALL_MODEL_BASED_OVERRIDES}")
    # With -c the class cannot be imported from a file, as in a notebook.
    assert "First action" in subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)


@pytest.mark.usefixtures("disable_report")
def test_final_evaluation_ends_at_termination_like_evaluation_episode(cavity_directory, tmp_path):
    class TerminatingEnv(RLOpenFOAM):
        def reset(self, **arguments):
            self.time = 0.0  # a subclass may assign this attribute
            self.step_count = 0
            return super().reset(**arguments)

        def step(self, action):
            observation, reward, _, truncated, info = super().step(action)
            self.step_count += 1
            return observation, reward, self.step_count == 4, truncated, info

    run = train(
        TerminatingEnv(cavity_directory), agent="sac", out=tmp_path / "run", actions=30, overrides=SMALL_AGENT_OVERRIDES
    )
    scores = [float(row["reward_mean"]) for row in run.learning_curve if row["episode"] == "trial"]
    assert run.evaluation["reward_mean"] == pytest.approx(max(scores))


@pytest.mark.usefixtures("disable_report")
def test_resume_rejects_start_from(trained_run):
    with pytest.raises(InputError, match="--start-from cylinder cannot apply"):
        train("cylinder", out=trained_run, resume=True, start_from="cylinder")


@pytest.mark.parametrize(("rank_count", "expects_warning"), [(1, False), (2, True)])
@pytest.mark.usefixtures("disable_report")
def test_train_warns_if_mpi_ranks_exceed_cores(rank_count, expects_warning, cavity_directory, monkeypatch, caplog):
    caplog.set_level("WARNING", "drlinfluids")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1, 2})
    # The missing policy ends the command before it starts a parallel solver.
    with pytest.raises(InputError, match="contains no trained policy"):
        train(cavity_directory, envs=4, overrides={"control.ranks": rank_count}, start_from=cavity_directory)
    assert (f"need {4 * rank_count} cores, but 3 are available" in caplog.text) == expects_warning


@pytest.mark.usefixtures("disable_report")
def test_train_rejects_slurm_ranks_that_differ_from_environment_instance(cavity_directory, tmp_path):
    cluster_path = tmp_path / "slurm.toml"
    cluster_path.write_text("ranks = 2")
    with pytest.raises(InputError, match=r"cluster has ranks = 2, but the environment has control\.ranks = 1"):
        train(RLOpenFOAM(cavity_directory), cluster=cluster_path)
