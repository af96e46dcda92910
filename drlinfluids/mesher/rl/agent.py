"""A trained mesher agent, which is stored in one file and evaluated in NumPy."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from drlinfluids.common.array_file import load_arrays, save_arrays
from drlinfluids.common.errors import InputError, format_suggestion
from drlinfluids.common.filesystem import StrPath, get_data_directory
from drlinfluids.common.numpy_mlp import NumpyMlp
from drlinfluids.mesher.layers.marching import DisplacementFunction, MarchingState, NormalExtrusion
from drlinfluids.mesher.rl.general_scheme import GeneralScheme
from drlinfluids.mesher.rl.paper_scheme import PaperScheme
from drlinfluids.mesher.rl.schemes import MeshingScheme

AGENT_FILE_NAME = "agent.safetensors"

_AGENT_FILE_KIND = "mesher agent"
_INFERENCE_BATCH_SIZE = 2048  # nodes per forward pass, so that the activations fit in the CPU cache


@dataclass(frozen=True)
class MesherAgent:
    """A greedy policy that computes the displacement of every node of a marching front.

    Attributes:
        scheme: The definition of the states and actions.
        network: The Q-network.
        first_height: The first layer height used in training, or None if the agent was trained on generated outlines.
    """

    scheme: MeshingScheme
    network: NumpyMlp
    first_height: float | None = None

    def select_actions(self, states: np.ndarray) -> np.ndarray:
        """Return the greedy action of each node.

        Args:
            states: Network inputs, shape (node_count, input_size).

        Returns:
            Actions, shape (node_count, output_size).
        """
        action_batches = []
        for start in range(0, len(states), _INFERENCE_BATCH_SIZE):
            network_outputs = self.network(states[start : start + _INFERENCE_BATCH_SIZE])
            action_batches.append(self.scheme.select_greedy_actions(network_outputs))
        return np.concatenate(action_batches)

    def __call__(self, marching_state: MarchingState) -> np.ndarray:
        """Compute the node displacements for the next layer.

        Args:
            marching_state: The current front and the layer specification.

        Returns:
            Complex displacements, shape (node_count,).
        """
        actions = self.select_actions(self.scheme.compute_states(marching_state))
        return self.scheme.compute_displacements(marching_state, actions)

    def save(self, path: Path) -> None:
        """Write the agent atomically.

        Args:
            path: The safetensors file to write.
        """
        metadata = {
            "scheme": self.scheme.model_dump(),
            "activation": self.network.activation,
            "first_height": self.first_height,
        }
        save_arrays(path, _AGENT_FILE_KIND, self.network.arrays, metadata)

    @classmethod
    def load(cls, source: StrPath = "general") -> Self:
        """Load an agent.

        Args:
            source: A run directory of ``mesh-train``, an agent file, or the name of a shipped agent.

        Raises:
            InputError: If `source` is none of these, or the file is invalid.
        """
        path = _find_agent_file(source)
        arrays, metadata = load_arrays(path, _AGENT_FILE_KIND)
        scheme_class = PaperScheme if metadata["scheme"]["kind"] == "paper" else GeneralScheme
        network = NumpyMlp(arrays, metadata["activation"])
        scheme = scheme_class.validate_config(metadata["scheme"], path)
        return cls(scheme, network, metadata["first_height"])


def _find_agent_file(source: StrPath) -> Path:
    source_path = Path(source).expanduser()
    for path in (source_path / AGENT_FILE_NAME, source_path):
        if path.is_file():
            return path
    shipped_paths = {path.stem: path for path in get_data_directory("agents").glob("mesher/*.safetensors")}
    if str(source) not in shipped_paths:
        raise InputError(
            f"No mesher agent found at '{source}': expected a run directory of mesh-train, an agent file or the name "
            f"of a shipped agent. {format_suggestion(str(source), shipped_paths)}"
        )
    return shipped_paths[str(source)]


def create_displacement_function(method: str, agent_source: StrPath) -> DisplacementFunction:
    """Create the function that moves the nodes of each layer.

    Args:
        method: ``"agent"`` for a trained agent, or ``"extrude"`` for extrusion along smoothed normals.
        agent_source: The argument of `MesherAgent.load`. It is ignored for ``"extrude"``.

    Raises:
        InputError: If `method` is unknown, or the agent cannot be loaded.
    """
    if method == "agent":
        return MesherAgent.load(agent_source)
    if method == "extrude":
        return NormalExtrusion()
    suggestion = format_suggestion(method, ("agent", "extrude"))
    raise InputError(f"Unknown method {method!r}: expected 'agent' or 'extrude'. {suggestion}")
