"""The callbacks, in runs with one environment, 4 warm-up steps, rollouts of 2 steps and episodes of 4 steps.

With the default schedule, evaluation episodes start at steps 8 and 16, after 2 and 6 updates. The final one runs at
step 20, after 8 updates.
"""

import errno
import subprocess
import sys
import threading

import numpy as np
import pytest
from helpers import REPOSITORY_ROOT
from tqdm import tqdm
from training_fakes import ScriptedAlgorithm, make_algorithm, make_constant_policy, run_training

from drlinfluids import Policy, Run, SolverError
from drlinfluids.common.array_file import load_arrays
from drlinfluids.common.checkpointing import Checkpointer
from drlinfluids.common.errors import SolverTerminatedError
from drlinfluids.training.callbacks import progress_bar
from drlinfluids.training.callbacks.failure_limit import FailureLimitCallback
from drlinfluids.training.collector import CompletedEpisode
from drlinfluids.training.trainer_state import TrainerState


def make_scored_algorithm(scores_by_update_count, **schedule):
    algorithm = make_algorithm(**schedule)
    algorithm.get_score = scores_by_update_count.__getitem__
    return algorithm


def get_scores_by_step(state):
    return {row.step_count: row.metrics["reward_mean"] for row in state.learning_curve if row.episode_kind == "trial"}


def read_policy_action(run_directory):
    return Policy.load(run_directory)(np.zeros(3))[0]


def read_checkpoint_metadata(run_directory):
    _, metadata = load_arrays(run_directory / "checkpoint.safetensors", "checkpoint")
    return metadata


def read_event_steps(run_directory, tag):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    return [event.step for event in EventAccumulator(str(run_directory / "tensorboard")).Reload().Scalars(tag)]


def test_evaluation_runs_at_interval_and_at_end_of_budget(tmp_path):
    state = run_training(tmp_path, make_algorithm(actions=22))
    assert get_scores_by_step(state) == pytest.approx({12: 0.02, 20: 0.06, 22: 0.09})


def test_evaluation_waits_until_algorithm_is_trained(tmp_path):
    class SlowAlgorithm(ScriptedAlgorithm):
        @property
        def is_trained(self):
            return self.update_count >= 4

    state = run_training(tmp_path, make_algorithm(SlowAlgorithm))
    assert get_scores_by_step(state) == pytest.approx({16: 0.04, 20: 0.08})


def test_evaluation_follows_warmup_of_warm_start(tmp_path):
    make_constant_policy(0.5).save(tmp_path / "start.safetensors")
    state = run_training(tmp_path, make_algorithm(actions=10))
    assert list(get_scores_by_step(state)) == [8, 10]


def test_evaluation_ignores_score_with_reward_outlier(tmp_path):
    algorithm = make_scored_algorithm({2: 0.2, 6: 0.9, 8: 0.1})
    algorithm.has_reward_outlier = lambda rewards: rewards.max() > 0.8
    assert run_training(tmp_path, algorithm).best_score == pytest.approx(0.2)


def test_evaluation_raises_if_no_episode_completes(tmp_path):
    with pytest.raises(SolverError, match=r"No evaluation episode completed.*killed"):
        run_training(tmp_path, make_algorithm(actions=6), errors_by_time={4: SolverTerminatedError("killed")})


def test_best_policy_is_not_replaced_by_later_worse_policy(tmp_path):
    run_training(tmp_path, make_scored_algorithm({2: 0.2, 6: 0.5, 8: 0.3}))
    assert read_policy_action(tmp_path) == pytest.approx(0.5)


def test_best_policy_stores_action_filter_of_problem(tmp_path):
    algorithm = make_algorithm()
    run_training(tmp_path, algorithm)
    assert Policy.load(tmp_path).action_filter_spec == algorithm.problem.action_filter_spec


def test_best_policy_keeps_better_file_that_is_newer_than_checkpoint(tmp_path):
    run_training(tmp_path, make_algorithm())
    make_constant_policy(0.9).save(tmp_path / "policy.safetensors")
    state = run_training(tmp_path, make_algorithm(actions=40))
    assert state.best_score == pytest.approx(0.18)
    assert read_policy_action(tmp_path) == pytest.approx(0.9)


def test_best_policy_deletes_export_of_file_that_checkpoint_does_not_record(tmp_path):
    run_training(tmp_path, make_algorithm())
    (tmp_path / "policy.onnx").touch()
    make_constant_policy(0.9).save(tmp_path / "policy.safetensors")
    run_training(tmp_path, make_algorithm())
    assert not (tmp_path / "policy.onnx").exists()


@pytest.mark.parametrize(("later_score", "expected_report_exists"), [(0.01, True), (0.5, False)])
def test_best_policy_deletes_derived_files_only_when_replaced(tmp_path, later_score, expected_report_exists):
    run_training(tmp_path, make_algorithm())
    (tmp_path / "report.html").touch()
    run_training(tmp_path, make_scored_algorithm({9: later_score}, actions=22))
    assert (tmp_path / "report.html").exists() == expected_report_exists


