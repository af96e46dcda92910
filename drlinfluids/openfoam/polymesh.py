"""Reading of a polyMesh, and the geometry of its cells and patches."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from drlinfluids.common.errors import InputError, format_suggestion
from drlinfluids.openfoam.dictionary_reader import (
    HEADER_BYTE_COUNT,
    parse_entries,
    read_ascii_text,
    read_uncompressed_bytes,
)
from drlinfluids.openfoam.dictionary_syntax import (
    decode_text,
    is_foam_word,
    remove_comments,
    scan_list_dictionaries,
    scan_tokens,
)
from drlinfluids.openfoam.postprocessing import find_time_directories

# An axis is not solved if the normal of an empty patch has at least this component along it.
_EMPTY_NORMAL_THRESHOLD = 0.9


@dataclass(frozen=True)
class MeshPatch:
    """The geometry of a boundary patch.

    Attributes:
        name: The name of the patch.
        corners: The corners of each face, shape (faces, maximum corner count, 3). A face with fewer corners repeats
            its last one.
    """

    name: str
    corners: np.ndarray

    @cached_property
    def _triangle_area_vectors(self) -> np.ndarray:
        """The area vectors of the triangle fan around each face's first corner, shape (faces, triangles, 3)."""
        first_corners = self.corners[:, :1]
        return np.cross(self.corners[:, 1:-1] - first_corners, self.corners[:, 2:] - first_corners) / 2

    @cached_property
    def areas(self) -> np.ndarray:
        """The face areas, shape (faces,)."""
        return np.linalg.norm(self._triangle_area_vectors.sum(1), axis=1)

    @cached_property
    def normals(self) -> np.ndarray:
        """The unit normals, which point out of the fluid as in OpenFOAM, shape (faces, 3)."""
        return self._triangle_area_vectors.sum(1) / self.areas[:, None]

    @cached_property
    def centers(self) -> np.ndarray:
        """The face centroids, shape (faces, 3)."""
        triangle_centers = (self.corners[:, :1] + self.corners[:, 1:-1] + self.corners[:, 2:]) / 3
        triangle_areas = np.vecdot(self._triangle_area_vectors, self.normals[:, None])[..., None]
        return (triangle_centers * triangle_areas).sum(1) / triangle_areas.sum(1)


