"""The encoder, which reduces the readings and their history to the latent state of the dynamics model."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch

from drlinfluids.algorithms.model_based.dataset import TrajectoryDataset
from drlinfluids.common.torch_utils import to_tensor
from drlinfluids.controllers.policy import ObservationNormalizer
from drlinfluids.envs.control_problem import ControlProblem
from drlinfluids.envs.symmetry import ReflectionSymmetry

_MIN_RELATIVE_DEVIATION = 1e-3  # of a principal component, relative to the first
_MIN_ROWS_PER_COMPONENT = 3
_MAX_SAMPLE_COUNT = 2000
_MAX_COMPONENT_COUNT = 256
_STATE_COMPONENTS_PER_ACTUATOR = 4
_MEMORY_COMPONENT_COUNT = 12
_MEMORY_LAG_COUNT = 8
_MEMORY_FEATURE_COUNT = 16
_MIN_MEMORY_DEVIATION = 0.02
_RIDGE = 1e-8


@dataclass(frozen=True)
class AffineMap:
    """The function ``inputs @ matrix + offset``.

    Attributes:
        matrix: Shape (inputs, outputs).
        offset: Shape (outputs,).
    """

    matrix: torch.Tensor
    offset: torch.Tensor

    @classmethod
    def fit_least_squares(cls, inputs: torch.Tensor, targets: torch.Tensor, ridge: float = _RIDGE) -> Self:
        """Return the map with the least squared error.

        Args:
            inputs: Values of order 1, shape (samples, inputs).
            targets: Shape (samples, outputs).
            ridge: The weight of the squared norm of `matrix`.
        """
        centered = (inputs - inputs.mean(0)).double()
        covariance = centered.T @ centered / len(inputs) + ridge * torch.eye(inputs.shape[1])
        matrix = torch.linalg.solve(covariance, centered.T @ targets.double() / len(inputs)).float()
        return cls(matrix, targets.mean(0) - inputs.mean(0) @ matrix)

    def __call__(self, inputs: torch.Tensor) -> torch.Tensor:
        """Return the outputs, shape (..., outputs).

        Args:
            inputs: Shape (..., inputs).
        """
        return inputs @ self.matrix + self.offset


@dataclass(frozen=True)
class LatentSpace:
    """The encoding of a dataset.

    Attributes:
        normalizer: The standardization of one agent's observation.
        feature_basis: Maps a standardized observation to the policy's input, shape (channels, features). The last
            features are the agent's actuation.
        feature_reflection: The reflection of the policy's input, or None without a symmetry.
        feature_noise: Maps unit normal values to the sensor noise in the policy's input, shape (features, features).
        features: The policy's input in each row, shape (rows, agents, features).
        states: The latent state in each row, shape (rows, state size).
        state_reflection: The reflection of a state, or None if the dynamics model uses no symmetry.
        action_reflection: The reflection of one agent's action, or None without a symmetry.
        action_size: The number of actuators of one agent.
        sensed_size: The number of leading components of a state that depend only on the current observation.
        has_full_memory: Whether the episode of each row is long enough to fill the memory, shape (rows,).
    """

    normalizer: ObservationNormalizer
    feature_basis: torch.Tensor
    feature_reflection: torch.Tensor | None
    feature_noise: torch.Tensor
    features: torch.Tensor
    states: torch.Tensor
    state_reflection: torch.Tensor | None
    action_reflection: torch.Tensor | None
    action_size: int
    sensed_size: int
    has_full_memory: np.ndarray


@dataclass(frozen=True)
class _Components:
    """Principal components: unit vectors of shape (inputs, components), their RMS values and their parities."""

    directions: torch.Tensor
    deviations: torch.Tensor
    signs: torch.Tensor


class LatentEncoder:
    """Fits a `LatentSpace` by principal component analysis (PCA).

    The state starts with the components of the readings. It ends with a memory: the components of the forces and of
    the past readings and actions that the current readings do not already determine.
    """

    def __init__(
        self,
        problem: ControlProblem,
        symmetry: ReflectionSymmetry | None,
        feature_count: int,
        cycle_length: float,
        has_shedding: bool,
    ) -> None:
        """Create an encoder.

        Args:
            problem: The control problem.
            symmetry: The reflection of one agent's observation, or None.
            feature_count: The maximum number of components of one agent's readings, or 0 for the largest supported.
            cycle_length: The time scale of the flow in steps, which the memory spans.
            has_shedding: Whether the uncontrolled flow oscillates. Otherwise an episode's first row also stands for
                the time before it.
        """
        self._problem = problem
        self._spec = problem.control_spec
        self._symmetry = symmetry
        self._has_shedding = has_shedding
        self._feature_count = min(feature_count or _MAX_COMPONENT_COUNT, _MAX_COMPONENT_COUNT)
        max_delay = max(sensor.delay for sensor in problem.observation_buffer_spec.sensors)
        lags = np.linspace(0, cycle_length, _MEMORY_LAG_COUNT + 1)
        self._lags = np.unique(np.append(lags.round(), np.arange(1, min(max_delay, 32) + 1)).astype(int))

    def encode_dataset(self, dataset: TrajectoryDataset) -> LatentSpace:
        """Fit the components to a dataset, and encode it.

        Args:
            dataset: At least two rows.
        """
        agent_spec = self._spec.agent_spec
        action_size = agent_spec.actuator_count
        observations = self._spec.split_observation(dataset.observations)
        samples = observations.reshape(-1, agent_spec.observation_size)
        samples = samples[torch.randperm(len(samples))[:_MAX_SAMPLE_COUNT].numpy()]
        if self._symmetry:
            samples = np.vstack([samples, self._symmetry.reflect_observation(samples)])
        normalizer = ObservationNormalizer.from_observations(samples, agent_spec)
        readings = to_tensor(normalizer(samples)[:, :-action_size])
        noise_std = to_tensor(self._get_noise_std() / normalizer.scale)

        max_count = max(1, dataset.row_count // _MIN_ROWS_PER_COMPONENT)
        parts = list(readings.chunk(2)) if self._symmetry else [readings]
        components = _find_components(parts, min(max(self._feature_count, 2 * action_size), max_count))
        # Half whitening: the weak components are amplified, but stay weaker than the leading ones.
        deviations = components.deviations
        reading_basis = components.directions / (deviations * deviations[0]).sqrt()
        feature_basis = torch.block_diag(reading_basis, torch.eye(action_size) / 2)
        features = to_tensor(normalizer(observations)) @ feature_basis
        noise_factor = torch.linalg.qr(noise_std[:, None] * feature_basis).R

        feature_reflection = None
        action_reflection = None
        signs = None
        if self._symmetry:
            action_reflection = to_tensor(self._symmetry.reflect_action(np.eye(action_size)))
            feature_reflection = torch.block_diag(components.signs.diag(), action_reflection)
            if self._spec.agent_count == 1:
                signs = components.signs
        sensed = features[..., :-action_size].flatten(1)
        if self._spec.agent_count > 1:
            count = max(self._feature_count, _STATE_COMPONENTS_PER_ACTUATOR * self._spec.actuator_count)
            sensed = sensed - sensed.mean(0)
            shared = _find_components([sensed], min(count, max_count, _MAX_COMPONENT_COUNT))
            sensed = sensed @ shared.directions / shared.deviations[0]

        min_step_number = min(self._lags[-1], int(np.median(dataset.step_numbers)) // 2) if self._has_shedding else 0
        has_full_memory = dataset.step_numbers >= min_step_number
        memory, memory_signs = self._encode_memory(dataset, sensed, signs, has_full_memory)
        return LatentSpace(
            normalizer=normalizer,
            feature_basis=feature_basis,
            feature_reflection=feature_reflection,
            feature_noise=noise_factor,
            features=features,
            states=torch.cat([sensed, memory], 1),
            state_reflection=None if signs is None else torch.cat([signs, memory_signs]).diag(),
            action_reflection=action_reflection,
            action_size=action_size,
            sensed_size=sensed.shape[1],
            has_full_memory=has_full_memory,
        )

    def _get_noise_std(self) -> np.ndarray:
        """Return the standard deviation of the noise in each channel of one agent's observation."""
        noise_std = np.zeros(self._spec.observation_size)
        for channels, sensor in zip(
            self._spec.sensor_channels, self._problem.observation_buffer_spec.sensors, strict=True
        ):
            noise_std[channels] = sensor.noise_std
        return self._spec.split_observation(noise_std)[0]

    def _encode_memory(
        self, dataset: TrajectoryDataset, sensed: torch.Tensor, signs: torch.Tensor | None, is_sample: np.ndarray
    ) -> tuple[torch.Tensor, torch.Tensor]:
        forces = dataset.forces - dataset.forces.mean(0)
        forces = to_tensor(forces / (forces.std(0) + 1e-12))
        signals = [sensed[:, :_MEMORY_FEATURE_COUNT], to_tensor(dataset.actuation), forces / 2]
        present = torch.cat([sensed, to_tensor(dataset.actuation)], 1)
        earlier_rows = dataset.find_earlier_rows(self._lags)
        histories = [torch.cat(signals, 1)[earlier_rows].flatten(1)]
        presents = [present]
        if signs is not None:
            assert self._symmetry
            reflected_actuation = to_tensor(self._symmetry.reflect_action(dataset.actuation))
            force_signs = to_tensor(get_force_signs(self._problem))
            reflected = [(sensed * signs)[:, :_MEMORY_FEATURE_COUNT], reflected_actuation, forces * force_signs / 2]
            histories.append(torch.cat(reflected, 1)[earlier_rows].flatten(1))
            presents.append(torch.cat([sensed * signs, reflected_actuation], 1))

        regression = AffineMap.fit_least_squares(
            torch.cat([values[is_sample] for values in presents]),
            torch.cat([values[is_sample] for values in histories]),
            ridge=1e-3,
        )
        scale = len(self._lags) ** -0.5
        residuals = [
            scale * (history - regression(present)) for history, present in zip(histories, presents, strict=True)
        ]
        components = _find_components([residual[is_sample] for residual in residuals], _MEMORY_COMPONENT_COUNT)
        is_kept = components.deviations > _MIN_MEMORY_DEVIATION
        return residuals[0] @ components.directions[:, is_kept], components.signs[is_kept]


