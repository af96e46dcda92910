"""Repair of a layer that has invalid cells, by moving as few nodes as possible."""

from collections.abc import Callable
from itertools import product

import numpy as np

from drlinfluids.mesher.geometry.front import MarchingFront, shift_cyclic
from drlinfluids.mesher.geometry.quality import find_invalid_cells

# Maps the front, the displacements, the node weights and the window radius to new displacements.
type _RepairOperator = Callable[[MarchingFront, np.ndarray, np.ndarray, float], np.ndarray]

_WINDOW_RADIUS_COUNT = 14
_QUALITY_MARGINS = (0.75, 0.4, 0.15)  # strictest first, because a barely valid layer makes the next one invalid
_REPAIR_PASS_COUNT = 2  # overlapping cells are detected only when no cell is folded
_MAX_HALVING_COUNT = 8


class LayerRepairError(Exception):
    """No displacements were found that make all cells of a layer valid."""

    def __init__(self, invalid_cells: np.ndarray) -> None:
        """Store the cells that remain invalid.

        Args:
            invalid_cells: Boolean mask of shape (node_count,).
        """
        self.invalid_cells = invalid_cells


def repair_displacements(
    front: MarchingFront, displacements: np.ndarray, preserve_lengths: bool, dead_end_cells: np.ndarray | None = None
) -> np.ndarray:
    """Make all cells valid by smoothing or bridging the displacements in windows of increasing radius.

    Args:
        front: Inner front of the layer.
        displacements: Proposed complex displacements, of shape (node_count,).
        preserve_lengths: Whether only the directions of the displacements may change.
        dead_end_cells: Boolean mask of the cells that may be valid in this layer but could not be repaired in a later
            one. They get the widest valid bridge.

    Returns:
        Displacements that equal the proposed ones outside the repaired windows.

    Raises:
        LayerRepairError: If invalid cells remain.
    """
    invalid_cells = find_invalid_cells(front.nodes, front.nodes + displacements)
    if dead_end_cells is not None and not preserve_lengths:
        target_cells = dead_end_cells | invalid_cells
        displacements = _repair_cells(
            front, displacements, target_cells, (_bridge_concavity,), preserve_lengths, widest_first=True
        )
        invalid_cells = find_invalid_cells(front.nodes, front.nodes + displacements)
    for _ in range(_REPAIR_PASS_COUNT):
        if invalid_cells.any():
            operators = (_smooth_displacements, _bridge_concavity)
            displacements = _repair_cells(front, displacements, invalid_cells, operators, preserve_lengths)
            invalid_cells = find_invalid_cells(front.nodes, front.nodes + displacements)
    if invalid_cells.any():
        raise LayerRepairError(invalid_cells)
    return displacements


def shorten_displacements(front: MarchingFront, displacements: np.ndarray, preserve_lengths: bool) -> np.ndarray:
    """Shorten the displacements near invalid cells and rotate them toward the normals, until all cells are valid.

    This is the fallback for `repair_displacements`: sufficiently short steps along the normals are always valid.

    Args:
        front: Inner front of the layer.
        displacements: Proposed complex displacements, of shape (node_count,).
        preserve_lengths: Whether only the directions of the displacements may change.

    Raises:
        LayerRepairError: If invalid cells remain after the maximum number of halvings.
    """
    lengths = np.abs(displacements)
    directions = displacements / lengths
    window_radius = float(np.median(lengths)) / 2
    halving_counts = np.zeros(len(front))
    while True:
        invalid_cells = find_invalid_cells(front.nodes, front.nodes + displacements)
        if not invalid_cells.any():
            return displacements
        if halving_counts.max() >= _MAX_HALVING_COUNT:
            raise LayerRepairError(invalid_cells)
        halving_counts += 0.5 * _compute_window_weights(front, invalid_cells, window_radius)
        rotation_fractions = np.minimum(halving_counts / 2, 1)
        rotated_directions = directions * np.exp(1j * rotation_fractions * np.angle(front.normals / directions))
        length_factors = 1 if preserve_lengths else 0.5**halving_counts
        displacements = np.where(halving_counts > 0, rotated_directions * lengths * length_factors, displacements)


