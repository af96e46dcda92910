"""Interpolation of cell values of a 2-D mesh to an image, and computation of the vorticity."""

from typing import Any

import numpy as np

from drlinfluids.openfoam.polymesh import PolyMesh

_MIN_WEIGHT_SUM = 1e-300  # Avoids a division by zero at points outside the drawn plane.


class FieldRasterizer:
    """Sparse interpolation from the cells of a 2-D mesh to its points, and from the points to a pixel grid."""

    def __init__(self, mesh: PolyMesh, points: np.ndarray, pixel_x: np.ndarray, pixel_y: np.ndarray) -> None:
        """Build the interpolation matrices.

        Args:
            mesh: A mesh with two solved axes.
            points: In-plane coordinates of the mesh points, of shape (point_count, 2).
            pixel_x: First coordinate of each pixel, in the unit of `points`, of shape (row_count, column_count).
            pixel_y: Second coordinate of each pixel, of the same shape.
        """
        self._mesh = mesh
        self._image_shape = pixel_x.shape
        self._corner_indices, self._cell_indices = mesh.plane_faces
        self._cells_to_points = _build_cell_to_point_matrix(mesh, points)
        triangles = _triangulate_faces(self._corner_indices)
        self._points_to_pixels = _build_point_to_pixel_matrix(points, triangles, pixel_x.ravel(), pixel_y.ravel())
        self._curl_weights = _compute_curl_weights(points[self._corner_indices])

    def interpolate_to_image(self, cell_values: np.ndarray) -> np.ndarray:
        """Interpolate a scalar field to the pixel grid.

        Args:
            cell_values: The field, of shape (cell_count,).

        Returns:
            An image of shape (row_count, column_count), with NaN outside the mesh.
        """
        point_values = self._cells_to_points @ cell_values
        return (self._points_to_pixels @ point_values).reshape(self._image_shape)

    def compute_vorticity(self, cell_velocity: np.ndarray) -> np.ndarray:
        """Compute the out-of-plane vorticity of each cell.

        Args:
            cell_velocity: The velocity field, of shape (cell_count, 3).

        Returns:
            The vorticity, of shape (cell_count,), in the unit of `cell_velocity` divided by the unit of the points.
        """
        point_velocity = self._cells_to_points @ cell_velocity[:, self._mesh.solved_axes]
        vorticity = np.zeros(self._mesh.cell_count)
        vorticity[self._cell_indices] = (point_velocity[self._corner_indices] * self._curl_weights).sum((1, 2))
        return vorticity


def _build_cell_to_point_matrix(mesh: PolyMesh, points: np.ndarray) -> Any:
    """Return the sparse matrix of inverse-distance weights, of shape (point_count, cell_count)."""
    from scipy.sparse import csr_array

    corner_indices, cell_indices = mesh.plane_faces
    corners = points[corner_indices]
    weights = 1 / np.linalg.norm(corners - corners.mean(1, keepdims=True), axis=-1)
    column_indices = np.repeat(cell_indices, corner_indices.shape[1])
    matrix = csr_array((weights.ravel(), (corner_indices.ravel(), column_indices)), (len(points), mesh.cell_count))
    weight_sums = np.maximum(matrix.sum(1), _MIN_WEIGHT_SUM)
    return matrix.multiply(1 / weight_sums[:, None]).tocsr()


def _triangulate_faces(corner_indices: np.ndarray) -> np.ndarray:
    """Split each face into a triangle fan, and return the point indices, of shape (triangle_count, 3)."""
    corner_count = corner_indices.shape[1]
    triangles = np.concatenate([corner_indices[:, [0, index, index + 1]] for index in range(1, corner_count - 1)])
    # A face with fewer corners repeats its last one, which gives degenerate triangles.
    return triangles[triangles[:, 1] != triangles[:, 2]]


def _build_point_to_pixel_matrix(points: np.ndarray, triangles: np.ndarray, x: np.ndarray, y: np.ndarray) -> Any:
    """Return the sparse matrix of barycentric weights, of shape (pixel_count, point_count). Outside they are NaN."""
    from matplotlib.tri import Triangulation
    from scipy.sparse import csr_array

    find_triangles = Triangulation(points[:, 0], points[:, 1], triangles).get_trifinder()
    triangle_indices = np.asarray(find_triangles(x, y))  # -1 outside the mesh
    vertex_indices = triangles[triangle_indices]

    # With a, b and c the complex offsets from a pixel to its vertices, Im(conj(b) c) is twice the area opposite a.
    vertex_offsets = points[vertex_indices] @ [1, 1j] - (x + 1j * y)[:, None]
    a, b, c = vertex_offsets.T
    areas = np.column_stack([np.imag(np.conj(b) * c), np.imag(np.conj(c) * a), np.imag(np.conj(a) * b)])
    weights = np.where(triangle_indices[:, None] < 0, np.nan, areas / areas.sum(1, keepdims=True))

    pixel_count = len(x)
    row_indices = np.repeat(np.arange(pixel_count), 3)
    return csr_array((weights.ravel(), (row_indices, vertex_indices.ravel())), (pixel_count, len(points)))


def _compute_curl_weights(corners: np.ndarray) -> np.ndarray:
    """Return the weights of the corner velocities in the vorticity, of shape (face_count, corner_count, 2).

    By Stokes' theorem, the mean vorticity of a cell is the circulation around it divided by its area.
    """
    line_elements = (np.roll(corners, -1, axis=1) - np.roll(corners, 1, axis=1)) / 2
    signed_areas = (corners[..., 0] * line_elements[..., 1]).sum(1)
    return line_elements / signed_areas[:, None, None]
