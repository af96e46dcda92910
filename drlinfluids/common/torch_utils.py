"""Construction, export and checkpointing of torch networks. Only training code imports this module."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from threadpoolctl import threadpool_limits
from torch import nn

from drlinfluids.common.array_file import ArrayDict
from drlinfluids.common.numpy_mlp import LAYER_NORM_EPSILON, ActivationName, NumpyMlp

type CheckpointComponent = nn.Sequential | torch.Tensor | torch.optim.Optimizer

_ACTIVATION_MODULES: dict[str, Any] = {"relu": nn.ReLU, "tanh": nn.Tanh, "gelu": partial(nn.GELU, approximate="tanh")}
_RNG_STATE_KEY = "random"


def to_tensor(values: ArrayLike) -> torch.Tensor:
    """Return a contiguous float32 copy of an array.

    Args:
        values: An array of any shape.
    """
    return torch.from_numpy(np.array(values, np.float32, order="C"))


def build_mlp(
    input_size: int,
    hidden_sizes: Sequence[int],
    output_size: int,
    activation: ActivationName,
    use_layer_norm: bool = False,
) -> nn.Sequential:
    """Return a multilayer perceptron with a linear output layer.

    Args:
        input_size: The number of inputs.
        hidden_sizes: The number of units in each hidden layer.
        output_size: The number of outputs.
        activation: The activation function of the hidden layers.
        use_layer_norm: Whether each hidden layer applies layer normalization before its activation.
    """
    layers: list[nn.Module] = []
    previous_size = input_size
    for hidden_size in hidden_sizes:
        layers.append(nn.Linear(previous_size, hidden_size))
        if use_layer_norm:
            layers.append(nn.LayerNorm(hidden_size, LAYER_NORM_EPSILON))
        layers.append(_ACTIVATION_MODULES[activation]())
        previous_size = hidden_size
    return nn.Sequential(*layers, nn.Linear(previous_size, output_size))


def to_numpy_mlp(module: nn.Sequential, activation: ActivationName) -> NumpyMlp:
    """Return a NumPy copy of a network, which further training does not change.

    Args:
        module: A network from `build_mlp`.
        activation: The activation function that `module` was built with.
    """
    arrays = {key: parameter.detach().numpy().copy() for key, parameter in _iterate_parameters(module)}
    return NumpyMlp(arrays, activation)


def load_numpy_weights(module: nn.Sequential, network: NumpyMlp) -> None:
    """Copy the parameters of a NumPy network into a torch network.

    Args:
        module: A network from `build_mlp`, which is modified in place.
        network: A network with the same layers. Trailing outputs that `module` does not have are ignored.
    """
    for key, parameter in _iterate_parameters(module):
        parameter.data.copy_(torch.tensor(network.arrays[key][: len(parameter)]))


def _iterate_parameters(module: nn.Sequential) -> Iterator[tuple[str, torch.Tensor]]:
    """Yield each parameter with its key in `NumpyMlp.arrays`."""
    layer_index = -1
    for layer in module:
        if isinstance(layer, nn.Linear):
            layer_index += 1
            yield f"weights.{layer_index}", layer.weight
            yield f"biases.{layer_index}", layer.bias
        elif isinstance(layer, nn.LayerNorm):
            yield f"gains.{layer_index}", layer.weight
            yield f"shifts.{layer_index}", layer.bias


def get_torch_state(components: Mapping[str, CheckpointComponent]) -> ArrayDict:
    """Return the state of networks, parameters, optimizers and torch's random number generator as NumPy arrays.

    Args:
        components: The objects to store. The key of a parameter is its stored name. The key of a network or an
            optimizer is the prefix of its stored names, which end in a layer or parameter index and torch's name for
            the tensor, as in ``0.weight`` or ``3.exp_avg``.
    """
    arrays = {_RNG_STATE_KEY: torch.get_rng_state().numpy()}
    for prefix, component in components.items():
        if isinstance(component, torch.Tensor):
            tensors = {"": component.detach()}
        elif isinstance(component, torch.optim.Optimizer):
            tensors = _flatten_optimizer_state(component)
        else:
            tensors = component.state_dict()
        for key, tensor in tensors.items():
            arrays[prefix + key] = tensor.numpy()
    return arrays


def load_torch_state(components: Mapping[str, CheckpointComponent], arrays: ArrayDict) -> None:
    """Restore networks, parameters, optimizers and torch's random number generator in place.

    Args:
        components: The objects to restore, with the same keys as for `get_torch_state`.
        arrays: The result of `get_torch_state`.
    """
    torch.set_rng_state(torch.tensor(arrays[_RNG_STATE_KEY]))
    for prefix, component in components.items():
        tensors = {
            key.removeprefix(prefix): torch.tensor(array) for key, array in arrays.items() if key.startswith(prefix)
        }
        if isinstance(component, torch.Tensor):
            component.data.copy_(tensors[""])
        elif isinstance(component, torch.optim.Optimizer):
            _load_optimizer_state(component, tensors)
        else:
            component.load_state_dict(tensors)


def _flatten_optimizer_state(optimizer: torch.optim.Optimizer) -> dict[str, torch.Tensor]:
    tensors = {}
    for parameter_index, parameter_state in optimizer.state_dict()["state"].items():
        for name, tensor in parameter_state.items():
            tensors[f"{parameter_index}.{name}"] = tensor
    return tensors


def _load_optimizer_state(optimizer: torch.optim.Optimizer, tensors: Mapping[str, torch.Tensor]) -> None:
    parameter_states: dict[int, dict[str, torch.Tensor]] = {}
    for key, tensor in tensors.items():
        parameter_index, name = key.split(".")
        parameter_states.setdefault(int(parameter_index), {})[name] = tensor
    optimizer.load_state_dict(optimizer.state_dict() | {"state": parameter_states})


@contextmanager
def use_seeded_single_thread(seed: int) -> Iterator[None]:
    """Seed torch, and limit torch and NumPy's BLAS to one thread, until the end of the block.

    Small networks gain nothing from more threads, and the solvers need the other cores.

    Args:
        seed: The seed of torch's random number generator, whose previous state is restored afterwards.
    """
    previous_thread_count = torch.get_num_threads()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)  # Adam's moments of dead units decay to denormals, which are slow to multiply.
    try:
        with torch.random.fork_rng(devices=[]), threadpool_limits(1, "blas"):
            torch.manual_seed(seed)
            yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(previous_thread_count)
