"""The comparison of a policy's specification with that of a case, and the matching of probes by position."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from drlinfluids.common.errors import InputError
from drlinfluids.envs.spec import ActuatorSpec, ControlSpec, SensorSpec


def compute_channel_permutation(policy_spec: ControlSpec, case_spec: ControlSpec) -> np.ndarray:
    """Return, for each channel of a policy's observation, its index in an observation of a case.

    Args:
        policy_spec: The specification that the policy was trained for.
        case_spec: The specification of the case, which may list each sensor's probes in another order.

    Raises:
        InputError: If the specifications differ in anything else. The message names the first difference.
    """
    _check_match("control.period", policy_spec.period, case_spec.period)
    _check_specs_match("actuators", policy_spec.actuators, case_spec.actuators)
    _check_specs_match("sensors", policy_spec.sensors, case_spec.sensors)
    permutation_parts = []
    for sensor_index, channels in enumerate(case_spec.sensor_channels):
        probe_indices = _match_probes(policy_spec, sensor_index, case_spec.sensors[sensor_index])
        permutation_parts.append(channels[:, probe_indices].ravel())
    channel_count = case_spec.observation_size
    permutation_parts.append(np.arange(channel_count - case_spec.actuator_count, channel_count))
    return np.concatenate(permutation_parts)


def find_nearest_indices(points: np.ndarray, candidates: np.ndarray, max_distance: float) -> np.ndarray:
    """Return the index of the nearest candidate for each point, or -1 if there is none within `max_distance`.

    Args:
        points: The query points, with shape (points, dimensions).
        candidates: The points to search, with shape (candidates, dimensions).
        max_distance: The largest Euclidean distance that counts as a match.
    """
    from scipy.spatial import KDTree

    distances, nearest_indices = KDTree(candidates).query(points)
    return np.where(distances <= max_distance, nearest_indices, -1)


def _match_probes(policy_spec: ControlSpec, sensor_index: int, case_sensor: SensorSpec) -> np.ndarray:
    """Return, for each probe of a sensor, the index of the probe of `case_sensor` at the same position."""
    if not case_sensor.points:
        return np.arange(1)
    points = np.array(policy_spec.sensors[sensor_index].points)
    case_points = np.array(case_sensor.points)
    tolerance = policy_spec.get_position_tolerance(sensor_index)
    # The given order is tried first: points on a wall shift with its mesh, and may then be closer to a neighbor.
    if np.allclose(points, case_points, rtol=0, atol=tolerance):
        return np.arange(len(points))
    probe_indices = find_nearest_indices(points, case_points, tolerance)
    unmatched_points = points[probe_indices < 0]
    if len(unmatched_points):
        raise _create_mismatch_error(
            f"A probe of sensors.{sensor_index}", unmatched_points[0].tolist(), "has no probe at that position"
        )
    return probe_indices


def _check_specs_match(
    table_name: str, policy_specs: Sequence[SensorSpec | ActuatorSpec], case_specs: Sequence[SensorSpec | ActuatorSpec]
) -> None:
    """Compare everything except probe positions. The stored forms are compared so that errors name their keys."""
    _check_match(f"Number of {table_name}", len(policy_specs), len(case_specs))
    for index, (policy_spec, case_spec) in enumerate(zip(policy_specs, case_specs, strict=True)):
        policy_data = policy_spec.to_json()
        case_data = case_spec.to_json()
        for key in policy_data | case_data:
            if key == "points":
                policy_shape = np.shape(policy_data[key])
                case_shape = np.shape(case_data[key])
                _check_match(f"Distinct points of sensors.{index}", policy_shape[0], case_shape[0])
                _check_match(f"Coordinates of sensors.{index}", policy_shape[1:], case_shape[1:])
            elif key == "directions":
                # Another angle of attack changes them slightly, whereas a reversal changes the sign of a reading.
                if key in policy_data and key in case_data and min(np.vecdot(policy_data[key], case_data[key])) <= 0:
                    raise _create_mismatch_error("Directions of drag and lift", policy_data[key], case_data[key])
            else:
                _check_match(f"{table_name}.{index}.{key}", policy_data.get(key), case_data.get(key))


def _check_match(label: str, policy_value: Any, case_value: Any) -> None:
    if isinstance(policy_value, float) and case_value is not None:
        is_match = math.isclose(policy_value, case_value)
    else:
        is_match = policy_value == case_value
    if not is_match:
        raise _create_mismatch_error(label, policy_value, case_value)


def _create_mismatch_error(label: str, policy_value: Any, case_value: Any) -> InputError:
    return InputError(f"The policy does not fit the case. {label}: policy {policy_value}, case {case_value}.")