def get_force_signs(problem: ControlProblem) -> np.ndarray:
    """Return the factors by which ``flow.mirror`` multiplies Cd and Cl, or an empty array if there are no forces.

    Args:
        problem: A problem with a mirror plane.
    """
    forces = problem.prepared_case.default_force_group
    if not forces:
        return np.empty(0)
    axis = "xyz".index(str(problem.config.flow.mirror))
    return np.array([-1 if abs(vector[axis]) > 0.5 else 1 for vector in (forces.drag_direction, forces.lift_direction)])


def _find_components(samples: list[torch.Tensor], max_count: int) -> _Components:
    """Return the leading components of centered rows. With their reflections, each component is even or odd."""
    parts_by_sign = {1.0: samples[0]}
    if len(samples) == 2:
        parts_by_sign = {1.0: (samples[0] + samples[1]) / 2, -1.0: (samples[0] - samples[1]) / 2}
    directions = []
    deviations = []
    signs = []
    for sign, part in parts_by_sign.items():
        _, singular_values, vectors = torch.svd_lowrank(part.double(), q=min(2 * max_count, *part.shape))
        directions.append(vectors.float())
        deviations.append(singular_values.float() / len(part) ** 0.5)
        signs.append(torch.full_like(deviations[-1], sign))
    sorted_deviations, order = torch.cat(deviations).sort(descending=True, stable=True)
    count = int((sorted_deviations[:max_count] > _MIN_RELATIVE_DEVIATION * sorted_deviations[0]).sum())
    indices = order[: max(1, count)]
    # Constant readings have one component, whose value is 0.
    kept_deviations = sorted_deviations[: len(indices)] if count else torch.ones(1)
    return _Components(torch.cat(directions, 1)[:, indices], kept_deviations, torch.cat(signs)[indices])
