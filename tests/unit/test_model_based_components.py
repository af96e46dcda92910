"""The dataset, the time scale, the encoder and the reward formula of the model-based algorithm."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from oscillator import make_oscillator_problem
from training_fakes import make_rollout

from drlinfluids import SolverError
from drlinfluids.algorithms.model_based.dataset import TrajectoryDataset
from drlinfluids.algorithms.model_based.time_scale import measure_sensor_cycle
from drlinfluids.algorithms.model_based.world_model.encoder import AffineMap, LatentEncoder
from drlinfluids.algorithms.model_based.world_model.reward_model import RewardModel
from drlinfluids.reporting.tables import collect_warnings
from drlinfluids.simulation.time_series import DEFAULT_FORCE_GROUP, ForceSeries

PROBLEM = make_oscillator_problem()
ROW_COUNT = 300
STEP_NUMBERS = np.arange(ROW_COUNT)


def make_dataset(**columns):
    """Return one episode with random forces and actuation."""
    rng = np.random.default_rng(0)
    defaults = {
        "episode_ids": np.zeros(ROW_COUNT, int),
        "step_numbers": STEP_NUMBERS,
        "round_indices": np.zeros(ROW_COUNT, int),
        "observations": np.zeros((ROW_COUNT, 3), np.float32),
        "actuation": rng.uniform(-1, 1, (ROW_COUNT, 1)),
        "forces": rng.normal([3, 0], [0.1, 0.7], (ROW_COUNT, 2)),
        "rewards": np.zeros(ROW_COUNT),
    }
    return TrajectoryDataset(**defaults | columns)


def make_force_rollout(step_count, first_step=0, **fields):
    times = np.arange(first_step, first_step + step_count + 1.0)
    forces = {DEFAULT_FORCE_GROUP: ForceSeries(times, cd=times, cl=-times)}
    actions = np.ones((step_count, 1), np.float32)
    return make_rollout(
        step_count, first_step=first_step, end_times=times[1:], forces=forces, actions=actions, **fields
    )


def build_dataset(*rollouts):
    dataset = TrajectoryDataset.create_empty(PROBLEM)
    for round_index, rollout in enumerate(rollouts):
        dataset = dataset.with_rollout(rollout, PROBLEM, round_index)
    return dataset


def test_dataset_joins_interleaved_rollouts_of_each_episode():
    dataset = build_dataset(make_force_rollout(2), make_force_rollout(1, episode_id=1), make_force_rollout(1, 2))
    assert dataset.step_numbers.tolist() == [0, 1, 2, 3, 0, 1]
    assert dataset.remaining_steps.tolist() == [3, 2, 1, 0, 1, 0]
    assert dataset.round_indices.tolist() == [0, 0, 0, 2, 1, 1]
    assert dataset.forces[:, 0].tolist() == [0, 1, 2, 3, 0, 1]
    assert dataset.actuation[:, 0] == pytest.approx([0, 0.6, 0.84, 0.936, 0, 0.6])


def test_dataset_drops_steps_before_divergence_also_from_earlier_rollout():
    dataset = build_dataset(make_force_rollout(5), make_force_rollout(1, 5, error=SolverError("diverged")))
    assert dataset.step_numbers.tolist() == [0, 1, 2]


@pytest.mark.parametrize(("cycle_length", "noise_std"), [(10, 0), (30, 0), (12, 0.2)])
def test_sensor_cycle_equals_period_of_readings(cycle_length, noise_std):
    phases = 2 * np.pi * STEP_NUMBERS / cycle_length
    observations = np.column_stack([np.sin(phases), np.cos(phases), np.zeros(ROW_COUNT)])
    observations += np.random.default_rng(0).normal(0, noise_std, observations.shape)
    dataset = make_dataset(observations=observations.astype(np.float32))
    assert measure_sensor_cycle(dataset, PROBLEM) == pytest.approx(cycle_length, rel=0.1)


def test_memory_recovers_phase_that_one_reading_does_not_determine():
    phases = 2 * np.pi * STEP_NUMBERS / 10.3
    observations = np.zeros((ROW_COUNT, 3), np.float32)
    observations[:, 0] = np.sin(phases)
    dataset = make_dataset(
        observations=observations, actuation=np.zeros((ROW_COUNT, 1)), forces=np.ones((ROW_COUNT, 2))
    )
    space = LatentEncoder(PROBLEM, None, 32, cycle_length=10, has_shedding=True).encode_dataset(dataset)
    states = space.states[space.has_full_memory]
    expected = torch.tensor(np.cos(phases)[space.has_full_memory, None], dtype=torch.float32)
    assert space.sensed_size == 1
    assert (AffineMap.fit_least_squares(states, expected)(states) - expected).abs().max() < 1e-3


def average_over_window(values, window):
    return np.convolve(values, np.ones(window) / window)[: len(values)]


@pytest.mark.parametrize(
    "compute_rewards",
    [
        lambda cd, cl, actuation: 1000 * (3 - cd - 0.1 * np.abs(cl)),
        lambda cd, cl, actuation: cl**2 - 0.3 * actuation**2,
        lambda cd, cl, actuation: -average_over_window(cd, 13) - 0.2 * np.abs(average_over_window(cl, 13)),
    ],
    ids=["scaled", "quadratic", "sliding average"],
)
def test_reward_formula_is_identified_exactly(compute_rewards):
    dataset = make_dataset()
    dataset = replace(dataset, rewards=compute_rewards(*dataset.forces.T, dataset.actuation[:, 0]))
    model = RewardModel.from_dataset(dataset, PROBLEM, is_symmetric=False, max_window=20)
    outputs = model.outputs * torch.tensor([1, 1, 0])  # without the remainder
    actual = model.predict_rewards(outputs, torch.tensor(dataset.actuation)).numpy()
    assert model.formula.is_exact
    assert actual[20:] == pytest.approx(dataset.rewards[20:], abs=1e-5 * dataset.rewards.std())


def test_reward_without_formula_is_output_of_dynamics_model():
    dataset = make_dataset(rewards=np.sin(STEP_NUMBERS))
    model = RewardModel.from_dataset(dataset, PROBLEM, is_symmetric=False, max_window=20)
    actual = model.predict_rewards(model.outputs, torch.tensor(dataset.actuation)).numpy()
    assert not model.formula.weights.any()
    assert actual[1:] == pytest.approx(dataset.rewards[1:], abs=1e-6)


@pytest.mark.parametrize(("reward", "expected_count"), [(-0.2, 1), (-0.1, 1), (0.1, 0)])
def test_result_says_if_training_did_not_beat_uncontrolled_flow(reward, expected_count):
    warnings = collect_warnings({"faults": 0, "reward_mean": reward, "baseline": {"reward_mean": -0.1}})
    assert sum("no controller that is better" in warning for warning in warnings) == expected_count
