"""Vectorized geometry of a closed polyline. A node is a complex number x + iy; a point is an array (x, y)."""

from functools import cached_property

import numpy as np

_SMOOTHING_PASS_COUNT = 2  # two moving averages give a triangular kernel


def cross_product(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return the z component of the cross product of plane vectors.

    Args:
        a: First vectors, as complex numbers.
        b: Second vectors, broadcastable with `a`.
    """
    return np.imag(np.conj(a) * b)


def shift_cyclic(values: np.ndarray, offset: int) -> np.ndarray:
    """Return the array whose entry i is ``values[(i + offset) % len(values)]``.

    Args:
        values: Array to shift along its first axis.
        offset: Index offset, of either sign.
    """
    offset %= len(values)
    return np.concatenate((values[offset:], values[:offset]))


def to_complex(points: np.ndarray) -> np.ndarray:
    """Convert points to complex nodes.

    Args:
        points: Coordinates of shape (..., 2). A third coordinate is ignored.
    """
    return points[..., 0] + 1j * points[..., 1]


def to_points(nodes: np.ndarray) -> np.ndarray:
    """Convert complex nodes to points of shape (..., 2).

    Args:
        nodes: Complex array of any shape.
    """
    return np.stack([nodes.real, nodes.imag], axis=-1)


def compute_signed_area(nodes: np.ndarray) -> float:
    """Return the area of a polygon, which is positive if its nodes are in counterclockwise order.

    Args:
        nodes: Complex array of shape (node_count,).
    """
    nodes = nodes - nodes.mean()
    return float(cross_product(nodes, shift_cyclic(nodes, 1)).sum() / 2)


class MarchingFront:
    """A closed polyline. All of its arrays have the shape (node_count,).

    Attributes:
        nodes: Complex node positions.
        edges: Complex edge vectors. Edge i runs from node i to node i + 1.
        edge_lengths: Length of each edge.
        perimeter: Sum of the edge lengths.
        arc_positions: Arc length from node 0 to each node.
    """

    def __init__(self, nodes: np.ndarray) -> None:
        """Compute the edges and arc lengths.

        Args:
            nodes: Complex array of shape (node_count,). The normals point outward if its order is counterclockwise.
        """
        self.nodes = nodes
        self.edges = shift_cyclic(nodes, 1) - nodes
        self.edge_lengths = np.abs(self.edges)
        cumulative_lengths = np.cumsum(self.edge_lengths)
        self.perimeter = float(cumulative_lengths[-1])
        self.arc_positions = cumulative_lengths - self.edge_lengths

    @classmethod
    def from_unit_circle(cls, node_count: int) -> MarchingFront:
        """Create a front with uniform spacing, for smoothing by node index instead of arc length.

        Args:
            node_count: Number of nodes.
        """
        return cls(np.exp(2j * np.pi * np.arange(node_count) / node_count))

    def __len__(self) -> int:
        return len(self.nodes)

    @cached_property
    def turning_angles(self) -> np.ndarray:
        """The change of direction at each node, in radians. It is positive at a convex node."""
        return np.angle(self.edges * np.conj(shift_cyclic(self.edges, -1)))

    @cached_property
    def node_spacing(self) -> np.ndarray:
        """The mean length of the two edges of each node."""
        return (self.edge_lengths + shift_cyclic(self.edge_lengths, -1)) / 2

    @cached_property
    def tangent_angles(self) -> np.ndarray:
        """The mean direction of the two edges of each node, in radians. It increases by 2π around the front."""
        return np.angle(self.edges[-1]) + np.cumsum(self.turning_angles) - self.turning_angles / 2

    @cached_property
    def normals(self) -> np.ndarray:
        """Complex unit vectors that bisect the exterior angle at each node."""
        return -1j * np.exp(1j * self.tangent_angles)

    def interpolate_values(
        self, arc_positions: np.ndarray, values: np.ndarray, period_increment: float = 0.0
    ) -> np.ndarray:
        """Interpolate node values linearly and periodically.

        Args:
            arc_positions: Arc lengths at which to evaluate, of any shape. They may lie outside [0, `perimeter`].
            values: Real or complex values of shape (node_count,).
            period_increment: Increase of the values per period, such as 2π for `tangent_angles`.

        Returns:
            An array with the shape of `arc_positions`.
        """
        period_indices = np.floor(arc_positions / self.perimeter)
        wrapped_positions = arc_positions - period_indices * self.perimeter
        knots = np.append(self.arc_positions, self.perimeter)
        knot_values = np.append(values, values[0] + period_increment)
        return np.interp(wrapped_positions, knots, knot_values) + period_indices * period_increment

    def smooth_values(self, values: np.ndarray, smoothing_radius: np.ndarray | float) -> np.ndarray:
        """Apply a moving average over arc length twice, at a cost that is independent of the radius.

        A node's value extends over half of each of its edges, so a radius within that interval has no effect.

        Args:
            values: Values of shape (node_count,).
            smoothing_radius: Half-width of the window, for all nodes or for each. It is limited to half the perimeter.
        """
        radius = np.minimum(smoothing_radius, self.perimeter / 2)
        knots = np.append(0, np.cumsum(self.node_spacing))
        window_offsets = np.multiply.outer([-1, 1], radius * np.ones(len(self)))
        window_bounds = self.arc_positions + self.edge_lengths[-1] / 2 + window_offsets
        period_indices = np.floor(window_bounds / self.perimeter)
        window_bounds -= period_indices * self.perimeter
        for _ in range(_SMOOTHING_PASS_COUNT):
            integral = np.append(0, np.cumsum(values * self.node_spacing))
            lower_integral, upper_integral = np.interp(window_bounds, knots, integral) + period_indices * integral[-1]
            values = (upper_integral - lower_integral) / (2 * radius)
        return values

    def compute_smoothed_normals(self, smoothing_radius: np.ndarray | float) -> np.ndarray:
        """Return complex unit normals of shape (node_count,), smoothed along the front.

        Angles are averaged instead of vectors, because vectors would cancel around a sharp edge.

        Args:
            smoothing_radius: Half-width of the window, as for `smooth_values`.
        """
        radius = np.minimum(smoothing_radius, self.perimeter / 2)
        # The tangent angle increases by 2π per period. Subtracting a ramp makes it periodic, and the average of the
        # ramp is added back after smoothing.
        ramp = 2 * np.pi * (np.cumsum(self.node_spacing) - self.node_spacing / 2) / self.perimeter
        ramp_at_nodes = 2 * np.pi * (self.arc_positions + self.edge_lengths[-1] / 2) / self.perimeter
        neighbor_weights = 1 - np.minimum(1, self.node_spacing / (2 * radius))
        periodic_angles = self.smooth_values(self.tangent_angles - ramp, radius)
        return -1j * np.exp(1j * (periodic_angles + ramp + neighbor_weights * (ramp_at_nodes - ramp)))
