"""The specification of observations and actions, which a policy stores to verify that it fits a case."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from drlinfluids.common.errors import InputError
from drlinfluids.config.actuators import ActuatorConfig
from drlinfluids.config.control import FORCES_SENSOR_FIELD, MAX_CHANNELS
from drlinfluids.simulation.prepared_case import PreparedCase

# Tolerances for probe positions, as fractions of the reference length. Points on a wall depend on its mesh.
_POSITION_TOLERANCE = 1e-4
_WALL_POSITION_TOLERANCE = 0.03

_FORCE_COEFFICIENT_COUNT = 2  # Cd and Cl


@dataclass(frozen=True)
class SensorSpec:
    """The contribution of one sensor to an observation.

    Attributes:
        field: The name of an OpenFOAM field, or "forces" or "actions".
        points: The probe coordinates in the solved directions. Empty if the sensor has no probes.
        component_count: The number of values per point.
        history_length: The number of consecutive readings in an observation.
        is_on_wall: Whether the points are distributed over a wall patch.
        agent_index: The agent that observes the sensor, or None for all agents.
        force_directions: For the field "forces", the unit vectors of drag and lift. None in a policy of release 0.3.0.
    """

    field: str
    points: list[list[float]]
    component_count: int
    history_length: int
    is_on_wall: bool = False
    agent_index: int | None = None
    force_directions: list[list[float]] | None = None

    @property
    def shape(self) -> tuple[int, int, int]:
        """(history, points, components), where a sensor without probes counts as one point."""
        return self.history_length, max(1, len(self.points)), self.component_count

    @property
    def channel_count(self) -> int:
        """The number of values that the sensor contributes to an observation."""
        return math.prod(self.shape)

    def to_json(self) -> dict[str, Any]:
        """Return the stored form, in which optional keys are absent when unset."""
        data: dict[str, Any] = {
            "field": self.field,
            "points": self.points,
            "components": self.component_count,
            "history": self.history_length,
        }
        if self.is_on_wall:
            data["wall"] = True
        if self.agent_index is not None:
            data["agent"] = self.agent_index
        if self.force_directions:
            data["directions"] = self.force_directions
        return data

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        """Read the stored form.

        Args:
            data: The result of `to_json`.
        """
        return cls(
            field=data["field"],
            points=data["points"],
            component_count=data["components"],
            history_length=data["history"],
            is_on_wall=data.get("wall", False),
            agent_index=data.get("agent"),
            force_directions=data.get("directions"),
        )


@dataclass(frozen=True)
class ActuatorSpec:
    """The meaning of one component of an action.

    Attributes:
        type: The actuator type in control.toml, such as "jet".
        low: The value of the action -1, in the case's units.
        high: The value of the action 1, in the case's units.
        frequency: The carrier frequency of a synthetic jet, or None.
        agent_index: The agent that controls the actuator, or None if the case does not define agents.
    """

    type: str
    low: float
    high: float
    frequency: float | None = None
    agent_index: int | None = None

    @classmethod
    def from_config(cls, actuator: ActuatorConfig) -> Self:
        """Describe a configured actuator.

        Args:
            actuator: An ``[[actuators]]`` table of control.toml.
        """
        low, high = actuator.bounds
        return cls(actuator.type, low, high, actuator.carrier_frequency, actuator.agent)

    def to_json(self) -> dict[str, Any]:
        """Return the stored form, in which optional keys are absent when unset."""
        data: dict[str, Any] = {"type": self.type}
        if self.low == -self.high:
            data["limit"] = self.high
        else:
            data["range"] = [self.low, self.high]
        if self.frequency is not None:
            data["frequency"] = self.frequency
        if self.agent_index is not None:
            data["agent"] = self.agent_index
        return data

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        """Read the stored form.

        Args:
            data: The result of `to_json`.
        """
        if "range" in data:
            low, high = data["range"]
        else:
            high = data["limit"]
            low = -high
        return cls(
            type=data["type"], low=low, high=high, frequency=data.get("frequency"), agent_index=data.get("agent")
        )


@dataclass(frozen=True)
class AgentIndices:
    """The positions of one agent's values in the observation and the action of the whole environment.

    Attributes:
        observation: Indices into the observation, in ascending order.
        action: Indices into the action, in ascending order.
    """

    observation: np.ndarray
    action: np.ndarray


@dataclass(frozen=True)
class ControlSpec:
    """The layout of observations and actions.

    An observation consists of each sensor's readings, oldest first, followed by the current actuation. Each of its
    values is called a channel.

    Attributes:
        sensors: The sensors, in the order of the observation.
        actuators: The actuators, in the order of the action.
        period: The control period, in the case's time units.
        reference_length: The length that scales the position tolerances.
    """

    sensors: tuple[SensorSpec, ...]
    actuators: tuple[ActuatorSpec, ...]
    period: float
    reference_length: float

    @classmethod
    def from_prepared_case(cls, prepared_case: PreparedCase) -> Self:
        """Describe the sensors and actuators of a case.

        Args:
            prepared_case: The case, with its probes located.

        Raises:
            InputError: If the sensors have more than `MAX_CHANNELS` channels.
        """
        config = prepared_case.case.config
        sensors = _build_sensor_specs(prepared_case)
        channel_count = sum(sensor.channel_count for sensor in sensors)
        if channel_count > MAX_CHANNELS:
            with prepared_case.case.config_error_context("sensors"):
                raise InputError(f"the observation size would be {channel_count:,}, but the limit is {MAX_CHANNELS:,}.")
        actuators = tuple(ActuatorSpec.from_config(actuator) for actuator in config.actuators)
        return cls(sensors, actuators, config.control.period, config.flow.length)

    def to_json(self) -> dict[str, Any]:
        """Return the stored form."""
        return {
            "sensors": [sensor.to_json() for sensor in self.sensors],
            "actuators": [actuator.to_json() for actuator in self.actuators],
            "period": self.period,
            "length": self.reference_length,
        }

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        """Read the stored form.

        Args:
            data: The result of `to_json`.
        """
        return cls(
            sensors=tuple(SensorSpec.from_json(sensor) for sensor in data["sensors"]),
            actuators=tuple(ActuatorSpec.from_json(actuator) for actuator in data["actuators"]),
            period=data["period"],
            reference_length=data["length"],
        )

    @cached_property
    def actuator_count(self) -> int:
        """The size of an action."""
        return len(self.actuators)

    @cached_property
    def observation_size(self) -> int:
        """The number of channels, including the actuation."""
        return sum(sensor.channel_count for sensor in self.sensors) + self.actuator_count

    @cached_property
    def agent_count(self) -> int:
        """The number of agents, which is 1 if the case does not define any."""
        return 1 + max(actuator.agent_index or 0 for actuator in self.actuators)

    @cached_property
    def sensor_channels(self) -> list[np.ndarray]:
        """For each sensor, the indices of its values in the observation, with shape (history, points, components)."""
        channels = []
        start_index = 0
        for sensor in self.sensors:
            channels.append(start_index + np.arange(sensor.channel_count).reshape(sensor.shape))
            start_index += sensor.channel_count
        return channels

    @cached_property
    def agent_indices(self) -> list[AgentIndices]:
        """For each agent, the indices of its values in the observation and in the action."""
        actuation_start_index = self.observation_size - self.actuator_count
        agent_indices = []
        for agent_index in range(self.agent_count):
            action_indices = np.array(_find_indices_of_agent(self.actuators, agent_index))
            sensor_indices = _find_indices_of_agent(self.sensors, agent_index)
            channels = [self.sensor_channels[index].ravel() for index in sensor_indices]
            channels.append(actuation_start_index + action_indices)
            agent_indices.append(AgentIndices(observation=np.concatenate(channels), action=action_indices))
        return agent_indices

    @cached_property
    def agent_spec(self) -> ControlSpec:
        """The specification of a single agent, which all agents must have in common: see `check_identical_agents`."""
        self.check_identical_agents()
        return self._build_agent_spec(0)

    @cached_property
    def split_indices(self) -> np.ndarray:
        """The observation indices of identical agents, with shape (agents, channels per agent)."""
        return np.array([indices.observation for indices in self.agent_indices])

    @cached_property
    def merge_indices(self) -> np.ndarray:
        """For each actuator, its index in the concatenation of the agents' actions."""
        return np.argsort(np.concatenate([indices.action for indices in self.agent_indices]))

    def check_identical_agents(self) -> None:
        """Verify that the agents can share a policy.

        Raises:
            InputError: If two agents differ in sensor fields, sensor shapes or actuators.
        """
        expected = self._build_agent_signature(0)
        for agent_index in range(1, self.agent_count):
            actual = self._build_agent_signature(agent_index)
            if actual != expected:
                raise InputError(
                    f"A shared policy requires identical agents: agent {agent_index} has {actual}, "
                    f"expected {expected} as for agent 0."
                )

    def split_observation(self, observation: np.ndarray) -> np.ndarray:
        """Return each agent's observation, with shape (..., agents, channels per agent).

        Args:
            observation: Observations of the whole environment, with shape (..., channels).
        """
        if self.agent_count == 1:
            return observation[..., None, :]
        return observation[..., self.split_indices]

    def split_actions(self, actions: np.ndarray) -> np.ndarray:
        """Return each agent's action, with shape (..., agents, actuators per agent).

        Args:
            actions: Actions of the whole environment, with shape (..., actuators).
        """
        return actions[..., np.array([indices.action for indices in self.agent_indices])]

    def merge_actions(self, actions: np.ndarray) -> np.ndarray:
        """Return the action of the whole environment, with shape (..., actuators).

        Args:
            actions: Each agent's action, with shape (..., agents, actuators per agent).
        """
        if self.agent_count == 1:
            return actions[..., 0, :]
        return actions.reshape(*actions.shape[:-2], -1)[..., self.merge_indices]

    def get_position_tolerance(self, sensor_index: int) -> float:
        """Return the distance, in the case's units, within which two probe positions count as equal.

        Args:
            sensor_index: The index of the sensor that the probes belong to.
        """
        fraction = _WALL_POSITION_TOLERANCE if self.sensors[sensor_index].is_on_wall else _POSITION_TOLERANCE
        return self.reference_length * fraction

    def _build_agent_spec(self, agent_index: int) -> ControlSpec:
        sensors = tuple(self.sensors[index] for index in _find_indices_of_agent(self.sensors, agent_index))
        actuator_indices = _find_indices_of_agent(self.actuators, agent_index)
        actuators = tuple(replace(self.actuators[index], agent_index=None) for index in actuator_indices)
        return replace(self, sensors=sensors, actuators=actuators)

    def _build_agent_signature(self, agent_index: int) -> dict[str, list[Any]]:
        """Return the properties that must be equal among agents that share a policy."""
        spec = self._build_agent_spec(agent_index)
        return {
            "sensors": [(sensor.field, sensor.shape) for sensor in spec.sensors],
            "actuators": [actuator.to_json() for actuator in spec.actuators],
        }


