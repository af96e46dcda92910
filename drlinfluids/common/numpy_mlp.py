"""Inference with a trained multilayer perceptron (MLP), using only NumPy."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from drlinfluids.common.array_file import ArrayDict

LAYER_NORM_EPSILON = 1e-5

ActivationName = Literal["relu", "tanh", "gelu"]


def _apply_relu_in_place(x: np.ndarray) -> np.ndarray:
    return np.maximum(x, 0, out=x)


def _apply_gelu(x: np.ndarray) -> np.ndarray:
    """Apply the tanh approximation of GELU, in which 0.7978845608 is sqrt(2 / pi)."""
    return 0.5 * x * (1 + np.tanh(0.7978845608 * (x + 0.044715 * x * x * x)))


_ACTIVATION_FUNCTIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "relu": _apply_relu_in_place,
    "tanh": np.tanh,
    "gelu": _apply_gelu,
}


class _LayerParameters(NamedTuple):
    weights: np.ndarray
    biases: np.ndarray
    gains: np.ndarray | None
    shifts: np.ndarray | None


@dataclass(frozen=True)
class NumpyMlp:
    """A multilayer perceptron with a linear output layer.

    Attributes:
        arrays: The parameters of each layer n: ``weights.<n>``, shape (outputs, inputs), and ``biases.<n>``. A hidden
            layer that also has ``gains.<n>`` and ``shifts.<n>`` applies layer normalization before its activation.
        activation: The activation function of the hidden layers.
    """

    arrays: ArrayDict
    activation: ActivationName

    @property
    def layer_count(self) -> int:
        """The number of linear layers, including the output layer."""
        return sum(key.startswith("weights.") for key in self.arrays)

    @cached_property
    def _layers(self) -> list[_LayerParameters]:
        return [
            _LayerParameters(
                weights=self.arrays[f"weights.{index}"],
                biases=self.arrays[f"biases.{index}"],
                gains=self.arrays.get(f"gains.{index}"),
                shifts=self.arrays.get(f"shifts.{index}"),
            )
            for index in range(self.layer_count)
        ]

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        """Evaluate the network.

        Args:
            inputs: Float32 values, shape (..., input size).

        Returns:
            Float32 values, shape (..., output size).
        """
        *hidden_layers, output_layer = self._layers
        apply_activation = _ACTIVATION_FUNCTIONS[self.activation]
        x = inputs
        for weights, biases, gains, shifts in hidden_layers:
            x = x @ weights.T
            x += biases
            if gains is not None:
                x -= x.sum(-1, keepdims=True) / len(gains)
                x *= gains / np.sqrt(np.vecdot(x, x)[..., None] / len(gains) + LAYER_NORM_EPSILON)
                x += shifts
            x = apply_activation(x)
        return x @ output_layer.weights.T + output_layer.biases
