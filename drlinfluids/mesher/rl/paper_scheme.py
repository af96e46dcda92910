"""The states and actions of sections 3.1, 3.2 and 4.2 of Lim et al. (2024)."""

from typing import Annotated, Literal, override

import numpy as np
from pydantic import Field

from drlinfluids.config.loader import PositiveFloat
from drlinfluids.mesher.geometry.front import MarchingFront
from drlinfluids.mesher.layers.marching import PAPER_STEP_RATIO_RANGE, MarchingState
from drlinfluids.mesher.rl.schemes import MeshingScheme

# An action is a pair of an axial and a radial choice.
_AXIAL_STEP_RATIOS = np.linspace(*PAPER_STEP_RATIO_RANGE, 7)  # step length / nominal height
_RADIAL_ANGLE_FRACTIONS = np.arange(-2, 3) / 12  # angle from the normal / outer angle at the node
_ONE_HOT_ACTIONS = np.eye(len(_AXIAL_STEP_RATIOS) * len(_RADIAL_ANGLE_FRACTIONS), dtype=np.float32)

_LAYER_ENCODING_SIZE = 22
_NORMALIZED_EDGE_LENGTH = 0.1
# The offsets of the nodes whose positions a normalization makes constant. The state omits them.
_FIXED_NODE_OFFSETS: dict[str, list[int]] = {"none": [], "1pt": [0], "2pts": [0, 1]}


class PaperScheme(MeshingScheme):
    """A node observes the positions of its neighbors, and selects one of 35 displacements.

    Attributes:
        kind: The discriminator in presets and agent files.
        neighbours: The number of observed nodes on each side.
        normalisation: ``"none"`` for absolute positions, ``"1pt"`` for positions relative to the node, or ``"2pts"``
            for relative positions that are also rotated and scaled by the node's outgoing edge.
        layer_count: Whether the state includes a sinusoidal encoding of the layer number.
        frequency: The base f of that encoding.
        gain: The scale of the positions relative to the encoding.
    """

    kind: Literal["paper"]
    neighbours: Annotated[int, Field(ge=1, le=100)]
    normalisation: Literal["none", "1pt", "2pts"]
    layer_count: bool
    frequency: PositiveFloat
    gain: PositiveFloat = 1.0

    @property
    @override
    def output_size(self) -> int:
        return len(_ONE_HOT_ACTIONS)

    @override
    def compute_states(self, marching_state: MarchingState) -> np.ndarray:
        positions = self._compute_neighbor_positions(marching_state.front)
        columns = [self.gain * positions.real, self.gain * positions.imag]
        if self.layer_count:
            encoding = self._encode_layer_number(marching_state.layer_index + 1)
            columns.append(np.broadcast_to(encoding, (len(positions), _LAYER_ENCODING_SIZE)))
        return np.concatenate(columns, axis=1, dtype=np.float32)

    @override
    def select_greedy_actions(self, network_outputs: np.ndarray) -> np.ndarray:
        return _ONE_HOT_ACTIONS[network_outputs.argmax(1)]

    @override
    def apply_exploration(self, actions: np.ndarray, epsilon: float, rng: np.random.Generator) -> np.ndarray:
        random_actions = _ONE_HOT_ACTIONS[rng.integers(self.output_size, size=len(actions))]
        is_exploring = rng.random((len(actions), 1)) < epsilon
        return np.where(is_exploring, random_actions, actions)

    @override
    def compute_displacements(self, marching_state: MarchingState, actions: np.ndarray) -> np.ndarray:
        front = marching_state.front
        axial_indices, radial_indices = np.divmod(actions.argmax(1), len(_RADIAL_ANGLE_FRACTIONS))
        step_lengths = _AXIAL_STEP_RATIOS[axial_indices] * marching_state.nominal_height
        angles = _RADIAL_ANGLE_FRACTIONS[radial_indices] * (np.pi + front.turning_angles)
        return step_lengths * front.normals * np.exp(1j * angles)

    def _compute_neighbor_positions(self, front: MarchingFront) -> np.ndarray:
        """Return normalized complex positions, shape (node_count, observed_node_count)."""
        all_offsets = np.arange(-self.neighbours, self.neighbours + 1)
        offsets = np.setdiff1d(all_offsets, _FIXED_NODE_OFFSETS[self.normalisation])
        neighbor_indices = (np.arange(len(front))[:, None] + offsets) % len(front)
        positions = front.nodes[neighbor_indices]
        if self.normalisation != "none":
            positions -= front.nodes[:, None]
        if self.normalisation == "2pts":
            positions *= _NORMALIZED_EDGE_LENGTH / front.edges[:, None]
        return positions

    def _encode_layer_number(self, layer_number: int) -> np.ndarray:
        exponents = np.arange(0, _LAYER_ENCODING_SIZE, 2) / _LAYER_ENCODING_SIZE
        phases = layer_number / self.frequency**exponents
        return np.column_stack([np.sin(phases), np.cos(phases)]).ravel()
