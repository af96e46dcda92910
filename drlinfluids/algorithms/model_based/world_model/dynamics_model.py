"""An ensemble of models that predict the next latent state and the outputs of a step."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch.nn.functional import silu

from drlinfluids.algorithms.model_based.reflection import SymmetryConstraint, get_layer_reflections
from drlinfluids.algorithms.model_based.world_model.encoder import AffineMap
from drlinfluids.common.array_file import ArrayDict

_BATCH_SIZE = 32  # for each member
_LEARNING_RATE = 3e-3
_WEIGHT_DECAY = 1e-3
_RIDGE = 1e-3
_INITIAL_OUTPUT_GAIN = 0.01


@dataclass(frozen=True)
class TrainingSequences:
    """The rows of a dataset, in the units of the model.

    Attributes:
        states: Shape (rows, state size).
        actuation: Shape (rows, actuators).
        outputs: The outputs of the step that ends in each row, shape (rows, outputs).
        weights: The weight of a prediction that starts in each row, shape (rows,). It is 0 where none can start.
        remaining_steps: The number of later rows of each row's episode, shape (rows,).
        reflections: The reflections of a state, of the actuation and of the outputs, or None.
    """

    states: torch.Tensor
    actuation: torch.Tensor
    outputs: torch.Tensor
    weights: torch.Tensor
    remaining_steps: torch.Tensor
    reflections: tuple[torch.Tensor, torch.Tensor, torch.Tensor] | None


class DynamicsEnsemble:
    """A linear model plus a multilayer perceptron for each member. All members are evaluated in batched products.

    The input is the state and the actuation at the start and at the end of a step. The result is the change of the
    state, followed by the outputs.
    """

    def __init__(self, weights: list[torch.Tensor], biases: list[torch.Tensor], linear: torch.Tensor) -> None:
        """Create an ensemble from its parameters.

        Args:
            weights: For each layer, shape (members, inputs, outputs).
            biases: For each layer, shape (members, 1, outputs).
            linear: The linear model that the members share, shape (input size, result size).
        """
        self._weights = weights
        self._biases = biases
        self._linear = linear

    @classmethod
    def create_random(cls, member_count: int, hidden_sizes: Sequence[int], sequences: TrainingSequences) -> Self:
        """Return an untrained ensemble.

        Args:
            member_count: The number of members.
            hidden_sizes: The number of units in each hidden layer.
            sequences: The data that determines the sizes of the input and the result.
        """
        state_size = sequences.states.shape[1]
        sizes = [state_size + 2 * sequences.actuation.shape[1], *hidden_sizes, state_size + sequences.outputs.shape[1]]
        gain = 2**0.5 if sequences.reflections else 1  # The projection onto equivariant weights halves the variance.
        weights = [gain * torch.randn(member_count, *shape) / shape[0] ** 0.5 for shape in itertools.pairwise(sizes)]
        weights[-1] *= _INITIAL_OUTPUT_GAIN
        biases = [torch.zeros(member_count, 1, size) for size in sizes[1:]]
        return cls(weights, biases, torch.zeros(sizes[0], sizes[-1]))

    @classmethod
    def from_arrays(cls, arrays: ArrayDict) -> Self:
        """Restore an ensemble from a checkpoint.

        Args:
            arrays: The result of `to_arrays`.
        """
        indices = range(len(arrays) // 2)
        weights = [torch.tensor(arrays[f"weights.{index}"]) for index in indices]
        biases = [torch.tensor(arrays[f"biases.{index}"]) for index in indices]
        return cls(weights, biases, torch.tensor(arrays["linear"]))

    @property
    def member_count(self) -> int:
        """The number of members."""
        return len(self._weights[0])

    def to_arrays(self) -> ArrayDict:
        """Return the parameters by their keys in the checkpoint."""
        arrays = {"linear": self._linear.numpy()}
        for index, (weight, bias) in enumerate(zip(self._weights, self._biases, strict=True)):
            arrays |= {f"weights.{index}": weight.numpy(), f"biases.{index}": bias.numpy()}
        return arrays

    def change_coordinates(self, old_states: torch.Tensor, new_states: torch.Tensor) -> None:
        """Express the networks in the coordinates of a new encoder.

        Args:
            old_states: Some states in the present coordinates, shape (rows, old size).
            new_states: The same states in the new coordinates, shape (rows, new size).
        """
        old_size = old_states.shape[1]
        to_old = AffineMap.fit_least_squares(new_states, old_states, ridge=1e-5)
        to_new = torch.linalg.pinv(to_old.matrix, rtol=0.1)
        state_weights, actuation_weights = self._weights[0].tensor_split([old_size], 1)
        self._biases[0] = self._biases[0] + to_old.offset[None] @ state_weights
        self._weights[0] = torch.cat([to_old.matrix @ state_weights, actuation_weights], 1)
        for parameters in (self._weights, self._biases):
            state_part, output_part = parameters[-1].tensor_split([old_size], -1)
            parameters[-1] = torch.cat([state_part @ to_new, output_part], -1)

    def predict_step(
        self, states: torch.Tensor, actuation: torch.Tensor, next_actuation: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Return each member's next states and outputs.

        Args:
            states: Shape (members, batch, state size).
            actuation: At the start of the step, shape (members, batch, actuators).
            next_actuation: At the end of the step, with the same shape.
        """
        inputs = torch.cat([states, actuation, next_actuation], -1)
        results = self._evaluate_networks(inputs) + inputs @ self._linear
        changes, outputs = results.split_with_sizes([states.shape[-1], results.shape[-1] - states.shape[-1]], -1)
        return states + changes, outputs

    def predict_sequence(self, states: torch.Tensor, actuation: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the states and the outputs under a given actuation, with shapes (steps, members, batch, size).

        Args:
            states: The initial states, shape (members, batch, state size).
            actuation: Including its initial value, shape (steps + 1, members, batch, actuators).
        """
        all_states = []
        all_outputs = []
        for start_actuation, end_actuation in itertools.pairwise(actuation):
            states, outputs = self.predict_step(states, start_actuation, end_actuation)
            all_states.append(states)
            all_outputs.append(outputs)
        return torch.stack(all_states), torch.stack(all_outputs)

    def fit_sequences(self, sequences: TrainingSequences, horizon: int, step_count: int) -> float:
        """Fit the linear model to single steps, and then train all parameters on predictions over several steps.

        Args:
            sequences: The data.
            horizon: The number of steps in a prediction. It is reduced if the episodes are shorter.
            step_count: The number of gradient steps.

        Returns:
            The last loss.
        """
        self._fit_linear_model(sequences)
        constraint = self._create_constraint(sequences)
        is_start = sequences.weights > 0
        horizon = min(horizon, int(sequences.remaining_steps[is_start].median()))
        start_weights = sequences.weights * (sequences.remaining_steps >= horizon)
        offsets = torch.arange(horizon + 1)[:, None, None]
        targets = torch.cat([sequences.states, sequences.outputs], 1)

        parameters = [parameter.requires_grad_() for parameter in (*self._weights, *self._biases, self._linear)]
        optimizer = torch.optim.AdamW(parameters, _LEARNING_RATE, weight_decay=_WEIGHT_DECAY, fused=True)
        for step_index in range(step_count):
            progress = (step_index + 0.5) / step_count
            optimizer.param_groups[0]["lr"] = _LEARNING_RATE * min(progress / 0.15, (1 - progress) / 0.85)
            start_rows = torch.multinomial(start_weights, self.member_count * _BATCH_SIZE, replacement=True)
            rows = start_rows.view(self.member_count, -1) + offsets
            predictions = self.predict_sequence(sequences.states[rows[0]], sequences.actuation[rows])
            # The norm, unlike its square, keeps reducing the small errors of a nearly steady flow.
            loss = torch.linalg.vector_norm(torch.cat(predictions, -1) - targets[rows[1:]], dim=-1).mean()
            optimizer.zero_grad()
            loss.backward()
            constraint.project_gradients()
            optimizer.step()
        for parameter in parameters:
            parameter.requires_grad_(False)
        return loss.item()

    def _evaluate_networks(self, inputs: torch.Tensor) -> torch.Tensor:
        values = torch.baddbmm(self._biases[0], inputs, self._weights[0])
        for weight, bias in zip(self._weights[1:], self._biases[1:], strict=True):
            values = torch.baddbmm(bias, silu(values), weight)
        return values

    def _fit_linear_model(self, sequences: TrainingSequences) -> None:
        """Solve a weighted ridge regression for what the networks miss, and add its intercept to their biases."""
        rows = torch.nonzero(sequences.weights)[:, 0]
        states = sequences.states
        inputs = torch.cat([states[rows], sequences.actuation[rows], sequences.actuation[rows + 1]], 1)
        targets = torch.cat([states[rows + 1] - states[rows], sequences.outputs[rows + 1]], 1)
        network_results = self._evaluate_networks(inputs.expand(self.member_count, -1, -1))
        targets = targets - network_results.mean(0)
        weights = sequences.weights[rows, None]
        constants = torch.ones(len(rows), 1)
        if sequences.reflections:
            input_reflection, result_reflection = _combine_reflections(*sequences.reflections)
            inputs = torch.cat([inputs, inputs @ input_reflection])
            targets = torch.cat([targets, targets @ result_reflection])
            weights = weights.repeat(2, 1)
            # The second constant absorbs a slight asymmetry of the flow.
            constants = torch.tensor([[1.0, 1.0], [1.0, -1.0]]).repeat_interleave(len(rows), 0)
        design = (torch.cat([inputs, constants], 1) * weights).double()
        gram = design.T @ design / len(design) + _RIDGE * torch.eye(design.shape[1])
        solution = torch.linalg.solve(gram, design.T @ (targets * weights).double() / len(design)).float()
        self._linear = solution[: inputs.shape[1]].contiguous()
        self._biases[-1] = self._biases[-1] + solution[inputs.shape[1] :].sum(0)

    def _create_constraint(self, sequences: TrainingSequences) -> SymmetryConstraint:
        """Constrain the weights only. The free biases absorb a slight asymmetry, such as that of an offset body."""
        constraint = SymmetryConstraint()
        if sequences.reflections:
            input_reflection, result_reflection = _combine_reflections(*sequences.reflections)
            hidden_sizes = [weight.shape[-1] for weight in self._weights[:-1]]
            layer_reflections = get_layer_reflections(input_reflection, hidden_sizes, result_reflection)
            for weight, reflections in zip(self._weights, layer_reflections, strict=True):
                constraint.add_parameter(weight, *reflections)
            constraint.add_parameter(self._linear, input_reflection, result_reflection)
        return constraint


def _combine_reflections(
    state: torch.Tensor, actuation: torch.Tensor, outputs: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    return torch.block_diag(state, actuation, actuation), torch.block_diag(state, outputs)