def _build_sensor_specs(prepared_case: PreparedCase) -> tuple[SensorSpec, ...]:
    config = prepared_case.case.config
    probe_sets = {probe_set.sensor_index: probe_set for probe_set in prepared_case.probe_sets}
    specs = []
    for sensor_index, sensor in enumerate(config.sensors):
        points = []
        directions = None
        if sensor_index in probe_sets:
            probe_set = probe_sets[sensor_index]
            points = probe_set.configured_points[:, prepared_case.solved_axes].tolist()
            component_count = probe_set.value_count // len(probe_set.points)
        elif sensor.field == FORCES_SENSOR_FIELD:
            component_count = _FORCE_COEFFICIENT_COUNT
            forces = prepared_case.default_force_group
            assert forces
            directions = [list(forces.drag_direction), list(forces.lift_direction)]
        else:
            component_count = len(config.get_actuator_indices(sensor.agent))
        specs.append(
            SensorSpec(
                sensor.field, points, component_count, sensor.history, bool(sensor.patch), sensor.agent, directions
            )
        )
    return tuple(specs)


def _find_indices_of_agent(specs: Sequence[SensorSpec | ActuatorSpec], agent_index: int) -> list[int]:
    """Return the indices of the sensors or actuators that belong to the given agent or to all agents."""
    return [index for index, spec in enumerate(specs) if spec.agent_index in (None, agent_index)]
