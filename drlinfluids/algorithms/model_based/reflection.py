"""Networks that commute with the reflection of a flow. A reflection is a symmetric, orthogonal matrix."""

import itertools
from collections.abc import Sequence

import torch


def get_layer_reflections(
    input_reflection: torch.Tensor, hidden_sizes: Sequence[int], output_reflection: torch.Tensor
) -> list[tuple[torch.Tensor, torch.Tensor]]:
    """Return the reflections of each layer's input and output. A hidden layer is reflected by reversing its units.

    Args:
        input_reflection: The reflection of the network's input.
        hidden_sizes: The number of units in each hidden layer.
        output_reflection: The reflection of the network's output.
    """
    hidden_reflections = [torch.eye(size).flip(0) for size in hidden_sizes]
    return list(itertools.pairwise([input_reflection, *hidden_reflections, output_reflection]))


class SymmetryConstraint:
    """Restricts parameters to those of an equivariant network, which then costs no more to evaluate than any other."""

    def __init__(self) -> None:
        """Create a constraint without parameters."""
        self._entries: list[tuple[torch.Tensor, torch.Tensor | None, torch.Tensor]] = []

    def add_parameter(self, parameter: torch.Tensor, left: torch.Tensor | None, right: torch.Tensor) -> None:
        """Require ``parameter == left @ parameter @ right``, and project the parameter onto that subspace.

        Args:
            parameter: A matrix, a batch of matrices, or a vector.
            left: A reflection, or None for a vector.
            right: A reflection.
        """
        self._entries.append((parameter, left, right))
        _project_in_place(parameter.data, left, right)

    def project_gradients(self) -> None:
        """Project the gradients, so that a step of Adam keeps the parameters in their subspaces."""
        for parameter, left, right in self._entries:
            assert parameter.grad is not None
            _project_in_place(parameter.grad, left, right)


def _project_in_place(values: torch.Tensor, left: torch.Tensor | None, right: torch.Tensor) -> None:
    reflected = values @ right
    values.lerp_(reflected if left is None else left @ reflected, 0.5)