class PolyMesh:
    """An OpenFOAM mesh, whose files are read on first use.

    Attributes:
        directories: The polyMesh directories, in order of precedence.
    """

    def __init__(self, *directories: Path) -> None:
        """Create the mesh without reading any file.

        Args:
            *directories: The polyMesh directories. Each file is read from the first directory that contains it.
        """
        self.directories = directories
        self._patches: dict[str, MeshPatch] = {}

    @classmethod
    def from_case(cls, case_directory: Path) -> PolyMesh:
        """Return the mesh at a case's first time, at which a moving mesh differs from constant/polyMesh.

        Args:
            case_directory: A meshed case.
        """
        constant_mesh_directory = case_directory / "constant/polyMesh"
        time_directories = list(find_time_directories(case_directory).values())
        if not time_directories:
            return cls(constant_mesh_directory)
        return cls(time_directories[0] / "polyMesh", constant_mesh_directory)

    def _find_file(self, name: str) -> Path:
        """Return the path of a mesh file. If there is none, reading the result raises an error that names the file."""
        for directory in self.directories:
            for path in (directory / name, directory / f"{name}.gz"):
                if path.exists():
                    return path
        return self.directories[-1] / name

    def _read_file(self, name: str) -> Any:
        from foamlib import FoamFile

        return FoamFile(self._find_file(name))[None]

    @cached_property
    def boundary(self) -> dict[str, dict[str, Any]]:
        """The entries of each patch in the ``boundary`` file, by name. All but nFaces and startFace are strings."""
        path = self._find_file("boundary")
        text = read_ascii_text(path)  # foamlib does not read every name that OpenFOAM accepts.
        patches = {}
        for location in scan_list_dictionaries(text):
            name = location.keys[0].strip('"')
            if name == "FoamFile":
                continue
            entries = parse_entries(text[location.start : location.end])
            try:
                entries |= {key: int(entries[key]) for key in ("nFaces", "startFace")}
                patches[name] = entries | {"type": entries["type"].strip('"')}
            except KeyError, ValueError, TypeError:
                raise InputError(f"{path}: patch {name!r} has no valid type, nFaces or startFace.") from None
        return patches

    @cached_property
    def points(self) -> np.ndarray:
        """The coordinates of the mesh points, shape (points, 3)."""
        return np.asarray(self._read_file("points"), dtype=float)

    @cached_property
    def owner(self) -> np.ndarray:
        """The index of each face's owner cell, shape (faces,)."""
        return np.asarray(self._read_file("owner"), dtype=int)

    @cached_property
    def cell_count(self) -> int:
        """The number of cells."""
        return int(max(self.owner.max(), np.max(self._read_file("neighbour"), initial=0))) + 1

    @cached_property
    def bounds(self) -> np.ndarray:
        """The minimum and the maximum coordinates, shape (2, 3)."""
        return np.array([self.points.min(0), self.points.max(0)])

    @cached_property
    def solved_axes(self) -> list[int]:
        """The indices of the axes along which the flow is solved. A 2-D case has two."""
        empty_normal_components = np.zeros(3)
        for patch_name in self.find_patches_by_type("empty"):
            empty_normal_components += np.abs(self.get_patch(patch_name).normals).max(0)
        return [axis for axis in range(3) if empty_normal_components[axis] < _EMPTY_NORMAL_THRESHOLD]

    @cached_property
    def _compact_faces(self) -> tuple[np.ndarray, np.ndarray]:
        """The start offset of each face, shape (faces + 1,), and the concatenated point indices of all faces."""
        data = read_uncompressed_bytes(self._find_file("faces"))
        header = remove_comments(decode_text(data[:HEADER_BYTE_COUNT])).partition("}")[0]
        if "faceList" in header and "binary" not in header:  # foamlib may take minutes for such a file.
            return _parse_face_list(remove_comments(decode_text(data)).rpartition("}")[2])
        faces = self._read_file("faces")
        if isinstance(faces, tuple):  # The file is a faceCompactList, which has this form already.
            return faces
        return np.cumsum([0, *map(len, faces)]), np.concatenate(faces).astype(int)

    @cached_property
    def cell_centers(self) -> np.ndarray:
        """A point in each cell, shape (cells, 3): the mean over its faces of the mean of the face's corners."""
        offsets, point_indices = self._compact_faces
        face_midpoints = np.add.reduceat(self.points[point_indices], offsets[:-1]) / np.diff(offsets)[:, None]
        neighbor_cells = np.asarray(self._read_file("neighbour"), dtype=int)
        neighbor_cells = neighbor_cells[neighbor_cells >= 0]  # Old meshes list -1 for each boundary face.
        # An internal face counts twice: for its owner cell and for its neighbor cell.
        cell_indices = np.append(self.owner, neighbor_cells)
        midpoints = np.vstack([face_midpoints, face_midpoints[: len(neighbor_cells)]])
        midpoint_sums = np.column_stack([np.bincount(cell_indices, coordinates) for coordinates in midpoints.T])
        return midpoint_sums / np.bincount(cell_indices)[:, None]

    @cached_property
    def plane_faces(self) -> tuple[np.ndarray, np.ndarray]:
        """The empty faces on one side of a 2-D mesh: their point indices, shape (cells, corners), and their cells."""
        patch_names = self.find_patches_by_type("empty")
        indices_by_patch = [self.get_face_point_indices(name) for name in patch_names]
        max_corner_count = max(indices.shape[1] for indices in indices_by_patch)
        point_indices = np.vstack(
            [
                np.pad(indices, ((0, 0), (0, max_corner_count - indices.shape[1])), "edge")
                for indices in indices_by_patch
            ]
        )
        cell_indices = np.concatenate([self.get_adjacent_cells(name) for name in patch_names])
        empty_axis = find_empty_axes(self.solved_axes)[0]
        depths = self.points[point_indices[:, 0], empty_axis]
        is_on_lower_side = depths < depths.mean()
        return point_indices[is_on_lower_side], cell_indices[is_on_lower_side]

    def get_face_point_indices(self, patch_name: str) -> np.ndarray:
        """Return the point indices of a patch's faces.

        Args:
            patch_name: The name of the patch.

        Returns:
            The indices, shape (faces, maximum corner count). A face with fewer corners repeats its last one.

        Raises:
            InputError: If the patch does not exist or has no faces.
        """
        if patch_name not in self.boundary:
            raise InputError(f"the mesh has no patch {patch_name!r}. {format_suggestion(patch_name, self.boundary)}")
        start_face = self.boundary[patch_name]["startFace"]
        face_count = self.boundary[patch_name]["nFaces"]
        if not face_count:
            raise InputError(f"the patch {patch_name!r} has no faces.")
        offsets, point_indices = self._compact_faces
        starts = offsets[start_face : start_face + face_count, None]
        ends = offsets[start_face + 1 : start_face + face_count + 1, None]
        max_corner_count = (ends - starts).max()
        return point_indices[np.minimum(starts + np.arange(max_corner_count), ends - 1)]

    def get_patch_groups(self, patch_name: str) -> list[str]:
        """Return the groups of a patch: those in ``inGroups``, and its type unless that is ``patch``.

        Args:
            patch_name: The name of the patch.
        """
        entries = self.boundary[patch_name]
        words = [token.text.strip('"') for token in scan_tokens(entries.get("inGroups", ""))]
        group_names = [word for word in words if is_foam_word(word)]
        if entries["type"] != "patch":
            group_names.append(entries["type"])
        return list(dict.fromkeys(group_names))

    def find_patches_by_type(self, *patch_types: str) -> list[str]:
        """Return the names of the patches that have one of the given types and at least one face.

        Args:
            *patch_types: Types in the ``boundary`` file, such as ``wall``.
        """
        return [name for name, entries in self.boundary.items() if entries["type"] in patch_types and entries["nFaces"]]

    def get_adjacent_cells(self, patch_name: str) -> np.ndarray:
        """Return the index of the cell next to each face of a patch, shape (faces,).

        Args:
            patch_name: The name of the patch.
        """
        entries = self.boundary[patch_name]
        return self.owner[entries["startFace"] : entries["startFace"] + entries["nFaces"]]

    def get_patch(self, patch_name: str) -> MeshPatch:
        """Return the geometry of a patch.

        Args:
            patch_name: The name of the patch.

        Raises:
            InputError: If the patch does not exist or has no faces.
        """
        if patch_name not in self._patches:
            self._patches[patch_name] = MeshPatch(patch_name, self.points[self.get_face_point_indices(patch_name)])
        return self._patches[patch_name]

    def expand_to_3d(self, point: Sequence[float], default_point: np.ndarray | None = None) -> np.ndarray:
        """Return a point or vector with three coordinates.

        Args:
            point: Three coordinates, or the two coordinates along the solved axes of a 2-D mesh.
            default_point: The point, shape (3,), that supplies the missing coordinate. None stands for the origin.

        Raises:
            InputError: If `point` has two coordinates and the mesh is not two-dimensional.
        """
        if len(point) == 3:
            return np.array(point, float)
        if len(self.solved_axes) != 2:
            raise InputError(f"{point} needs three coordinates, because the case is not two-dimensional.")
        expanded_point = np.zeros(3) if default_point is None else default_point.copy()
        expanded_point[self.solved_axes] = point
        return expanded_point

    def to_unit_vector(self, vector: Sequence[float]) -> np.ndarray:
        """Return the unit vector, shape (3,), in a direction.

        Args:
            vector: Three components, or the two components along the solved axes of a 2-D mesh.

        Raises:
            InputError: If `vector` is zero, or has two components and the mesh is not two-dimensional.
        """
        if not any(vector):
            raise InputError(f"a direction must not be zero, got {vector}.")
        return self.expand_to_3d(vector) / np.linalg.norm(vector)


def _parse_face_list(text: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the offsets and the concatenated point indices of a list such as ``2(3(0 1 2) 4(1 2 3 4))``."""
    opening_marker = -1
    closing_marker = -2
    text = text.replace("(", f" {opening_marker} ").replace(")", f" {closing_marker} ").replace(";", " ")
    numbers = np.fromstring(text, dtype=int, sep=" ")
    marker_indices = np.flatnonzero(numbers < 0)
    is_face = (numbers[marker_indices[:-1]] == opening_marker) & (numbers[marker_indices[1:]] == closing_marker)
    starts = marker_indices[:-1][is_face] + 1
    corner_counts = marker_indices[1:][is_face] - starts
    offsets = np.append(0, np.cumsum(corner_counts))
    return offsets, numbers[np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], corner_counts)]


def find_empty_axes(solved_axes: list[int]) -> list[int]:
    """Return the indices of the axes along which the flow is not solved: one in a 2-D case, and none in 3-D.

    Args:
        solved_axes: The value of `PolyMesh.solved_axes`.
    """
    return [axis for axis in range(3) if axis not in solved_axes]
