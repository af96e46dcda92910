"""Quality metrics of Lim et al. (2024) and validity tests for the cells between two fronts."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import shapely

from drlinfluids.mesher.geometry.front import cross_product, shift_cyclic, to_points

_LENGTH_RATIO_EDGE_COUNT = 5  # edges on each side of a node that enter its length ratio, including its own edge
_MIN_DENOMINATOR = 1e-300


@dataclass(frozen=True)
class MeshQuality:
    """Quality metrics of each node, computed from the two cells that its step creates. The best value is 1.

    Each array has the shape (node_count,) for one layer, or (node_count, layer_count).

    Attributes:
        skewness: 1 minus the largest deviation of a cell's angles from 90°, relative to 90°, averaged over both cells.
        jacobian: Ratio of the smaller to the larger corner Jacobian at the node, or 0 if either is not positive.
        length_ratio: Worst length ratio between one of the node's edges and the mean of the neighboring edges.
    """

    skewness: np.ndarray
    jacobian: np.ndarray
    length_ratio: np.ndarray

    @classmethod
    def from_fronts(cls, inner_nodes: np.ndarray, outer_nodes: np.ndarray) -> Self:
        """Evaluate equations 12 to 19 of the paper.

        Args:
            inner_nodes: Complex counterclockwise nodes before the step, of shape (node_count, ...).
            outer_nodes: Nodes after the step, of the same shape.
        """
        outer_edges = shift_cyclic(outer_nodes, 1) - outer_nodes
        return cls(
            skewness=_compute_skewness(inner_nodes, outer_nodes),
            jacobian=_compute_jacobian_ratio(outer_nodes - inner_nodes, outer_edges),
            length_ratio=_compute_length_ratio(outer_edges),
        )

    def to_dict(self) -> dict[str, np.ndarray]:
        """Return the metrics under their names in JSON results and VTK files."""
        return {"skewness": self.skewness, "jacobian": self.jacobian, "length_ratio": self.length_ratio}

    @property
    def reward(self) -> np.ndarray:
        """The reward of equation 20 of the paper, from 0 to 10."""
        return 10 * np.maximum(0.5 * self.skewness + 0.2 * self.length_ratio + 0.3 * self.jacobian, 0) ** 2


def compute_min_corner_sine(rings: np.ndarray) -> float:
    """Return the smallest sine of any corner angle of the cells between rings. It is negative if a cell is folded.

    Args:
        rings: Complex counterclockwise nodes of shape (layer_count + 1, node_count), innermost ring first.
    """
    corner_angles = np.angle(_compute_corner_products(rings[:-1].T, rings[1:].T))
    return float(np.sin(corner_angles).min())


def find_intersecting_edges(nodes: np.ndarray) -> np.ndarray:
    """Return a Boolean mask of the edges of a closed polyline that intersect a non-adjacent edge.

    Args:
        nodes: Complex array of shape (node_count,).
    """
    points = to_points(nodes)
    edge_mask = np.zeros(len(nodes), bool)
    if not shapely.is_simple(shapely.linearrings(points)):
        edges = shapely.linestrings(np.stack([points, shift_cyclic(points, 1)], axis=1))
        first_indices, second_indices = shapely.STRtree(edges).query(edges, "intersects")
        is_non_adjacent = (first_indices - second_indices + 1) % len(nodes) > 2
        edge_mask[first_indices[is_non_adjacent]] = True
    return edge_mask


def find_invalid_cells(inner_nodes: np.ndarray, outer_nodes: np.ndarray, min_corner_sine: float = 1e-3) -> np.ndarray:
    """Return a Boolean mask of the folded cells of a layer or, if there are none, of the overlapping cells.

    Convex cells cannot overlap if the outer front is simple, so only that front is tested for intersections.

    Args:
        inner_nodes: Complex counterclockwise nodes before the step, of shape (node_count,).
        outer_nodes: Nodes after the step, of the same shape.
        min_corner_sine: A cell counts as folded unless the sines of all its corner angles exceed this value.
    """
    corners = _compute_corner_products(inner_nodes, outer_nodes)
    is_folded = ~(corners.imag > min_corner_sine * np.abs(corners)).all(0)
    if is_folded.any():
        return is_folded
    return find_intersecting_edges(outer_nodes)


def _compute_corner_products(inner_nodes: np.ndarray, outer_nodes: np.ndarray) -> np.ndarray:
    """Return shape (4, cell_count, ...): the argument is a corner's angle, and the imaginary part its Jacobian."""
    steps = outer_nodes - inner_nodes
    outer_edges = shift_cyclic(outer_nodes, 1) - outer_nodes
    reversed_inner_edges = inner_nodes - shift_cyclic(inner_nodes, 1)
    sides = np.array([steps, outer_edges, -shift_cyclic(steps, 1), reversed_inner_edges])
    return -np.conj(sides) * shift_cyclic(sides, -1)


def _compute_skewness(inner_nodes: np.ndarray, outer_nodes: np.ndarray) -> np.ndarray:
    corner_angles = np.angle(_compute_corner_products(inner_nodes, outer_nodes)) % (2 * np.pi)
    cell_skewness = 1 - np.abs(corner_angles - np.pi / 2).max(0) / (np.pi / 2)
    return (cell_skewness + shift_cyclic(cell_skewness, -1)) / 2


def _compute_jacobian_ratio(steps: np.ndarray, outer_edges: np.ndarray) -> np.ndarray:
    jacobians = cross_product(steps, np.array([shift_cyclic(outer_edges, -1), outer_edges]))
    min_jacobians = jacobians.min(0)
    return np.where(min_jacobians > 0, min_jacobians / np.maximum(jacobians.max(0), _MIN_DENOMINATOR), 0)


def _compute_length_ratio(outer_edges: np.ndarray) -> np.ndarray:
    lengths = np.maximum(np.abs(outer_edges), _MIN_DENOMINATOR)
    adjacent_lengths = np.array([shift_cyclic(lengths, -1), lengths])
    offsets = range(1, _LENGTH_RATIO_EDGE_COUNT)
    neighbor_sum = sum(shift_cyclic(lengths, offset) + shift_cyclic(lengths, -offset - 1) for offset in offsets)
    neighbor_mean = neighbor_sum / (2 * len(offsets))
    return np.minimum(adjacent_lengths.min(0) / neighbor_mean, neighbor_mean / adjacent_lengths.max(0))
