"""Infer an initial control.toml from the files, the mesh and the first time steps of a case."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from drlinfluids.common.errors import InputError
from drlinfluids.preprocessing.allrun import FIELD_INITIALIZERS, find_preparation_steps
from drlinfluids.preprocessing.inference.actuator_tables import InferredActuators
from drlinfluids.preprocessing.inference.actuators import propose_actuators
from drlinfluids.preprocessing.inference.case_inspector import CaseInspector
from drlinfluids.preprocessing.inference.control_file import PartialControlFile
from drlinfluids.preprocessing.inference.probes import has_moving_mesh, infer_probe_points
from drlinfluids.preprocessing.inference.reference import FlowReference, infer_flow_reference, round_significant

DEFAULT_EPISODE_LENGTH = 400

# Durations in convective time units, which are the size of the body or domain divided by the reference speed.
_CONVECTIVE_PERIOD = 0.25
_CONVECTIVE_WARM_UP = 50
_MAX_TIME_STEPS_PER_PERIOD_WITH_BODY: float = 50
# Without a body, the convective time is only a rough estimate of the time scale of the flow.
_MAX_TIME_STEPS_PER_PERIOD = 10
_MIN_PERIODS_BEFORE_END_TIME = 7  # so that `check` stays within the time for which the case is set up
_MIN_EPISODE_LENGTH = 10
_PREFERRED_SENSOR_FIELDS = ("U", "T", "p", "rhoN")


@dataclass(frozen=True)
class InferredConfig:
    """The values that templates/control/control.toml.j2 renders, in the units of the case.

    Attributes:
        reference: The reference length, speed, density and directions.
        period: The time between actions.
        warm_up: The time to solve without control before the first episode.
        episode_length: The number of actions in an episode.
        sensor_field: The name of the field that the probes read.
        probe_points: The probe positions, of shape (probe_count, coordinate_count). Empty if the user has sensors.
        actuators: The actuators and their slots, or None if the user has defined them.
        has_drag_reward: Whether the goal is to reduce the drag of the body.
    """

    reference: FlowReference
    period: float
    warm_up: float
    episode_length: int
    sensor_field: str
    probe_points: np.ndarray
    actuators: InferredActuators | None = None
    has_drag_reward: bool = False

    def without_probes(self, point_indices: Sequence[int]) -> Self | None:
        """Return this configuration without the probes that a moving mesh has left.

        If no probe remains, the centers of the slots replace them, because a slot is on a wall at rest.

        Args:
            point_indices: Indices into `probe_points`.

        Returns:
            The configuration to try next, or None if the probes are the user's or no other point is available.
        """
        if not len(self.probe_points):
            return None
        remaining_points = np.delete(self.probe_points, point_indices, axis=0)
        if len(remaining_points):
            return replace(self, probe_points=remaining_points)
        slots = self.actuators.slots.values() if self.actuators else []
        slot_centers = [np.mean(slot.box, axis=0) for slot in slots]
        has_tried_slots = any(np.array_equal(center, self.probe_points[0]) for center in slot_centers)
        if not slot_centers or has_tried_slots:
            return None
        return replace(self, probe_points=np.array(slot_centers))


def propose_configs(inspector: CaseInspector, control_file: PartialControlFile) -> Iterator[InferredConfig]:
    """Yield one configuration for each choice of actuators, starting with the most suitable.

    Args:
        inspector: The meshed case.
        control_file: The user's values, which take precedence over inferred ones.

    Raises:
        InputError: If the case has no field or no point to sample.
    """
    config = _infer_common_values(inspector, control_file)
    has_own_forces = "forces" in control_file.data
    has_own_goal = has_own_forces or bool(control_file.get_value("reward.terms"))
    allows_drag_reward = bool(inspector.body_patches) and not has_own_goal
    if "actuators" in control_file.data:
        actuators = control_file.read_actuator_locations()
        keeps_free_stream = all(
            actuator_type in ("jet", "rotation") and not set(patch_names) & set(inspector.inlet_patches)
            for actuator_type, patch_names in actuators
        )
        yield replace(config, has_drag_reward=allows_drag_reward and keeps_free_stream)
        return
    for candidate in propose_actuators(inspector, config.reference):
        if candidate.keeps_free_stream or not has_own_forces:
            yield replace(
                config, actuators=candidate, has_drag_reward=allows_drag_reward and candidate.keeps_free_stream
            )


def _infer_common_values(inspector: CaseInspector, control_file: PartialControlFile) -> InferredConfig:
    reference = infer_flow_reference(inspector)
    velocity = control_file.get_number("flow.velocity")
    if velocity:
        reference = replace(reference, velocity=velocity, is_velocity_known=True)
    period = control_file.get_number("control.period") or _infer_period(inspector, reference)
    warm_up = control_file.get_number("flow.warm_up")
    if warm_up is None:
        warm_up = _infer_warm_up(inspector, reference, period)
    configured_length = int(control_file.get_number("control.episode") or 0)
    episode_length = configured_length or _infer_episode_length(inspector, period)

    probe_points = np.empty((0, 3))
    if "sensors" not in control_file.data:
        min_length = configured_length or _MIN_EPISODE_LENGTH
        episode_length, probe_points = _fit_episode_to_probes(
            inspector, reference, period, warm_up, episode_length, min_length
        )
    return InferredConfig(reference, period, warm_up, episode_length, _select_sensor_field(inspector), probe_points)


def _fit_episode_to_probes(
    inspector: CaseInspector,
    reference: FlowReference,
    period: float,
    warm_up: float,
    episode_length: int,
    min_length: int,
) -> tuple[int, np.ndarray]:
    """Return the episode length and the probes. The episode is shortened until some probes stay in the mesh."""
    while True:
        duration = warm_up + (episode_length + 1) * period  # An episode starts with one uncontrolled period.
        probe_points = infer_probe_points(inspector, reference, duration)
        if len(probe_points):
            return episode_length, probe_points
        if episode_length <= min_length:
            raise InputError(
                f"{inspector.source.directory}: constant/dynamicMeshDict moves the mesh away from every candidate "
                f"probe within a time of {duration:g}, and probes are fixed in space. Set a smaller control.episode, "
                "control.period or flow.warm_up in control.toml, or solve the case in the frame of the mesh."
            )
        episode_length = max(episode_length // 4, min_length)


def _infer_period(inspector: CaseInspector, reference: FlowReference) -> float:
    time_step = inspector.pilot.time_step
    max_step_count = _MAX_TIME_STEPS_PER_PERIOD_WITH_BODY if inspector.body_patches else _MAX_TIME_STEPS_PER_PERIOD
    if inspector.body_patches and inspector.pilot.is_time_step_growing:
        max_step_count = math.inf
    step_count = min(max(_CONVECTIVE_PERIOD * reference.size / reference.velocity / time_step, 1), max_step_count)
    if not math.isclose(time_step, inspector.source.time_step):  # The solver has adjusted it.
        period = step_count * time_step
        remaining_time = _get_remaining_time(inspector)
        if not inspector.body_patches and remaining_time > 0:
            # The time step can grow far beyond the time scale of an event that has not begun, such as an ignition.
            period = min(period, remaining_time / _MIN_PERIODS_BEFORE_END_TIME)
        return round_significant(period, 2)
    return round_significant(round(step_count) * time_step, 12)


def _get_remaining_time(inspector: CaseInspector) -> float:
    return float(inspector.source.control_dict.get("endTime", math.inf)) - inspector.source.start_time


def _is_limited_by_end_time(inspector: CaseInspector) -> bool:
    """Return whether the mesh moves other than with a body. Such a motion, as of a piston, may not outlast endTime."""
    return has_moving_mesh(inspector) and not inspector.body_patches


def _infer_warm_up(inspector: CaseInspector, reference: FlowReference, period: float) -> float:
    """Return a whole number of periods, or 0 if the initial fields are a developed flow."""
    if _is_limited_by_end_time(inspector):
        return 0.0
    source = inspector.source
    field_name = inspector.velocity_field
    if field_name and inspector.boundary_conditions.get_field(field_name).uniform_value is None:
        runs_initializer = any(step.split()[0] in FIELD_INITIALIZERS for step in find_preparation_steps(source))
        if not runs_initializer and not source.mesh_config.script:
            return 0.0
    duration = min(_CONVECTIVE_WARM_UP * reference.size / reference.velocity, _get_remaining_time(inspector))
    period_count = max(1, round(duration / period))
    return round_significant(period_count * period, 12)


def _infer_episode_length(inspector: CaseInspector, period: float) -> int:
    if not _is_limited_by_end_time(inspector):
        return DEFAULT_EPISODE_LENGTH
    return int(np.clip(_get_remaining_time(inspector) / period - 1, _MIN_EPISODE_LENGTH, DEFAULT_EPISODE_LENGTH))


def _select_sensor_field(inspector: CaseInspector) -> str:
    samples = inspector.pilot.samples
    for name in (inspector.velocity_field or "", *_PREFERRED_SENSOR_FIELDS, *inspector.field_names, *samples):
        if name in samples and samples[name].shape[1] in (1, 3):
            return name
    raise InputError(f"{inspector.source.directory}: {inspector.source.solver} has no scalar or vector field to probe.")
