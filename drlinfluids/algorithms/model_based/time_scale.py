"""The time scale of a flow, from which the horizons of the model-based algorithm follow."""

import numpy as np

from drlinfluids.algorithms.model_based.dataset import TrajectoryDataset
from drlinfluids.controllers.policy import ObservationNormalizer
from drlinfluids.envs.control_problem import ControlProblem

# In steps. The time and the memory of learning grow in proportion to the length of a cycle.
MIN_CYCLE_LENGTH = 8
MAX_CYCLE_LENGTH = 64

_TYPICAL_STROUHAL_NUMBER = 0.2
_MAX_CHANNEL_COUNT = 1000


def measure_shedding_cycle(problem: ControlProblem) -> float | None:
    """Return the number of steps in one cycle of the uncontrolled lift, or None if that is not periodic.

    Args:
        problem: A problem whose uncontrolled flow is solved unless it is cached.
    """
    strouhal_number = problem.compute_baseline_statistics().strouhal
    return _compute_cycle_length(problem, strouhal_number) if strouhal_number else None


def estimate_cycle(problem: ControlProblem) -> float:
    """Return the number of steps in one cycle of a typical wake with the case's reference velocity and length.

    Args:
        problem: The control problem.
    """
    return _compute_cycle_length(problem, _TYPICAL_STROUHAL_NUMBER)


def measure_sensor_cycle(dataset: TrajectoryDataset, problem: ControlProblem) -> float:
    """Return the number of steps in one cycle of a sine whose autocorrelation decays like that of the readings.

    For a sine, the ratio of the autocovariances at the lags 2 and 1 determines the frequency. It does not depend on
    white noise.

    Args:
        dataset: The steps of the warm-up.
        problem: The problem that `dataset` belongs to.
    """
    spec = problem.control_spec
    observations = dataset.observations
    readings = ObservationNormalizer.from_observations(observations, spec)(observations)[:, : -spec.actuator_count]
    readings = readings[:, :: 1 + readings.shape[1] // _MAX_CHANNEL_COUNT].astype(float)
    variance = readings.var(0).sum()
    rows = np.flatnonzero(dataset.remaining_steps >= 2)
    if not len(rows) or variance == 0:
        return estimate_cycle(problem)
    first, second = (variance - ((readings[rows + lag] - readings[rows]) ** 2).sum(1).mean() / 2 for lag in (1, 2))
    if first <= 0:
        return MIN_CYCLE_LENGTH
    # The ratio of the autocovariances is cos(2w) / cos(w), which is a quadratic equation for cos(w).
    ratio = second / first
    frequency = np.arccos(min(1, (ratio + np.sqrt(ratio**2 + 8)) / 4))
    return float(np.clip(2 * np.pi / max(frequency, 1e-9), MIN_CYCLE_LENGTH, MAX_CYCLE_LENGTH))


def _compute_cycle_length(problem: ControlProblem, strouhal_number: float) -> float:
    config = problem.config
    step_count = config.flow.length / config.flow.velocity / strouhal_number / config.control.period
    return float(np.clip(step_count, MIN_CYCLE_LENGTH, MAX_CYCLE_LENGTH))
