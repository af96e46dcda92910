"""The value of each reward shaping term. An observation is (U_x, U_y, actuation)."""

from dataclasses import replace
from math import log, sqrt

import numpy as np
import pytest
from training_fakes import make_problem, make_rollout

from drlinfluids.algorithms.reward_shaping import RewardShaper
from drlinfluids.envs.control_problem import ControlProblem
from drlinfluids.envs.symmetry import ReflectionSymmetry
from drlinfluids.simulation.statistics import FlowStatistics
from drlinfluids.simulation.time_series import DEFAULT_FORCE_GROUP, ForceSeries

SYMMETRY = ReflectionSymmetry(np.arange(3), np.float32([1, -1, -1]), actuator_count=1)
ZERO_OBSERVATIONS = [[0, 0, 0]] * 3

# The two steps end at t = 1 and t = 2. The mean Cl over the two periods before those times is 2 and -1.
FORCES = ForceSeries(times=np.array([-1.0, 0, 1, 2]), cd=np.full(4, 50.0), cl=np.array([100.0, 1, 3, -5]))


def set_baseline(monkeypatch, strouhal):
    baseline = FlowStatistics(reward_mean=0, cells=1, cl_mean=0.5, strouhal=strouhal)
    monkeypatch.setattr(ControlProblem, "compute_baseline_statistics", lambda _: baseline)


def compute_rewards(problem, observations=ZERO_OBSERVATIONS, normalized=ZERO_OBSERVATIONS, symmetry=SYMMETRY):
    rollout = make_rollout(2, forces={DEFAULT_FORCE_GROUP: FORCES})
    shaper = RewardShaper(problem, symmetry)
    return shaper.compute_rewards(rollout, np.array(observations)[:, None], np.array(normalized)[:, None])[:, 0]


def test_steadiness_penalizes_rate_of_normalized_readings():
    # A period is 1 * 2 / 4 = 0.5 convective times, so a change of 0.06 is a rate of 0.12, the scale of the term.
    problem = make_problem({"shaping.steadiness": 2, "flow.velocity": 2, "flow.length": 4})
    normalized = [[0, 0, 0], [0.06, -0.06, 9], [0.24, 0.12, -9]]
    assert compute_rewards(problem, normalized=normalized) == pytest.approx([-2 * log(2), -2 * log(4)])


def test_symmetry_penalizes_antisymmetric_part_of_normalized_readings():
    # U_y is one of two readings, so 0.03 * sqrt(2) gives a root mean square of 0.03, the scale of the term.
    normalized = [[0, 9, 0], [5, 0.03 * sqrt(2), 9], [5, 0, 9]]
    rewards = compute_rewards(make_problem({"shaping.symmetry": 3}), normalized=normalized)
    assert rewards == pytest.approx([-3 * log(2), 0])


def test_symmetry_term_is_zero_without_symmetry():
    rewards = compute_rewards(make_problem({"shaping.symmetry": 3}), normalized=[[1, 1, 1]] * 3, symmetry=None)
    assert rewards.tolist() == [0, 0]


def test_stillness_penalizes_rms_velocity_relative_to_reference():
    problem = make_problem({"shaping.stillness": 0.1, "flow.velocity": 2})
    rewards = compute_rewards(problem, observations=[[9, 9, 0], [2, 14, 9], [2, -2, 9]])
    assert rewards == pytest.approx([-0.5, -0.1])


@pytest.mark.parametrize(
    ("lift_target", "expected"), [(0, [-4, -2]), (3, [-2, -8]), ("baseline", [-3, -3]), ("max", [0, 0])]
)
def test_mean_lift_penalizes_distance_of_cycle_mean_from_target(monkeypatch, lift_target, expected):
    set_baseline(monkeypatch, strouhal=0.5)
    problem = make_problem({"shaping.mean_lift": 2, "reward.lift_target": lift_target})
    assert compute_rewards(problem) == pytest.approx(expected)


@pytest.mark.parametrize(("strouhal", "expected"), [(0.25, 8), (None, 10)])
def test_lift_window_is_shedding_period(monkeypatch, strouhal, expected):
    set_baseline(monkeypatch, strouhal)
    problem = make_problem({"shaping.mean_lift": 1, "flow.velocity": 2, "flow.length": 4})
    assert RewardShaper(problem, None).get_lift_window() == pytest.approx(expected)


def test_custom_reward_is_not_shaped():
    problem = replace(make_problem({"shaping.stillness": 1, "shaping.mean_lift": 1}), has_custom_reward=True)
    assert compute_rewards(problem, observations=[[1, 1, 1]] * 3).tolist() == [0, 0]