@pytest.mark.parametrize(
    ("later_score", "expected_step_count"),
    [
        (0.5, 22),  # 10 steps after the first score, at step 12
        (0.55, 22),  # the gain of 0.05 is less than 0.1 * 0.55
        (0.6, 30),  # 10 steps after the second score, at step 20
    ],
)
def test_early_stopping_counts_steps_since_last_improvement(tmp_path, later_score, expected_step_count):
    algorithm = make_algorithm(actions=100, patience=10, tolerance=0.1)
    algorithm.get_score = lambda update_count: 0.5 if update_count == 2 else later_score
    assert run_training(tmp_path, algorithm).step_count == expected_step_count


def test_early_stopping_is_inactive_below_baseline(tmp_path):
    algorithm = make_algorithm(actions=40, patience=2)
    algorithm.get_score = lambda _: -0.1
    assert run_training(tmp_path, algorithm).step_count == 40


@pytest.mark.parametrize(("step_budget", "expected_step_count"), [(100, 22), (101, 32)])
def test_early_stopping_restarts_count_only_for_larger_budget(tmp_path, step_budget, expected_step_count):
    for actions in (100, step_budget):
        algorithm = make_algorithm(actions=actions, patience=10)
        algorithm.get_score = lambda _: 0.5
        state = run_training(tmp_path, algorithm)
    assert state.step_count == expected_step_count


@pytest.mark.parametrize(("is_save_due", "expected_step_count"), [(False, 4), (True, 8)])
def test_checkpoint_is_saved_after_warmup_and_when_due(tmp_path, monkeypatch, is_save_due, expected_step_count):
    monkeypatch.setattr(Checkpointer, "is_save_due", lambda _: is_save_due)
    with pytest.raises(KeyError):  # at the start of the first evaluation episode
        run_training(tmp_path, make_scored_algorithm({}))
    assert read_checkpoint_metadata(tmp_path)["actions"] == expected_step_count


def test_checkpoint_includes_final_evaluation(tmp_path):
    run_training(tmp_path, make_algorithm())
    assert read_checkpoint_metadata(tmp_path)["best_score"] == pytest.approx(0.08)


@pytest.mark.parametrize(("env_count", "expected_limit"), [(1, 10), (4, 12)])
def test_failure_limit_counts_only_consecutive_failures(tmp_path, env_count, expected_limit):
    callback = FailureLimitCallback(TrainerState([None] * env_count), tmp_path)
    failures = [SolverError("diverged")] * (expected_limit - 1)
    for outcome in [*failures, CompletedEpisode(None, None, None), *failures]:
        callback.on_episode_end(outcome)
        callback.on_rollouts_collected([])
    callback.on_episode_end(SolverError("killed"))
    with pytest.raises(SolverError, match=f"^{expected_limit} consecutive episodes failed.*killed"):
        callback.on_rollouts_collected([])


def test_failure_limit_writes_solver_log(tmp_path):
    error = SolverError("The solver diverged. Its log says:\nfloating point exception")
    error.log_tail = "Courant Number max: 1e9"
    state = TrainerState([None], step_count=7)
    FailureLimitCallback(state, tmp_path).on_episode_end(error)
    assert [(failure.step_count, failure.cause) for failure in state.failures] == [(7, "The solver diverged.")]
    assert (tmp_path / "faults/0001.log").read_text() == f"{error}\n\nCourant Number max: 1e9"


def test_metrics_logger_writes_each_episode_once_across_resume(tmp_path):
    run_training(tmp_path, make_algorithm(actions=12))
    run_training(tmp_path, make_algorithm(actions=16))
    rows = Run(tmp_path).learning_curve
    assert [row["actions"] for row in rows if row["episode"] == "exploring"] == ["4", "8", "16"]
    assert read_event_steps(tmp_path, "exploring/reward_mean") == [4, 8, 16]
    assert read_event_steps(tmp_path, "trial/reward_mean") == [12, 12, 16]


def test_metrics_logger_reports_full_disk_without_thread_traceback(tmp_path, monkeypatch):
    from tensorboard.summary.writer.record_writer import RecordWriter

    def raise_disk_full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    unhandled_exceptions = []
    monkeypatch.setattr(RecordWriter, "write", raise_disk_full)
    monkeypatch.setattr(threading, "excepthook", unhandled_exceptions.append)
    with pytest.raises(OSError, match=r"No space left on device.*tensorboard"):
        run_training(tmp_path, make_algorithm())
    assert unhandled_exceptions == []


def test_metrics_logger_does_not_import_tensorflow(tmp_path):
    script = f"""
import pathlib, sys
from training_fakes import make_algorithm, run_training
run_training(pathlib.Path({str(tmp_path)!r}), make_algorithm())
print("tensorflow" in sys.modules)"""
    output = subprocess.check_output([sys.executable, "-c", script], cwd=REPOSITORY_ROOT / "tests", text=True)
    assert output.strip() == "False"


def test_progress_bar_shows_steps_drag_and_best_score(tmp_path, monkeypatch):
    bar = tqdm(total=20, delay=1000)
    monkeypatch.setattr(progress_bar, "create_progress_bar", lambda *_: bar)
    run_training(tmp_path, make_algorithm())
    assert bar.n == 20
    assert bar.postfix == "Cd=3.5, Cl std=0, reward=0.06, best reward=0.06"  # the last rollout has Cd = 3 and 4
