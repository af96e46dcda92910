"""The model-based algorithm on an oscillator whose optimal control is known."""

import signal

import numpy as np
import pytest
from oscillator import OscillatorEnv, make_oscillator_problem, run_oscillator_episode, train_oscillator
from training_fakes import make_constant_policy

from drlinfluids import Policy
from drlinfluids.algorithms.model_based.algorithm import ModelBasedAlgorithm
from drlinfluids.simulation.time_series import DEFAULT_FORCE_GROUP

MINIMAL_ROUNDS = {"model_steps": 2, "policy_steps": 2}


def compute_drag_reward(cd, cl, _actuation):
    return 2 - cd - 0.1 * abs(cl)


def make_env(compute_reward=compute_drag_reward, is_symmetric=False, **options):
    return OscillatorEnv(make_oscillator_problem(is_symmetric), compute_reward, **options)


def evaluate_run(run_directory, env):
    return run_oscillator_episode(env, Policy.load(run_directory))


@pytest.fixture(scope="module")
def symmetric_run(tmp_path_factory):
    run_directory = tmp_path_factory.mktemp("run")
    return run_directory, train_oscillator(run_directory, make_env(is_symmetric=True))


def test_training_suppresses_oscillation_and_stops(symmetric_run):
    run_directory, state = symmetric_run
    assert evaluate_run(run_directory, make_env()).forces[DEFAULT_FORCE_GROUP].cl.std() < 0.005
    assert state.step_count <= 500


def test_policy_commutes_with_mirror(symmetric_run):
    policy = Policy.load(symmetric_run[0])
    observations = np.random.default_rng(0).normal(size=(20, 3))
    assert np.abs(policy(observations)).max() > 0.1
    assert policy(-observations) == pytest.approx(-policy(observations), abs=1e-4)


def test_predictions_follow_unseen_evaluation_episode(symmetric_run):
    table = np.genfromtxt(symmetric_run[0] / "model_predictions.csv", delimiter=",", names=True)
    assert table["step"][-1] == 80
    assert np.std(table["cl_model"] - table["cl"]) < 0.5 * np.std(table["cl"])


@pytest.mark.parametrize("scale", [1e-4, 1e3])
def test_reward_scale_and_offset_do_not_matter(scale, tmp_path):
    env = make_env(lambda *values: scale * (50 + compute_drag_reward(*values)))
    train_oscillator(tmp_path, env, actions=400)
    assert evaluate_run(tmp_path, env).forces[DEFAULT_FORCE_GROUP].cl.std() < 0.01


def test_auxiliary_cost_does_not_oppose_reward_for_oscillation(tmp_path):
    env = make_env(lambda _cd, cl, _actuation: abs(cl))
    train_oscillator(tmp_path, env, actions=300)
    uncontrolled_std = 0.5**0.5
    assert evaluate_run(tmp_path, env).forces[DEFAULT_FORCE_GROUP].cl.std() > 1.3 * uncontrolled_std


def test_auxiliary_cost_does_not_oppose_reward_for_steady_actuation(tmp_path):
    env = make_env(lambda _cd, _cl, actuation: -abs(actuation - 0.5))
    train_oscillator(tmp_path, env, actions=500, model_steps=100)
    assert evaluate_run(tmp_path, env).actuation.mean() == pytest.approx(0.5, abs=0.1)


def test_policy_avoids_actions_that_made_solver_diverge(tmp_path):
    env = make_env(lambda _cd, cl, _actuation: abs(cl), max_action=0.9)
    state = train_oscillator(tmp_path, env, actions=400)
    assert state.failures
    assert evaluate_run(tmp_path, env).forces[DEFAULT_FORCE_GROUP].cl.std() > 0.5**0.5


def test_warm_start_imitates_policy_of_other_architecture(tmp_path):
    make_constant_policy(0.3).save(tmp_path / "start.safetensors")
    state = train_oscillator(
        tmp_path, make_env(lambda *_: 0.0), actions=220, hints=False, learning_rate=1e-9, **MINIMAL_ROUNDS
    )
    first_cl, second_cl = (row.metrics["cl_mean"] for row in state.learning_curve if row.episode_kind == "trial")
    assert first_cl == pytest.approx(0.045, abs=0.02)
    assert second_cl == pytest.approx(first_cl, abs=0.005)


@pytest.mark.parametrize("interrupted_update", [3, 6])
def test_resumed_run_equals_uninterrupted_run(interrupted_update, tmp_path, monkeypatch):
    options = MINIMAL_ROUNDS | {"actions": 400, "trial_every": 160, "envs": 2, "layer_norm": True, "patience": 400}
    train_oscillator(tmp_path / "uninterrupted", make_env(is_symmetric=True), **options)
    update_policy = ModelBasedAlgorithm.update_policy
    update_numbers = iter(range(1, 1000))

    def update_and_interrupt(algorithm, rollouts):
        update_policy(algorithm, rollouts)
        if next(update_numbers) == interrupted_update:
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(ModelBasedAlgorithm, "update_policy", update_and_interrupt)
    with pytest.raises(KeyboardInterrupt):
        train_oscillator(tmp_path / "resumed", make_env(is_symmetric=True), **options)
    train_oscillator(tmp_path / "resumed", make_env(is_symmetric=True), **options)
    for name in ("policy.safetensors", "model_predictions.csv"):
        assert (tmp_path / "resumed" / name).read_bytes() == (tmp_path / "uninterrupted" / name).read_bytes()
