"""The statistics of the flow in an episode."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from drlinfluids.config.control import ControlConfig
from drlinfluids.simulation.time_series import DEFAULT_FORCE_GROUP, EpisodeHistory, ForceSeries, compute_time_average

# Detection of vortex shedding in the lift coefficient.
_MIN_LIFT_STD = 1e-3
_HYSTERESIS_THRESHOLD = 0.3  # as a fraction of the standard deviation
_MIN_CYCLE_STARTS = 3
_MAX_PERIOD_VARIATION = 0.25  # standard deviation of the cycle durations, divided by their mean

# Tolerances on the difference between the two halves of the statistics window.
_MIN_DRIFT_SAMPLES = 4
_DRAG_MEAN_RELATIVE_TOLERANCE = 0.003
_LIFT_STD_RELATIVE_TOLERANCE = 0.05
_LIFT_STD_ABSOLUTE_TOLERANCE = 0.005
_REWARD_MEAN_RELATIVE_TOLERANCE = 0.01


@dataclass(frozen=True)
class FlowStatistics:
    """Statistics of an episode after its initial transient. The force statistics are None if the case has no forces.

    Attributes:
        reward_mean: Mean reward per step, or None if the case has no reward.
        cells: Number of cells in the mesh.
        cd_mean: Time average of the drag coefficient.
        cd_max: Maximum of the drag coefficient.
        cd_std: Standard deviation of the drag coefficient.
        cl_mean: Time average of the lift coefficient.
        cl_max: Maximum of the lift coefficient.
        cl_std: Standard deviation of the lift coefficient.
        strouhal: Strouhal number, or None if the lift does not oscillate regularly.
        drifting: Whether the two halves of the statistics window differ significantly.
    """

    reward_mean: float | None
    cells: int
    cd_mean: float | None = None
    cd_max: float | None = None
    cd_std: float | None = None
    cl_mean: float | None = None
    cl_max: float | None = None
    cl_std: float | None = None
    strouhal: float | None = None
    drifting: bool = False

    def to_json(self) -> dict[str, Any]:
        """Return the statistics under their released JSON keys."""
        return {
            "reward_mean": self.reward_mean,
            "cells": self.cells,
            "cd_mean": self.cd_mean,
            "cd_max": self.cd_max,
            "cd_std": self.cd_std,
            "cl_mean": self.cl_mean,
            "cl_max": self.cl_max,
            "cl_std": self.cl_std,
            "strouhal": self.strouhal,
            "drifting": self.drifting,
        }


def compute_flow_statistics(history: EpisodeHistory, config: ControlConfig, cell_count: int) -> FlowStatistics:
    """Return statistics over all time steps after the transient, restricted to whole cycles if vortices are shed.

    Args:
        history: The time series of a whole episode. The force statistics are those of its default force group.
        config: The configuration that defines ``evaluation.discard`` and the reference velocity and length.
        cell_count: Number of cells in the mesh.
    """
    history = history.discard_transient(config.evaluation.discard)
    reward_mean = float(history.rewards.mean()) if np.isfinite(history.rewards).all() else None
    forces = history.forces.get(DEFAULT_FORCE_GROUP)
    if forces is None:
        return FlowStatistics(reward_mean, cell_count, drifting=_has_reward_drift(history.rewards))

    times = forces.times
    cycle_starts = _find_cycle_starts(times, forces.cl)
    if len(cycle_starts):
        forces = forces.select_samples((times >= cycle_starts[0]) & (times < cycle_starts[-1]))
        strouhal = float(config.flow.length / config.flow.velocity / np.diff(cycle_starts).mean())
        split_time = cycle_starts[len(cycle_starts) // 2]
    else:
        strouhal = None
        split_time = (times[0] + times[-1]) / 2

    (cd_mean, cl_mean), (cd_std, cl_std) = _compute_force_mean_and_std(forces)
    return FlowStatistics(
        reward_mean=reward_mean,
        cells=cell_count,
        cd_mean=float(cd_mean),
        cd_max=float(forces.cd.max()),
        cd_std=float(cd_std),
        cl_mean=float(cl_mean),
        cl_max=float(forces.cl.max()),
        cl_std=float(cl_std),
        strouhal=strouhal,
        drifting=_has_force_drift(forces, split_time, cd_mean, cl_std),
    )


def _compute_force_mean_and_std(forces: ForceSeries) -> tuple[np.ndarray, np.ndarray]:
    """Return the time averages of (Cd, Cl), and their standard deviations."""
    coefficients = np.column_stack([forces.cd, forces.cl])
    mean = compute_time_average(forces.times, coefficients)
    variance = compute_time_average(forces.times, (coefficients - mean) ** 2)
    return mean, np.sqrt(variance)


def _has_force_drift(forces: ForceSeries, split_time: float, cd_mean: float, cl_std: float) -> bool:
    """Return whether the mean drag or the lift amplitude differs before and after `split_time`."""
    if forces.sample_count < _MIN_DRIFT_SAMPLES:
        return False
    is_early = forces.times < split_time
    (early_cd_mean, _), (_, early_cl_std) = _compute_force_mean_and_std(forces.select_samples(is_early))
    (late_cd_mean, _), (_, late_cl_std) = _compute_force_mean_and_std(forces.select_samples(~is_early))
    drag_tolerance = _DRAG_MEAN_RELATIVE_TOLERANCE * abs(cd_mean)
    lift_tolerance = _LIFT_STD_RELATIVE_TOLERANCE * cl_std + _LIFT_STD_ABSOLUTE_TOLERANCE
    return bool(abs(early_cd_mean - late_cd_mean) > drag_tolerance or abs(early_cl_std - late_cl_std) > lift_tolerance)


def _has_reward_drift(rewards: np.ndarray) -> bool:
    """Detect a trend. Unlike oscillation or noise, it separates the means of the halves by over one deviation."""
    if len(rewards) < _MIN_DRIFT_SAMPLES:
        return False
    early_rewards, late_rewards = np.array_split(rewards, 2)
    tolerance = max(_REWARD_MEAN_RELATIVE_TOLERANCE * abs(rewards.mean()), rewards.std())
    return bool(abs(early_rewards.mean() - late_rewards.mean()) > tolerance)


def _find_cycle_starts(times: np.ndarray, lift: np.ndarray) -> np.ndarray:
    """Return the times at which `lift` crosses its mean upwards, or an empty array if it is not periodic."""
    lift = lift - compute_time_average(times, lift)
    if lift.std() < _MIN_LIFT_STD:
        return np.empty(0)

    # Hysteresis: a cycle must rise from below -threshold to above +threshold, so ripples near the mean add no cycles.
    outside_band = np.flatnonzero(np.abs(lift) > _HYSTERESIS_THRESHOLD * lift.std())
    is_rise = (lift[outside_band[1:]] > 0) & (lift[outside_band[:-1]] < 0)
    rise_indices = outside_band[1:][is_rise]
    crossing_indices = np.flatnonzero((lift[:-1] < 0) & (lift[1:] >= 0))

    # Interpolate linearly between the two samples of the last crossing before each rise.
    before = crossing_indices[np.searchsorted(crossing_indices, rise_indices) - 1]
    after = before + 1
    cycle_starts = times[before] - lift[before] * (times[after] - times[before]) / (lift[after] - lift[before])
    if len(cycle_starts) < _MIN_CYCLE_STARTS:
        return np.empty(0)
    durations = np.diff(cycle_starts)
    if durations.std() > _MAX_PERIOD_VARIATION * durations.mean():
        return np.empty(0)
    return cycle_starts
