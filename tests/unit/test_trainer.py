"""The trainer and the collector, with an algorithm that has no model-free setting."""

import signal

import pytest
from training_fakes import (
    DEFAULT_SCHEDULE,
    ScriptedAlgorithm,
    ScriptedConfig,
    make_algorithm,
    make_problem,
    run_training,
)

from drlinfluids import SolverError
from drlinfluids.algorithms.presets import validate_agent_config
from drlinfluids.algorithms.registry import ALGORITHMS, AlgorithmEntry, create_algorithm
from drlinfluids.common.errors import SolverTerminatedError


class InterruptedAlgorithm(ScriptedAlgorithm):
    """Sends SIGINT in its third update, after which the first evaluation episode is half complete."""

    def update_policy(self, rollouts):
        super().update_policy(rollouts)
        if self.update_count == 3:
            signal.raise_signal(signal.SIGINT)


def describe_rollouts(rollouts):
    return [(rollout.episode_id, rollout.first_step, rollout.observations.tolist()) for rollout in rollouts]


def test_registry_entry_is_sufficient_to_train_new_algorithm(monkeypatch, tmp_path):
    entry = AlgorithmEntry(ScriptedConfig, ScriptedAlgorithm)
    monkeypatch.setitem(ALGORITHMS, entry.name, entry)
    config = validate_agent_config({"algorithm": "scripted", **DEFAULT_SCHEDULE}, "test")
    assert run_training(tmp_path, create_algorithm(make_problem(), config, seed=0)).step_count == 20
    assert (tmp_path / "policy.safetensors").exists()


def test_algorithm_receives_rollouts_of_each_episode_in_order(tmp_path):
    algorithm = make_algorithm(envs=2, actions=15, trial_every=1000)
    run_training(tmp_path, algorithm)
    actual = [
        (rollout.env_index, rollout.episode_id, rollout.first_step, rollout.step_count, rollout.truncated)
        for rollout in algorithm.rollouts
    ]
    assert actual == [
        (0, 0, 0, 2, False),
        (1, 1, 0, 2, False),
        (0, 0, 2, 2, True),
        (1, 1, 2, 2, True),
        (0, 2, 0, 2, False),
        (1, 3, 0, 2, False),
        (0, 2, 2, 2, True),
        (1, 3, 2, 1, False),
    ]


def test_terminated_episode_is_followed_by_new_episode(tmp_path):
    algorithm = make_algorithm(actions=9, random_actions=2, trial_every=1000)
    state = run_training(tmp_path, algorithm, terminal_time=3)
    actual = [(rollout.episode_id, rollout.step_count, rollout.terminated) for rollout in algorithm.rollouts]
    assert actual == [(0, 2, False), (0, 1, True), (1, 2, False), (1, 1, True), (2, 2, False), (2, 1, True)]
    assert [row.step_count for row in state.learning_curve if row.episode_kind == "exploring"] == [3, 6, 9]
    assert state.failures == []


def test_warmup_continues_in_new_episode_when_episode_is_shorter(tmp_path):
    algorithm = make_algorithm(actions=10, random_actions=10)
    run_training(tmp_path, algorithm)
    assert [rollout.step_count for rollout in algorithm.rollouts] == [4, 4, 2]
    assert algorithm.update_count == 0


def test_warmup_without_valid_step_does_not_initialize_algorithm(tmp_path):
    algorithm = make_algorithm()
    with pytest.raises(SolverError, match="consecutive episodes failed"):
        run_training(tmp_path, algorithm, errors_by_time={1: SolverTerminatedError("killed")})
    assert algorithm.rollouts == []


def test_resumed_run_continues_interrupted_evaluation_episode(tmp_path):
    uninterrupted = make_algorithm()
    expected_state = run_training(tmp_path / "uninterrupted", uninterrupted)
    interrupted = make_algorithm(InterruptedAlgorithm)
    with pytest.raises(KeyboardInterrupt, match="--resume"):
        run_training(tmp_path / "resumed", interrupted)
    resumed = make_algorithm()
    state = run_training(tmp_path / "resumed", resumed)

    assert resumed.rollouts[0].is_evaluation
    assert resumed.rollouts[0].first_step == 2
    assert describe_rollouts(interrupted.rollouts + resumed.rollouts) == describe_rollouts(uninterrupted.rollouts)
    assert state.best_score == expected_state.best_score
