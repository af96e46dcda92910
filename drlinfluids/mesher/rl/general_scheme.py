"""The states and actions of the general agent, which meshes outlines that it was not trained on.

Distances in this module's constants are multiples of the nominal height of the current layer.
"""

from itertools import pairwise
from typing import Literal, override

import numpy as np

from drlinfluids.config.loader import PositiveFloat
from drlinfluids.mesher.geometry.front import MarchingFront, shift_cyclic
from drlinfluids.mesher.layers.marching import MarchingState
from drlinfluids.mesher.rl.schemes import MeshingScheme

# An action has four branches. Each selects a level, which is a fractional index into one of these tables.
_LOG_STEP_RATIOS = np.log([0.75, 1.0, 1.3, 1.7, 2.25])  # step length / nominal height
_LOG_NORMAL_SMOOTHING_RADII = np.log([0.3, 1, 2.5, 6, 14, 35])  # the distance over which normals are averaged
_FRONT_SMOOTHING_WEIGHTS = np.array([0, 0.33, 0.67, 1.0])  # the weight of the correction toward a smoothed front
_REDISTRIBUTION_WEIGHTS = np.array([0, 0.4, 1.0, 2.0])  # the weight of the tangential shift toward uniform spacing
_BRANCH_TABLES = (_LOG_STEP_RATIOS, _LOG_NORMAL_SMOOTHING_RADII, _FRONT_SMOOTHING_WEIGHTS, _REDISTRIBUTION_WEIGHTS)
_BRANCH_SMOOTHING_RADII = (1.0, 1.5, 1.0, 0.5)  # each branch's values are averaged along the front
_MIN_LEVELS_IN_CONCAVITY = (0, 3, 3, 1.5)

# Network output 0 is the state value. The advantages of the branches follow it.
_BRANCH_BOUNDARIES = np.cumsum([1, *map(len, _BRANCH_TABLES)])
_BRANCH_SLICES = [slice(start, stop) for start, stop in pairwise(_BRANCH_BOUNDARIES)]
_OUTPUT_SIZE = int(_BRANCH_BOUNDARIES[-1])

_ANGLE_OFFSETS = (1, 2, 3)  # the neighboring nodes whose turning angles are observed
_EDGE_OFFSETS = (0, 1, 2, 4)  # the neighboring edges whose lengths are observed
_OBSERVATION_DISTANCES = np.array([0.7, 2, 5, 12, 30, 80])
_MAX_OBSERVED_PERIMETER_FRACTION = 0.45
# Indices into the result of `_compute_side_features`.
_ASYMMETRY_FEATURE_INDICES = [8, 10, 28]
_ABSOLUTE_DIFFERENCE_FEATURE_INDICES = [3, 4, 6, 8, 9, 10, 11]
_STATE_CLIP = 3

_EXPLORATION_STD_PER_LEVEL = 0.35  # multiplied by the number of levels of a branch
_CONCAVITY_DISTANCE = 5
_CONCAVITY_THRESHOLD_RADIANS = 0.15
_MIN_NORMAL_DISPLACEMENT = 0.5
_MAX_TANGENTIAL_SHIFT = 0.5
_CONVEX_CONE_FRACTION = 0.8
_FRONT_SMOOTHING_DISTANCES = np.array([0.4, 0.8, 1.3])
_REDISTRIBUTION_ITERATION_COUNT = 6
_REDISTRIBUTION_RATE = 0.17