def _repair_cells(
    front: MarchingFront,
    displacements: np.ndarray,
    target_cells: np.ndarray,
    operators: tuple[_RepairOperator, ...],
    preserve_lengths: bool,
    widest_first: bool = False,
) -> np.ndarray:
    """Try each margin, window radius and operator, and accept each run of changed nodes that meets the margin."""
    step_length = float(np.median(np.abs(displacements)))
    window_radii = np.geomspace(step_length / 2, max(front.perimeter / 4, 4 * step_length), _WINDOW_RADIUS_COUNT)
    if widest_first:
        window_radii = window_radii[::-1]
    for margin, window_radius, apply_operator in product(_QUALITY_MARGINS, window_radii, operators):
        weights = _compute_window_weights(front, target_cells, window_radius)
        candidate = apply_operator(front, displacements, weights, window_radius)
        if preserve_lengths:
            rescaled_candidate = candidate * np.abs(displacements / candidate)
            candidate = np.where(candidate == displacements, displacements, rescaled_candidate)
        run_labels = _label_cyclic_runs(candidate != displacements)
        rejected_labels = run_labels[_find_low_quality_nodes(front, candidate, margin)]
        is_accepted = (run_labels > 0) & ~np.isin(run_labels, rejected_labels)
        displacements = np.where(is_accepted, candidate, displacements)
        target_cells = target_cells & ~is_accepted
        if not target_cells.any():
            break
    return displacements


def _find_low_quality_nodes(front: MarchingFront, displacements: np.ndarray, margin: float) -> np.ndarray:
    """Return a mask of the nodes that are sharply concave, or belong to a nearly folded or strongly tapered cell."""
    outer_front = MarchingFront(front.nodes + displacements)
    is_nearly_folded = find_invalid_cells(front.nodes, outer_front.nodes, max(margin**4 / 2, 0.002))
    is_tapered = outer_front.edge_lengths < margin / 2 * front.edge_lengths
    low_quality_cells = is_nearly_folded | is_tapered
    is_sharply_concave = -outer_front.turning_angles > np.pi * (1 - margin)
    return low_quality_cells | shift_cyclic(low_quality_cells, -1) | is_sharply_concave


def _smooth_displacements(
    front: MarchingFront, displacements: np.ndarray, weights: np.ndarray, window_radius: float
) -> np.ndarray:
    """Blend the displacements with steps of smoothed length along smoothed normals."""
    smoothed_lengths = front.smooth_values(np.abs(displacements), window_radius)
    smoothed_displacements = smoothed_lengths * front.compute_smoothed_normals(window_radius)
    return displacements + weights * (smoothed_displacements - displacements)


def _bridge_concavity(
    front: MarchingFront, displacements: np.ndarray, weights: np.ndarray, window_radius: float
) -> np.ndarray:
    """Move the nodes of weight 1 onto a straight line across the concavity, on which later layers do not fold."""
    is_outside = weights < 1
    if is_outside.sum() < 3:
        return displacements
    # This parameter spaces the nodes more uniformly than arc length does.
    parameters = np.cumsum(front.node_spacing + 2 * front.smooth_values(front.node_spacing, 2 * window_radius))
    outer_nodes = front.nodes + displacements
    bridge_nodes = np.interp(parameters, parameters[is_outside], outer_nodes[is_outside], period=parameters[-1])
    return np.where(is_outside, displacements, bridge_nodes - front.nodes)


def _compute_window_weights(front: MarchingFront, cell_mask: np.ndarray, window_radius: float) -> np.ndarray:
    """Return node weights: 1 within `window_radius` of the masked cells, decreasing smoothly to 0 at 3 radii."""
    node_positions = front.arc_positions
    masked_positions = node_positions[cell_mask | shift_cyclic(cell_mask, -1)]
    masked_positions = np.concatenate(
        [masked_positions[-1:] - front.perimeter, masked_positions, masked_positions[:1] + front.perimeter]
    )
    next_indices = np.searchsorted(masked_positions, node_positions).clip(1)
    distances = np.minimum(
        masked_positions[next_indices] - node_positions, node_positions - masked_positions[next_indices - 1]
    )
    ramp = np.clip(1.5 - distances / (2 * window_radius), 0, 1)
    return ramp * ramp * (3 - 2 * ramp)


def _label_cyclic_runs(mask: np.ndarray) -> np.ndarray:
    """Return a positive label for each cyclic run of true entries, and 0 for false entries."""
    labels = np.cumsum(mask & ~shift_cyclic(mask, -1))
    # Entries before the first start of a run belong to the last run, which wraps around.
    labels = np.where(labels == 0, max(labels[-1], 1), labels)
    return np.where(mask, labels, 0)
