"""Resampling of an outline that preserves its corners and clusters nodes where the curvature is high."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
import shapely

from drlinfluids.common.errors import InputError
from drlinfluids.mesher.geometry.front import MarchingFront, shift_cyclic, to_complex, to_points
from drlinfluids.mesher.geometry.outline import MAX_NODE_COUNT
from drlinfluids.mesher.geometry.quality import find_intersecting_edges

_POSITION_TOLERANCE = 1e-6  # fraction of the perimeter
_MAX_SIZE_GRADIENT = 0.25  # change of the edge length per unit of arc length
_SIZE_ITERATION_COUNT = 12
_BISECTION_ITERATION_COUNT = 60
_MIN_CONCAVITY_RATIO = 1.02


class OutlineSpline:
    """Cubic splines through the nodes of an outline, from corner to corner, parameterized by polyline arc length.

    Attributes:
        front: The outline as a polyline.
        perimeter: Length of that polyline, which is the period of the parameter.
        corner_mask: Whether each node is a corner, of shape (node_count,).
        corner_positions: Arc positions of the corners, in ascending order.
    """

    def __init__(self, outline: np.ndarray) -> None:
        """Detect the corners. The splines are fitted on first use.

        Args:
            outline: Coordinates of shape (node_count, 2).
        """
        self.front = MarchingFront(to_complex(outline))
        self.perimeter = self.front.perimeter
        self.corner_mask = _detect_corners(self.front)
        self.corner_positions = self.front.arc_positions[self.corner_mask]

    def sample_outline(self, arc_positions: np.ndarray) -> np.ndarray:
        """Sample the splines, or the polyline if the splines intersect in a thin part of the outline.

        Args:
            arc_positions: Ascending positions of the new nodes, of shape (node_count,).

        Returns:
            Coordinates of shape (node_count, 2).

        Raises:
            InputError: If the samples of the polyline also form a self-intersecting outline.
        """
        nodes = self._piecewise_polynomial(arc_positions)
        if find_intersecting_edges(nodes).any():
            nodes = self.front.interpolate_values(arc_positions, self.front.nodes)
            if find_intersecting_edges(nodes).any():
                raise InputError(f"The outline intersects itself when resampled to {len(nodes)} nodes. Raise --nodes.")
        return to_points(nodes)

    @cached_property
    def _piecewise_polynomial(self) -> Callable[[np.ndarray], np.ndarray]:
        from scipy.interpolate import CubicSpline, PPoly

        front = self.front
        node_count = len(front)
        # Two periods, so that a segment can extend past node 0.
        knots = np.concatenate([front.arc_positions, front.arc_positions + self.perimeter, [2 * self.perimeter]])
        nodes = np.concatenate([front.nodes, front.nodes, front.nodes[:1]])
        corner_indices = np.flatnonzero(self.corner_mask)
        if not len(corner_indices):
            return CubicSpline(knots[: node_count + 1], nodes[: node_count + 1], bc_type="periodic")

        # The coefficients start as straight edges, which segments that consist of a single edge keep.
        first_corner = corner_indices[0]
        coefficients = np.zeros((4, node_count), complex)
        coefficients[2] = shift_cyclic(front.edges / front.edge_lengths, first_corner)
        coefficients[3] = shift_cyclic(front.nodes, first_corner)
        for start, end in pairwise([*corner_indices, first_corner + node_count]):
            if end - start > 1:
                segment = CubicSpline(knots[start : end + 1], nodes[start : end + 1])
                coefficients[:, start - first_corner : end - first_corner] = segment.c
        return PPoly(coefficients, knots[first_corner : first_corner + node_count + 1], extrapolate="periodic")


@dataclass(frozen=True)
class SlotInterval:
    """The part of an outline that a jet occupies. Both of its ends become nodes.

    Attributes:
        start: Arc position of the start.
        width: Arc length.
    """

    start: float
    width: float


@dataclass(frozen=True)
class SpacingOptions:
    """Constraints on the distribution of nodes along an outline.

    Attributes:
        clustering: Maximum factor by which edges are shortened at corners and at high curvature.
        slots: Intervals whose ends must be nodes.
        min_slot_edge_count: Minimum number of edges in each slot.
        first_height: Height of the first layer. It limits the edge length at convex corners, where thin cells are
            skewed unless they are also short.
        coarsen_concavities: Whether to give a concavity only as many nodes as fit across its opening.
    """

    clustering: float = 4.0
    slots: Sequence[SlotInterval] = ()
    min_slot_edge_count: int = 1
    first_height: float = np.inf
    coarsen_concavities: bool = False


def resample_outline(outline: np.ndarray, node_count: int) -> np.ndarray:
    """Resample an outline with the default spacing options.

    Args:
        outline: Coordinates of shape (point_count, 2).
        node_count: Number of nodes of the result.

    Returns:
        Coordinates of shape (node_count, 2).

    Raises:
        InputError: If `node_count` is out of range, or too small to represent the outline.
    """
    if not 3 <= node_count <= MAX_NODE_COUNT:
        raise InputError(f"--nodes must be from 3 to {MAX_NODE_COUNT:,}, got {node_count}.")
    spline = OutlineSpline(outline)
    return spline.sample_outline(distribute_nodes(spline, node_count, SpacingOptions()))


def distribute_nodes(
    spline: OutlineSpline, node_count: int, options: SpacingOptions, start_position: float = 0.0
) -> np.ndarray:
    """Distribute nodes along an outline according to a graded size function.

    Args:
        spline: Outline to distribute the nodes on.
        node_count: Number of nodes.
        options: Constraints on the spacing.
        start_position: Arc position of the first node if there are neither corners nor slots.

    Returns:
        Ascending arc positions of shape (node_count,). They span one period and may exceed the perimeter.

    Raises:
        InputError: If `node_count` is less than the number of corners and slot ends.
    """
    front = spline.front
    perimeter = spline.perimeter
    fixed_positions = _find_fixed_positions(spline, options.slots, start_position)
    if node_count < len(fixed_positions):
        raise InputError(
            f"--nodes must be at least {len(fixed_positions)} to preserve the corners of the outline, got {node_count}."
        )

    # The sign makes convex corners positive for either orientation of the outline.
    corner_angles = front.turning_angles[spline.corner_mask] * np.sign(front.turning_angles.sum())
    corner_size_limits = options.first_height * np.select(
        [corner_angles > 1.75, corner_angles > 0.6], [1.5, 15], np.inf
    )
    refined_corners = spline.corner_positions[corner_size_limits < np.inf]
    sample_positions = _build_sample_positions(spline, node_count, fixed_positions, refined_corners)

    relative_sizes = _compute_relative_sizes(spline, sample_positions, corner_angles, node_count, options)
    size_limits = _compute_size_limits(spline, sample_positions, fixed_positions, corner_size_limits, options)
    cumulative_counts = _integrate_node_density(sample_positions, relative_sizes, size_limits, perimeter, node_count)
    return _invert_cumulative_counts(sample_positions, cumulative_counts, fixed_positions, perimeter, node_count)


def _detect_corners(front: MarchingFront) -> np.ndarray:
    """Return a mask of the nodes that are corners, as opposed to samples of a smooth curve."""
    degrees = np.abs(np.degrees(front.turning_angles))
    neighbor_degrees = np.maximum(shift_cyclic(degrees, 1), shift_cyclic(degrees, -1))
    has_length_jump = np.abs(np.log(front.edge_lengths / shift_cyclic(front.edge_lengths, -1))) > np.log(8)

    # The leading edge of a coarse airfoil has a large angle at one node, but also considerable angles next to it.
    nonzero_angles = front.turning_angles + 1e-30
    neighbor_ratios = np.minimum(
        shift_cyclic(front.turning_angles, 1) / nonzero_angles, shift_cyclic(front.turning_angles, -1) / nonzero_angles
    )
    is_leading_edge = (
        (degrees < 80)
        & (neighbor_ratios > 0.2)
        & (neighbor_degrees < 0.9 * degrees)
        & (front.node_spacing < 0.01 * front.perimeter)
    )

    is_sharp_corner = (degrees > 35) & ~is_leading_edge
    is_shallow_corner = (degrees > 5) & ((degrees > 5 * neighbor_degrees) | has_length_jump)
    is_corner = is_sharp_corner | is_shallow_corner
    is_between_corners = shift_cyclic(is_corner, 1) & shift_cyclic(is_corner, -1)
    return is_corner | (is_between_corners & (degrees > 1))


def _find_fixed_positions(spline: OutlineSpline, slots: Sequence[SlotInterval], start_position: float) -> np.ndarray:
    """Return the ascending positions that must be nodes: corners and slot ends or, without any, `start_position`."""
    perimeter = spline.perimeter
    corners = spline.corner_positions
    tolerance = _POSITION_TOLERANCE * perimeter
    slot_ends = np.array([[slot.start, slot.start + slot.width] for slot in slots]).reshape(-1) % perimeter
    # A slot end that nearly coincides with a corner or with another slot end would create a degenerate edge.
    if len(corners) and len(slot_ends):
        corner_distances = np.abs((slot_ends[:, None] - corners + perimeter / 2) % perimeter - perimeter / 2)
        slot_ends = slot_ends[corner_distances.min(1) > tolerance]
    slot_ends = np.sort(slot_ends)
    gaps = np.diff(slot_ends, append=slot_ends.min(initial=perimeter) + perimeter)
    slot_ends = slot_ends[gaps > tolerance]
    if len(corners) or len(slot_ends):
        return np.union1d(corners, slot_ends)
    return np.array([start_position % perimeter])


def _build_sample_positions(
    spline: OutlineSpline, node_count: int, fixed_positions: np.ndarray, refined_corners: np.ndarray
) -> np.ndarray:
    """Return the ascending positions at which the size function is evaluated."""
    perimeter = spline.perimeter
    uniform_count = min(20 * node_count, 2 * node_count + 20_000)
    uniform_positions = np.linspace(0, perimeter, uniform_count, endpoint=False)
    corner_offsets = np.outer([-1, 1], np.geomspace(1e-4, 1, 40) * perimeter / node_count).ravel()
    near_corners = np.add.outer(refined_corners, corner_offsets).ravel() % perimeter
    return np.unique(np.concatenate([uniform_positions, spline.front.arc_positions, fixed_positions, near_corners]))


def _compute_relative_sizes(
    spline: OutlineSpline,
    sample_positions: np.ndarray,
    corner_angles: np.ndarray,
    node_count: int,
    options: SpacingOptions,
) -> np.ndarray:
    """Return the target edge length at each sample, relative to that on a straight part of the outline."""
    front = spline.front
    clustering = options.clustering
    curvatures = np.where(spline.corner_mask, 0, front.turning_angles) / front.node_spacing
    curvatures = front.smooth_values(curvatures, spline.perimeter / node_count / clustering / 2)
    sample_curvatures = np.abs(front.interpolate_values(sample_positions, curvatures))
    relative_sizes = (1 + (sample_curvatures * spline.perimeter / 12) ** 2) ** -0.375

    corner_indices = np.searchsorted(sample_positions, spline.corner_positions)
    relative_sizes[corner_indices] = 1 / (1 + (clustering - 1) * 1.2 * corner_angles.clip(0) / np.pi)
    relative_sizes = np.maximum(relative_sizes, 1 / clustering)
    if options.coarsen_concavities:
        edge_indices = _find_interval_indices(front.arc_positions, sample_positions)
        relative_sizes *= _compute_concavity_ratio(front)[edge_indices]
    return relative_sizes


def _compute_size_limits(
    spline: OutlineSpline,
    sample_positions: np.ndarray,
    fixed_positions: np.ndarray,
    corner_size_limits: np.ndarray,
    options: SpacingOptions,
) -> np.ndarray:
    """Return the maximum edge length at each sample."""
    perimeter = spline.perimeter
    segment_lengths = np.diff(fixed_positions, append=fixed_positions[0] + perimeter)
    size_limits = segment_lengths[_find_interval_indices(fixed_positions, sample_positions)]
    corner_indices = np.searchsorted(sample_positions, spline.corner_positions)
    size_limits[corner_indices] = np.minimum(size_limits[corner_indices], corner_size_limits)
    tolerance = _POSITION_TOLERANCE * perimeter
    for slot in options.slots:
        is_in_slot = (sample_positions - slot.start + tolerance) % perimeter <= slot.width + 2 * tolerance
        size_limits[is_in_slot] = np.minimum(size_limits[is_in_slot], slot.width / options.min_slot_edge_count)
    return size_limits


def _integrate_node_density(
    sample_positions: np.ndarray, relative_sizes: np.ndarray, size_limits: np.ndarray, perimeter: float, node_count: int
) -> np.ndarray:
    """Return the fractional edge count up to each sample and up to the perimeter, where it is about `node_count`."""
    sample_intervals = np.diff(sample_positions, append=perimeter)
    base_size = perimeter / node_count
    for _ in range(_SIZE_ITERATION_COUNT):  # Fixed-point iteration for the base size that gives `node_count` edges.
        sizes = np.minimum(base_size * relative_sizes, size_limits)
        sizes = _limit_size_gradient(sample_positions, sizes, perimeter)
        cumulative_counts = np.cumsum(np.append(0, sample_intervals * 2 / (sizes + shift_cyclic(sizes, 1))))
        base_size = min(base_size * cumulative_counts[-1] / node_count, 10 * perimeter)
    return cumulative_counts


def _limit_size_gradient(positions: np.ndarray, sizes: np.ndarray, perimeter: float) -> np.ndarray:
    """Return the largest periodic sizes that exceed neither `sizes` nor the maximum gradient."""
    ramp = np.concatenate([positions - perimeter, positions, positions + perimeter]) * _MAX_SIZE_GRADIENT
    tiled_sizes = np.tile(sizes, 3)
    forward_limits = np.minimum.accumulate(tiled_sizes - ramp) + ramp
    backward_limits = np.minimum.accumulate((tiled_sizes + ramp)[::-1])[::-1] - ramp
    return np.minimum(forward_limits, backward_limits)[len(positions) : 2 * len(positions)]


def _invert_cumulative_counts(
    sample_positions: np.ndarray,
    cumulative_counts: np.ndarray,
    fixed_positions: np.ndarray,
    perimeter: float,
    node_count: int,
) -> np.ndarray:
    """Return node positions that divide the cumulative count uniformly between consecutive fixed positions."""
    # Two periods, because the last segment extends past position 0.
    tiled_positions = np.concatenate([sample_positions, sample_positions + perimeter, [2 * perimeter]])
    tiled_counts = np.concatenate([cumulative_counts[:-1], cumulative_counts + cumulative_counts[-1]])
    segment_bounds = np.append(fixed_positions, fixed_positions[0] + perimeter)
    counts_at_bounds = np.interp(segment_bounds, tiled_positions, tiled_counts)

    segment_edge_counts = _apportion_counts(np.diff(counts_at_bounds), node_count)
    node_indices_at_bounds = np.append(0, np.cumsum(segment_edge_counts))
    counts_at_nodes = np.interp(np.arange(node_count), node_indices_at_bounds, counts_at_bounds)
    positions = np.interp(counts_at_nodes, tiled_counts, tiled_positions)
    positions[node_indices_at_bounds[:-1]] = fixed_positions
    return positions


def _compute_concavity_ratio(front: MarchingFront) -> np.ndarray:
    """Return, for each edge, the arc length of its concavity divided by the opening width, or 1 if it is in none."""
    points = shapely.points(to_points(front.nodes))
    hull = shapely.convex_hull(shapely.multipoints(points)).exterior
    shapely.prepare(hull)
    hull_indices = np.flatnonzero(shapely.dwithin(hull, points, _POSITION_TOLERANCE * front.perimeter))
    hull_positions = front.arc_positions[hull_indices]
    arc_lengths = np.diff(hull_positions, append=hull_positions[0] + front.perimeter)
    ratios = arc_lengths / MarchingFront(front.nodes[hull_indices]).edge_lengths
    ratios = np.where(ratios > _MIN_CONCAVITY_RATIO, ratios, 1)
    return ratios[_find_interval_indices(hull_indices, np.arange(len(front)))]


def _find_interval_indices(interval_starts: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return the index of the cyclic interval that contains each value. It is -1 before the first start."""
    return np.searchsorted(interval_starts, values, side="right") - 1


def _apportion_counts(weights: np.ndarray, total: int) -> np.ndarray:
    """Return integers of at least 1 that sum to `total` and are approximately proportional to `weights`."""
    lower_scale = 0.0
    upper_scale = 2 * total / weights.sum()
    for _ in range(_BISECTION_ITERATION_COUNT):
        scale = (lower_scale + upper_scale) / 2
        if np.maximum(1, np.rint(weights * scale)).sum() <= total:
            lower_scale = scale
        else:
            upper_scale = scale
    counts = np.maximum(1, np.rint(weights * lower_scale)).astype(int)
    surpluses = np.round(counts - weights * lower_scale, 6)
    remaining_count = total - counts.sum()
    counts[np.argsort(surpluses, kind="stable")[:remaining_count]] += 1
    return counts