class GeneralScheme(MeshingScheme):
    """States that are invariant to scale, translation, rotation and reflection, and actions that vary smoothly.

    The displacements are smooth along the front at any node density. The network outputs a state value and, for each
    of four branches, the advantage of each level. An action may lie between two levels. The greedy level is a softmax
    average, so the mesh depends continuously on the outline.

    Attributes:
        kind: The discriminator in presets and agent files.
        temperature: The temperature of the softmax over the advantages.
    """

    kind: Literal["general"]
    temperature: PositiveFloat

    @property
    @override
    def output_size(self) -> int:
        return _OUTPUT_SIZE

    @override
    def compute_states(self, marching_state: MarchingState) -> np.ndarray:
        front = marching_state.front
        height = marching_state.nominal_height
        forward_features = _compute_side_features(front, height, direction=1)
        backward_features = _compute_side_features(front, height, direction=-1)

        # Reflection swaps the two sides. It preserves their mean, and negates both their difference and the asymmetry,
        # so the product of those two is invariant as well.
        means = np.add(forward_features, backward_features) / 2
        differences = np.subtract(forward_features, backward_features) / 2
        asymmetry = np.tanh(3 * differences[_ASYMMETRY_FEATURE_INDICES].sum(0))

        node_features = [
            front.turning_angles,
            np.tanh(5 * front.turning_angles * height / front.node_spacing),
            np.log(height / front.node_spacing) / 2,
            2 * np.log(marching_state.step_ratios),
            asymmetry**2,
        ]
        layer_features = _compute_layer_features(marching_state)
        features = np.concatenate(
            [
                node_features,
                means,
                differences * asymmetry,
                np.abs(differences[_ABSOLUTE_DIFFERENCE_FEATURE_INDICES]),
                np.broadcast_to(layer_features[:, None], (len(layer_features), len(front))),
            ],
            dtype=np.float32,
        )
        return np.ascontiguousarray(features.clip(-_STATE_CLIP, _STATE_CLIP).T)

    @override
    def select_greedy_actions(self, network_outputs: np.ndarray) -> np.ndarray:
        branch_levels = []
        for branch_slice in _BRANCH_SLICES:
            advantages = network_outputs[:, branch_slice].T.copy()
            weights = np.exp((advantages - advantages.max(0)) / self.temperature)
            branch_levels.append(np.arange(len(weights), dtype=np.float32) @ weights / weights.sum(0))
        return _encode_actions(branch_levels)

    @override
    def apply_exploration(self, actions: np.ndarray, epsilon: float, rng: np.random.Generator) -> np.ndarray:
        # Contiguous segments of the front share their noise, because where nodes are dense the action of a single node
        # has almost no effect.
        node_count = len(actions)
        branch_levels = []
        for levels, table in zip(_decode_actions(actions), _BRANCH_TABLES, strict=True):
            segment_length = round(np.exp(rng.uniform(np.log(2), np.log(2 * node_count))))
            segment_indices = (np.arange(node_count) + rng.integers(node_count)) % node_count // segment_length
            segment_noise = rng.normal(0, _EXPLORATION_STD_PER_LEVEL * len(table), node_count)
            is_exploring = rng.random(node_count) < epsilon
            segment_noise[~is_exploring] = 0
            branch_levels.append(np.clip(levels + segment_noise[segment_indices], 0, len(table) - 1))
        return _encode_actions(branch_levels)

    @override
    def compute_displacements(self, marching_state: MarchingState, actions: np.ndarray) -> np.ndarray:
        front = marching_state.front
        height = marching_state.nominal_height
        is_raw = marching_state.layer_spec.raw
        log_step_ratios, log_radii, smoothing_weights, redistribution_weights = _compute_branch_values(
            front, height, actions
        )

        if not is_raw:
            # The lowest level then gives the nominal height, so that the layers have the requested growth ratio.
            log_step_ratios = log_step_ratios - _LOG_STEP_RATIOS[0]
        step_ratios = marching_state.clip_step_ratios(np.exp(log_step_ratios))
        normals = front.compute_smoothed_normals(height * np.exp(log_radii))
        displacements = _clip_to_convex_cone(front, step_ratios * height * normals)
        if marching_state.requires_exact_height:
            return displacements

        next_front = MarchingFront(front.nodes + displacements)
        curvature_weight = 1.2 if is_raw else 0.5
        smoothing_correction = _compute_smoothing_correction(next_front, height)
        curvature_correction = _compute_curvature_correction(next_front, height)
        displacements += smoothing_weights * (smoothing_correction + curvature_weight * curvature_correction)
        normal_components = (displacements / normals).real
        displacements += normals * np.maximum(0, _MIN_NORMAL_DISPLACEMENT * height - normal_components)
        displacements = marching_state.clip_displacements(_clip_to_convex_cone(front, displacements))

        next_front = MarchingFront(front.nodes + displacements)
        max_shifts = _MAX_TANGENTIAL_SHIFT * height * np.cos(front.turning_angles / 2) ** 2
        shifts = _compute_tangential_shift(next_front, redistribution_weights, max_shifts)
        next_nodes = next_front.nodes + shifts * np.exp(1j * next_front.tangent_angles)
        return _clip_to_convex_cone(front, next_nodes - front.nodes)


