"""Averages and selections of force series, and the transient of an episode history."""

import numpy as np
import pytest

from drlinfluids.simulation.time_series import EpisodeHistory, ForceSeries, concatenate_forces

PERIOD = 0.2
TIMES = 0.1 * np.arange(1, 9)  # four periods of two time steps, with rounding errors
RAMP = ForceSeries(TIMES, cd=np.arange(1.0, 9.0), cl=-10 * np.arange(1.0, 9.0))


def test_table_columns_are_time_cd_and_cl():
    series = ForceSeries.from_table(np.array([[0.5, 3.0, -1.0]]))
    assert (series.times, series.cd, series.cl) == ([0.5], [3.0], [-1.0])
    assert series.to_table().tolist() == [[0.5, 3.0, -1.0]]


def test_mean_weights_samples_by_time_step():
    series = ForceSeries(np.array([1.0, 2.0, 5.0]), cd=np.array([6.0, 0.0, 2.0]), cl=np.array([0.0, 3.0, 0.0]))
    # The weights are 1, 2 and 3.
    assert series.compute_mean() == pytest.approx((2, 1))


@pytest.mark.parametrize(
    ("end_time", "window", "expected_cd"),
    [
        pytest.param(0.8, 0.2, 7.5, id="last_period"),
        pytest.param(0.6, 0.3, 5, id="excludes_start_and_later_samples"),
        pytest.param(0.4, 10, 2.5, id="longer_than_series"),
        pytest.param(0.6, 0, 6, id="at_least_one_sample"),
    ],
)
def test_window_mean_averages_samples_in_window(end_time, window, expected_cd):
    assert RAMP.compute_window_mean(end_time, window, PERIOD) == pytest.approx((expected_cd, -10 * expected_cd))


def test_window_mean_has_same_bits_for_any_series_that_covers_window():
    cd, cl = np.random.default_rng(0).normal(size=(2, 200))
    series = ForceSeries(0.1 * np.arange(1, 201), cd, cl)
    shorter_series = series.select_samples(slice(50, 150))
    assert series.compute_window_mean(15, 7.3, PERIOD) == shorter_series.compute_window_mean(15, 7.3, PERIOD)


def test_concatenate_forces_joins_each_group_with_relative_times():
    forces_by_period = [
        {"front": ForceSeries.from_table(np.array([[6, 1, 2]])), "rear": ForceSeries.from_table(np.array([[6, 3, 4]]))},
        {"front": ForceSeries.from_table(np.array([[7, 5, 6]])), "rear": ForceSeries.from_table(np.array([[7, 7, 8]]))},
    ]
    forces = concatenate_forces(forces_by_period, origin_time=5)
    assert forces["front"].to_table().tolist() == [[1, 1, 2], [2, 5, 6]]
    assert forces["rear"].to_table().tolist() == [[1, 3, 4], [2, 7, 8]]


def test_concatenate_forces_is_empty_without_groups():
    assert concatenate_forces([{}, {}]) == {}


@pytest.mark.parametrize(
    ("discard_fraction", "expected_rewards", "expected_cd"),
    [(0, [0, 1, 2, 3], [1, 2, 3, 4, 5, 6, 7, 8]), (0.5, [2, 3], [5, 6, 7, 8]), (1, [3], [7, 8])],
)
def test_discard_transient_removes_whole_steps_from_each_group(discard_fraction, expected_rewards, expected_cd):
    history = EpisodeHistory({"front": RAMP, "rear": RAMP}, TIMES[1::2], np.zeros((4, 1)), rewards=np.arange(4))
    history = history.discard_transient(discard_fraction)
    assert history.rewards.tolist() == expected_rewards
    assert [series.cd.tolist() for series in history.forces.values()] == [expected_cd, expected_cd]
