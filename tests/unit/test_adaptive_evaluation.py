"""The schedule of a training run whose algorithm decides when its policy is evaluated."""

import pytest
from training_fakes import ScriptedAlgorithm, make_algorithm, make_constant_policy, run_training

from drlinfluids import Policy

EVALUATION_LENGTH = 4


class AdaptiveAlgorithm(ScriptedAlgorithm):
    """Asks for an evaluation after each `training_interval` training rollouts."""

    evaluates_adaptively = True
    training_interval = 2
    converges = False

    @property
    def is_trained(self):
        latest_rollouts = self.rollouts[-self.training_interval :]
        return len(latest_rollouts) == self.training_interval and not any(map(is_evaluation, latest_rollouts))

    @property
    def has_converged(self):
        return self.converges


def is_evaluation(rollout):
    return rollout.is_evaluation


def make_adaptive_algorithm(training_interval=2, converges=False, **schedule):
    algorithm = make_algorithm(AdaptiveAlgorithm, **{"trial_every": 1000, "actions": 100} | schedule)
    algorithm.training_interval = training_interval
    algorithm.converges = converges
    return algorithm


def format_schedule(algorithm):
    """Return one letter for each step: "t" in training, and "E" in an evaluation episode."""
    return "".join(("E" if rollout.is_evaluation else "t") * rollout.step_count for rollout in algorithm.rollouts)


def read_saved_action(run_directory):
    return float(Policy.load(run_directory)([0, 0, 0])[0])


def test_converged_algorithm_stops_after_first_evaluation(tmp_path):
    algorithm = make_adaptive_algorithm(converges=True, patience=EVALUATION_LENGTH)
    assert run_training(tmp_path, algorithm).step_count == 10
    assert format_schedule(algorithm) == "ttttttEEEE"


def test_larger_patience_continues_after_convergence(tmp_path):
    algorithm = make_adaptive_algorithm(converges=True, patience=10)
    algorithm.get_score = lambda _: 0.5
    run_training(tmp_path, algorithm)
    assert format_schedule(algorithm) == "ttttttEEEEttttEEEEttttEEEE"


def test_worse_policy_does_not_replace_better_one(tmp_path):
    algorithm = make_adaptive_algorithm(patience=2)
    algorithm.get_score = lambda update_count: 0.5 if update_count < 3 else 0.2
    run_training(tmp_path, algorithm)
    assert format_schedule(algorithm) == "ttttttEEEEttttEEEE"
    assert read_saved_action(tmp_path) == pytest.approx(0.5)


def test_other_environments_wait_during_evaluation(tmp_path):
    algorithm = make_adaptive_algorithm(envs=3, converges=True, patience=2)
    algorithm.get_score = lambda _: 0.5
    run_training(tmp_path, algorithm)
    assert format_schedule(algorithm) == "ttttttEEEE"


def test_last_evaluation_ends_exactly_at_budget(tmp_path):
    algorithm = make_adaptive_algorithm(training_interval=1000, trial_every=6, actions=21)
    assert run_training(tmp_path, algorithm).step_count == 21
    assert format_schedule(algorithm) == "ttttttEEEEtttttttEEEE"


def test_only_policy_is_saved_without_evaluation_episode(tmp_path):
    algorithm = make_adaptive_algorithm(training_interval=1000, actions=10)
    assert run_training(tmp_path, algorithm).step_count == 10
    assert format_schedule(algorithm) == "t" * 10
    assert read_saved_action(tmp_path) == pytest.approx(0.03)
    assert run_training(tmp_path, make_adaptive_algorithm(training_interval=1000, actions=10)).step_count == 10


def test_extension_keeps_better_policy_that_was_saved_without_evaluation(tmp_path):
    run_training(tmp_path, make_adaptive_algorithm(training_interval=1000, actions=10))
    algorithm = make_adaptive_algorithm(training_interval=1000, actions=20)
    algorithm.get_score = lambda _: 0.01
    assert run_training(tmp_path, algorithm).step_count == 20
    assert read_saved_action(tmp_path) == pytest.approx(0.03)


def test_evaluation_episodes_beyond_budget_are_counted(tmp_path):
    make_constant_policy(0.9).save(tmp_path / "start.safetensors")
    state = run_training(tmp_path, make_adaptive_algorithm(training_interval=1000, actions=6))
    assert state.step_count == 6 + 2 * EVALUATION_LENGTH
    assert read_saved_action(tmp_path) == pytest.approx(0.9)