def _compute_side_features(front: MarchingFront, height: float, direction: Literal[1, -1]) -> list[np.ndarray]:
    """Describe the front after each node (`direction` 1) or before it (-1), in 31 arrays of shape (node_count,).

    Features 0-2 are turning angles, and 3-6 are log edge lengths relative to the node's spacing. Four groups follow,
    with one feature per observation distance: the normal (7-12) and tangential (13-18) components of the chord, the
    log node density (19-24), and the change of the tangent angle (25-30).
    """
    features = [shift_cyclic(front.turning_angles, direction * offset) for offset in _ANGLE_OFFSETS]

    mean_spacing = front.node_spacing.mean()
    log_edge_lengths = np.log(front.edge_lengths / mean_spacing)
    log_spacing = np.log(front.node_spacing / mean_spacing)
    for offset in _EDGE_OFFSETS:
        edge_offset = offset if direction == 1 else -offset - 1  # edge i starts at node i
        features.append(shift_cyclic(log_edge_lengths, edge_offset) - log_spacing)

    distances = np.minimum(_OBSERVATION_DISTANCES * height, _MAX_OBSERVED_PERIMETER_FRACTION * front.perimeter)[:, None]
    arc_positions = front.arc_positions + direction * distances
    chords = (front.interpolate_values(arc_positions, front.nodes) - front.nodes) / (distances * front.normals)
    features.extend(2 * chords.real)
    features.extend(2 * direction * chords.imag - 1)

    node_indices = np.arange(len(front))
    index_distances = direction * (front.interpolate_values(arc_positions, node_indices, len(front)) - node_indices)
    features.extend(np.log(index_distances * front.node_spacing / distances))

    tangent_angles = front.interpolate_values(arc_positions, front.tangent_angles, 2 * np.pi)
    features.extend(direction * (tangent_angles - front.tangent_angles))
    return features


def _compute_layer_features(marching_state: MarchingState) -> np.ndarray:
    """Return the features that all nodes share, shifted and scaled to the order of 1."""
    layer_spec = marching_state.layer_spec
    height = marching_state.nominal_height
    remaining_height_ratio = layer_spec.nominal_heights[marching_state.layer_index :].sum() / height
    return np.array(
        [
            np.log(remaining_height_ratio) / 2,
            np.log(height / marching_state.front.perimeter) / 3 + 1.5,
            5 * (layer_spec.growth - 1.2),
            layer_spec.raw,
            marching_state.requires_exact_height,
        ]
    )


def _encode_actions(branch_levels: list[np.ndarray]) -> np.ndarray:
    """Convert the levels of each branch, shape (node_count,), to actions, shape (node_count, output_size)."""
    actions = np.ones((_OUTPUT_SIZE, len(branch_levels[0])), np.float32)
    for levels, branch_slice, table in zip(branch_levels, _BRANCH_SLICES, _BRANCH_TABLES, strict=True):
        interpolation_weights = np.maximum(0, 1 - np.abs(levels - np.arange(len(table))[:, None]))
        # The mean is subtracted, as in a dueling network, so that output 0 alone represents the state value.
        actions[branch_slice] = interpolation_weights - 1 / len(table)
    return actions.T


