"""Flow statistics of synthetic time series with known means and frequencies."""

import numpy as np
import pytest

from drlinfluids.preprocessing.case import ControlCase
from drlinfluids.simulation.statistics import compute_flow_statistics
from drlinfluids.simulation.time_series import DEFAULT_FORCE_GROUP, EpisodeHistory, ForceSeries

TIMES = np.arange(1, 4001) * 0.0025
CONSTANT_DRAG = np.full(len(TIMES), 3.0)


@pytest.fixture(scope="module")
def cylinder_config():
    return ControlCase.load("cylinder").config


def make_force_history(cd, cl):
    step_end_times = TIMES[9::10]
    step_count = len(step_end_times)
    forces = {DEFAULT_FORCE_GROUP: ForceSeries(TIMES, cd, cl)}
    return EpisodeHistory(forces, step_end_times, np.zeros((step_count, 1)), np.zeros(step_count))


@pytest.fixture(scope="module")
def shedding_statistics(cylinder_config):
    """Statistics of a periodic lift with a high-frequency ripple, and of a drag with an initial transient."""
    cd = np.where(TIMES < 5, 12.0, 3.0)
    cl = 0.2 + np.sin(2 * np.pi * 1.13 * TIMES) + 0.05 * np.sin(300 * TIMES)
    return compute_flow_statistics(make_force_history(cd, cl), cylinder_config, cell_count=1)


def test_flow_statistics_are_unbiased_over_whole_cycles(shedding_statistics):
    actual = (shedding_statistics.cd_mean, shedding_statistics.cl_mean, shedding_statistics.cl_std)
    assert actual == pytest.approx((3, 0.2, 0.5**0.5), abs=2e-3)


def test_strouhal_number_ignores_ripple(shedding_statistics):
    assert shedding_statistics.strouhal == pytest.approx(0.113, rel=2e-3)


def test_strouhal_number_is_none_for_steady_flow(cylinder_config):
    history = make_force_history(CONSTANT_DRAG, 1e-5 * np.sin(20 * TIMES))
    assert compute_flow_statistics(history, cylinder_config, cell_count=1).strouhal is None


def test_drift_detection_accepts_periodic_forces(shedding_statistics):
    assert not shedding_statistics.drifting


def test_drift_detection_flags_growing_lift_amplitude(cylinder_config):
    history = make_force_history(CONSTANT_DRAG, 0.1 * TIMES * np.sin(20 * TIMES))
    assert compute_flow_statistics(history, cylinder_config, cell_count=1).drifting


@pytest.mark.parametrize(
    ("rewards", "expected"),
    [
        pytest.param(-7 - 0.1 * TIMES, True, id="trend"),
        pytest.param(np.sin(3 * TIMES), False, id="oscillation"),
        pytest.param(-7 - 1e-4 * TIMES, False, id="negligible_trend"),
    ],
)
def test_drift_detection_uses_rewards_without_forces(cylinder_config, rewards, expected):
    history = EpisodeHistory({}, TIMES, np.zeros((len(TIMES), 1)), rewards)
    assert compute_flow_statistics(history, cylinder_config, cell_count=1).drifting == expected
