"""Sample points distributed along a wall, slightly inside the fluid."""

import numpy as np
import shapely

from drlinfluids.common.errors import InputError
from drlinfluids.openfoam.polymesh import MeshPatch, PolyMesh

_WALL_OFFSET_2D = 1e-4  # as a fraction of the face width
_WALL_OFFSET_3D = 0.02  # as a fraction of the distance to the cell center
_RELATIVE_PRECISION = 1e-9  # of 2-D coordinates, as a fraction of the wall's extent


def sample_wall_points(mesh: PolyMesh, patch_names: list[str], point_count: int) -> np.ndarray:
    """Return points at equal distances along a 2-D wall, or on mutually distant faces of a 3-D wall.

    Args:
        mesh: The mesh.
        patch_names: The patches that form the wall.
        point_count: Number of points.

    Returns:
        Coordinates, shape (point_count, 3).

    Raises:
        InputError: If a 3-D wall has fewer than `point_count` faces.
    """
    patches = [mesh.get_patch(name) for name in patch_names]
    if len(mesh.solved_axes) == 2:
        return _sample_2d_wall(patches, mesh.solved_axes, point_count)
    return _sample_3d_wall(mesh, patches, point_count)


def _sample_2d_wall(patches: list[MeshPatch], solved_axes: list[int], point_count: int) -> np.ndarray:
    edges = np.vstack([_project_faces_to_edges(patch, solved_axes) for patch in patches])
    # The front and back planes of the mesh have equal coordinates only up to rounding errors.
    extent = np.ptp(edges.reshape(-1, 2), axis=0).max()
    segments = shapely.set_precision(shapely.linestrings(edges), _RELATIVE_PRECISION * extent)
    wall = shapely.line_merge(shapely.multilinestrings(segments))

    arc_fractions = (np.arange(point_count) + 0.5) / point_count
    if shapely.is_ring(wall):
        # Counterclockwise from the front, so that a symmetric body has symmetric points.
        if not shapely.is_ccw(wall):
            wall = wall.reverse()
        arc_fractions = (arc_fractions + _find_front_arc_fraction(wall, extent)) % 1
    elif wall.geom_type == "LineString" and wall.coords[0] > wall.coords[-1]:
        wall = wall.reverse()
    wall_points = shapely.line_interpolate_point(wall, arc_fractions, normalized=True)

    face_indices = shapely.STRtree(segments).nearest(wall_points)
    points = np.vstack([patch.centers for patch in patches])[face_indices]
    normals = np.vstack([patch.normals for patch in patches])[face_indices]
    # Each point stays slightly closer to its face center, and therefore away from the vertices of the face.
    points[:, solved_axes] += (1 - 10 * _WALL_OFFSET_2D) * (
        shapely.get_coordinates(wall_points) - points[:, solved_axes]
    )
    face_widths = shapely.length(segments[face_indices])
    return points - _WALL_OFFSET_2D * face_widths[:, None] * normals


def _project_faces_to_edges(patch: MeshPatch, solved_axes: list[int]) -> np.ndarray:
    """Return the two end points of each face in the solved plane, shape (faces, 2, 2)."""
    corners = patch.corners[..., solved_axes]
    farthest_indices = np.linalg.norm(corners - corners[:, :1], axis=2).argmax(axis=1)
    return np.stack([corners[:, 0], corners[np.arange(len(corners)), farthest_indices]], axis=1)


def _find_front_arc_fraction(ring: shapely.LineString, extent: float) -> float:
    """Return the normalized arc length of the leftmost point of `ring` at half its height."""
    left, bottom, right, top = ring.bounds
    middle_height = (bottom + top) / 2
    center_line = shapely.linestrings([(left - extent, middle_height), (right, middle_height)])
    intersections = shapely.get_coordinates(ring.intersection(center_line)).tolist()
    return ring.project(shapely.Point(min(intersections)), normalized=True)


def _sample_3d_wall(mesh: PolyMesh, patches: list[MeshPatch], point_count: int) -> np.ndarray:
    face_centers = np.vstack([patch.centers for patch in patches])
    if point_count > len(face_centers):
        patch_names = ", ".join(patch.name for patch in patches)
        raise InputError(f"count={point_count} exceeds the {len(face_centers)} faces of {patch_names}.")
    face_indices = _select_farthest_points(face_centers, point_count)
    # The center of a warped face may lie outside the mesh. The center of its first triangle is on the cell surface.
    wall_points = np.vstack([patch.corners[:, :3].mean(axis=1) for patch in patches])[face_indices]
    cell_indices = np.concatenate([mesh.get_adjacent_cells(patch.name) for patch in patches])[face_indices]
    return wall_points + _WALL_OFFSET_3D * (mesh.cell_centers[cell_indices] - wall_points)


def _select_farthest_points(points: np.ndarray, point_count: int) -> list[int]:
    """Return indices chosen by farthest-point sampling, starting from the lowest x coordinate."""
    selected_indices = [int(points[:, 0].argmin())]
    distances = np.full(len(points), np.inf)
    while len(selected_indices) < point_count:
        distances = np.minimum(distances, np.linalg.norm(points - points[selected_indices[-1]], axis=1))
        selected_indices.append(int(distances.argmax()))
    return selected_indices