def _decode_actions(actions: np.ndarray) -> list[np.ndarray]:
    """Invert `_encode_actions`."""
    return [
        actions[:, branch_slice] @ np.arange(len(table)) + (len(table) - 1) / 2
        for branch_slice, table in zip(_BRANCH_SLICES, _BRANCH_TABLES, strict=True)
    ]


def _compute_branch_values(front: MarchingFront, height: float, actions: np.ndarray) -> list[np.ndarray]:
    """Look up the levels of `actions` in each branch's table, and smooth the values along the front."""
    # Folded cells are too rare in training to be learned reliably, so low levels are excluded in a closing concavity.
    min_levels = np.outer(_MIN_LEVELS_IN_CONCAVITY, _compute_concavity(front, height))
    branch_levels = np.maximum(_decode_actions(actions), min_levels)
    branch_values = []
    for levels, table, radius in zip(branch_levels, _BRANCH_TABLES, _BRANCH_SMOOTHING_RADII, strict=True):
        values = np.interp(levels, np.arange(len(table)), table)
        branch_values.append(front.smooth_values(values, radius * height))
    return branch_values


def _compute_concavity(front: MarchingFront, height: float) -> np.ndarray:
    """Return a measure from 0, where the front is flat or convex, to 1, where a concavity is about to close."""
    distance = _CONCAVITY_DISTANCE * height
    forward_angles = front.interpolate_values(front.arc_positions + distance, front.tangent_angles, 2 * np.pi)
    backward_angles = front.interpolate_values(front.arc_positions - distance, front.tangent_angles, 2 * np.pi)
    return np.clip(backward_angles - forward_angles - _CONCAVITY_THRESHOLD_RADIANS, 0, 1)


def _clip_to_convex_cone(front: MarchingFront, displacements: np.ndarray) -> np.ndarray:
    """Rotate displacements toward the normal where necessary, so that both cell corners at each node are convex."""
    max_angles = _CONVEX_CONE_FRACTION * (np.pi - np.abs(front.turning_angles)) / 2
    angles = np.angle(displacements / front.normals).clip(-max_angles, max_angles)
    return np.abs(displacements) * front.normals * np.exp(1j * angles)


def _compute_smoothing_correction(front: MarchingFront, height: float) -> np.ndarray:
    """Return the displacement to the midpoint of the points before and after each node, averaged over distances."""
    corrections = []
    for distance in np.minimum(_FRONT_SMOOTHING_DISTANCES * height, front.perimeter / 8):
        forward_points = front.interpolate_values(front.arc_positions + distance, front.nodes)
        backward_points = front.interpolate_values(front.arc_positions - distance, front.nodes)
        corrections.append((forward_points + backward_points) / 2 - front.nodes)
    return np.mean(corrections, axis=0)


def _compute_curvature_correction(front: MarchingFront, height: float) -> np.ndarray:
    """Return a smoothing displacement for nodes whose edges are longer than `height`.

    It points outward where the front is flatter than a circle of the same perimeter, and inward elsewhere.
    """
    spacing = front.node_spacing
    curvature = front.smooth_values(front.turning_angles / spacing, 0.7 * spacing)
    excess_angles = (curvature - 2 * np.pi / front.perimeter) * spacing
    long_edge_weights = np.clip(1 - height / spacing, 0, 1)
    return -height * np.tanh(6 * excess_angles) * long_edge_weights * front.normals


def _compute_tangential_shift(front: MarchingFront, weights: np.ndarray, max_shifts: np.ndarray) -> np.ndarray:
    """Return each node's signed shift along the front toward uniform spacing.

    The nodes keep their order, and `max_shifts` limits the tilt of their displacements.
    """
    shifts = np.zeros(len(front))
    edge_lengths = front.edge_lengths
    for _ in range(_REDISTRIBUTION_ITERATION_COUNT):
        shifts += weights * _REDISTRIBUTION_RATE * (edge_lengths - shift_cyclic(edge_lengths, -1))
        shifts = shifts.clip(-max_shifts, max_shifts)
        edge_lengths = front.edge_lengths + shift_cyclic(shifts, 1) - shifts
    return shifts
