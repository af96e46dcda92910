"""A dataset in the units of the dynamics model, and the unsteadiness of the flow in those units."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch

from drlinfluids.algorithms.model_based.dataset import TrajectoryDataset
from drlinfluids.algorithms.model_based.exploration import UnsteadinessGauge
from drlinfluids.algorithms.model_based.world_model.dynamics_model import TrainingSequences
from drlinfluids.algorithms.model_based.world_model.encoder import LatentEncoder, LatentSpace
from drlinfluids.algorithms.model_based.world_model.reward_model import RewardModel
from drlinfluids.common.torch_utils import to_tensor
from drlinfluids.envs.control_problem import ControlProblem

_WINDOW_CYCLE_COUNT = 2
_MIN_RELATIVE_RATE = 0.15
_REPETITION_RATE = 0.01
_MIN_REPETITION_WEIGHT = 0.05
_EPSILON = 1e-10


def compute_oscillation(states: torch.Tensor) -> torch.Tensor:
    """Return the root mean square distance of states from their mean over time.

    Args:
        states: Shape (steps, ..., state size).
    """
    return ((states - states.mean(0)).square().mean(0).sum(-1) + _EPSILON).sqrt()


@dataclass(frozen=True)
class EncodedDataset:
    """The data of one round.

    Attributes:
        dataset: The solver's steps.
        space: The encoding of `dataset`.
        reward_model: The conversion between the model's outputs and the forces and rewards.
        sequences: The inputs and the targets of the dynamics model.
        windows: The rows of overlapping sequences of a few cycles, shape (windows, steps).
        oscillations: The oscillation of the readings in each window, divided by `reference_oscillation`.
        reference_oscillation: The mean oscillation under random actions.
    """

    dataset: TrajectoryDataset
    space: LatentSpace
    reward_model: RewardModel
    sequences: TrainingSequences
    windows: np.ndarray
    oscillations: np.ndarray
    reference_oscillation: float

    @classmethod
    def from_dataset(
        cls, dataset: TrajectoryDataset, encoder: LatentEncoder, problem: ControlProblem, cycle_length: float
    ) -> Self:
        """Fit the encoder and the reward model, and apply them.

        Args:
            dataset: The solver's steps, including those under random actions.
            encoder: The encoder to fit.
            problem: The problem that `dataset` belongs to.
            cycle_length: The time scale of the flow, in steps.
        """
        space = encoder.encode_dataset(dataset)
        is_random = dataset.round_indices == 0
        window_length = min(round(_WINDOW_CYCLE_COUNT * cycle_length), int(dataset.step_numbers[is_random].max()))
        reflection = space.state_reflection
        reward_model = RewardModel.from_dataset(dataset, problem, reflection is not None, window_length)
        sensed = space.states[:, : space.sensed_size]

        # Errors are relative to the local rate of change, so a nearly steady flow is fitted as well as the shedding.
        has_next_row = dataset.remaining_steps > 0
        rates = (sensed.roll(-1, 0) - sensed).norm(dim=1)
        relative_rates = rates / (rates[is_random & has_next_row].mean() + _EPSILON)
        weights = to_tensor(has_next_row & space.has_full_memory) / (relative_rates + _MIN_RELATIVE_RATE)
        # The rows of a flow that is completely steady only repeat each other.
        weights *= (relative_rates / _REPETITION_RATE).clamp(_MIN_REPETITION_WEIGHT, 1)
        reflections = None
        if reflection is not None and space.action_reflection is not None:
            reflections = (reflection, space.action_reflection, reward_model.output_signs.diag())
        sequences = TrainingSequences(
            states=space.states,
            actuation=to_tensor(dataset.actuation),
            outputs=reward_model.outputs,
            weights=weights / weights[weights > 0].mean(),
            remaining_steps=torch.tensor(dataset.remaining_steps),
            reflections=reflections,
        )

        windows = dataset.find_windows(window_length)
        oscillations = compute_oscillation(sensed[windows.T]).numpy()
        reference = float(oscillations[is_random[windows[:, -1]]].mean())
        return cls(dataset, space, reward_model, sequences, windows, oscillations / reference, reference)

    @property
    def latest_window_indices(self) -> np.ndarray:
        """The indices of the last windows of the episodes that have the latest steps, unless those just started."""
        last_rows = self.windows[:, -1]
        round_indices = self.dataset.round_indices[last_rows]
        is_latest = round_indices == round_indices.max()
        step_numbers = self.dataset.step_numbers[last_rows]
        return np.flatnonzero(is_latest & (step_numbers == step_numbers[is_latest].max()))

    def create_gauge(self) -> UnsteadinessGauge:
        """Return the measure of unsteadiness, whose mean is 1 under random actions."""
        space = self.space
        readings = slice(0, -space.action_size)
        is_reference = (self.dataset.round_indices == 0) & (self.dataset.remaining_steps > 0)
        changes = (space.features.roll(-1, 0) - space.features)[is_reference][..., readings]
        unit = float(changes.square().sum(-1).mean(-1).sqrt().mean()) + _EPSILON
        basis = space.feature_basis[:, readings].numpy() / space.normalizer.scale[:, None] / unit
        return UnsteadinessGauge(basis, noise_variance=2 * float(space.feature_noise.square().sum()) / unit**2)
