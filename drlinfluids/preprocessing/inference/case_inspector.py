"""Extract the properties of a meshed case from which `init` infers a control.toml."""

import math
from contextlib import suppress
from pathlib import Path

import numpy as np

from drlinfluids.common.errors import InputError
from drlinfluids.openfoam.dictionary_reader import (
    parse_numbers,
    read_entries,
    read_expanded_entries,
    read_function_objects,
)
from drlinfluids.openfoam.fields import FieldFile, find_field_names, parse_face_values
from drlinfluids.openfoam.polymesh import MeshPatch, PolyMesh, find_empty_axes
from drlinfluids.preprocessing.boundary_conditions import BoundaryConditions
from drlinfluids.preprocessing.inference.force_coeffs import read_stated_forces
from drlinfluids.preprocessing.inference.pilot_run import run_pilot
from drlinfluids.preprocessing.mesh_builder import read_translation_notes
from drlinfluids.preprocessing.source_case import SourceCase

# The area vectors of a closed surface sum to zero. This limits the norm of the sum, relative to the total area.
_MAX_BODY_OPENNESS = 0.3
# A patch is an inlet if its mean inward velocity is at least this fraction of its mean speed.
_MIN_INFLOW_FRACTION = 0.01
_RELATIVE_POSITION_TOLERANCE = 1e-6  # As a fraction of the size of the domain.


class CaseInspector:
    """The patches, fields and function objects of a meshed case, and its flow after a few time steps.

    Attributes:
        source: The user's case.
        mesh: The mesh of the working copy.
        boundary_conditions: The boundary conditions of the initial fields.
        patches: The patches of type wall or patch.
        translation_notes: The notes about entries that were replaced in the working copy.
        field_names: The names of the initial fields.
        domain_size: The size of the mesh's bounding box, of shape (3,).
        coordinate_axes: The axes of the coordinates in control.toml: two for a 2-D mesh, and otherwise three.
        stated_forces: The values of the case's forceCoeffs function object.
        pilot: The uncontrolled flow after a few time steps. Its test points are the case's largest set of probes.
        velocity_field: The name of the velocity field, which is that of one phase in a multi-fluid case, or None.
        prescribed_velocities: For each inlet and each sliding wall, its velocity of shape (face_count, 3).
        inlet_patches: The keys of `prescribed_velocities` through which fluid enters.
        body_patches: The patches of the bodies that are immersed in a stream. Empty if there are none.
    """

    def __init__(self, source: SourceCase, meshed_directory: Path) -> None:
        """Read a meshed case, and solve its first time steps.

        Args:
            source: The user's case.
            meshed_directory: The cached working copy of `source`.

        Raises:
            InputError: If a file of the case is invalid, or the solver cannot be stepped.
            SolverError: If the solver fails without any control.
        """
        self.source = source
        self.mesh = PolyMesh.from_case(meshed_directory)
        self.boundary_conditions = BoundaryConditions(meshed_directory, self.mesh, warm_up=math.inf)
        self.patches: dict[str, MeshPatch] = {
            name: self.mesh.get_patch(name) for name in self.mesh.find_patches_by_type("wall", "patch")
        }
        self.translation_notes = read_translation_notes(meshed_directory)
        self.field_names = find_field_names(self.boundary_conditions.time_directory)
        self.domain_size = np.ptp(self.mesh.bounds, axis=0)
        self.coordinate_axes = self.mesh.solved_axes if len(self.mesh.solved_axes) == 2 else [0, 1, 2]
        function_objects = list(read_function_objects(meshed_directory).values())
        self.stated_forces = read_stated_forces(function_objects, self.mesh)

        velocity_names = [name for name in self.field_names if name.partition(".")[0] in ("U", "Urel")]
        own_points = self._read_own_probe_points(function_objects)
        self.pilot = run_pilot(source, meshed_directory, self.mesh, own_points, [*velocity_names, "p_rgh", "p", "rho"])

        velocities_by_field = {
            name: self._find_prescribed_velocities(name) for name in velocity_names if name in self.pilot.samples
        }
        self.velocity_field = max(velocities_by_field, key=lambda name: len(velocities_by_field[name]), default=None)
        self.prescribed_velocities = velocities_by_field.get(self.velocity_field or "", {})
        self.inlet_patches = [name for name in self.prescribed_velocities if self._is_inlet(name)]
        self.body_patches = self.stated_forces.patches or self._find_body_patches()

    def find_fixed_values(self, field_name: str) -> dict[str, np.ndarray]:
        """Return the values of shape (face_count, component_count) of each patch on which an actuator can vary them.

        Args:
            field_name: The name of a field. The result is empty if the case does not have this field.
        """
        values_by_patch = {}
        if field_name in self.field_names:
            for name, patch in self.patches.items():
                with suppress(InputError):
                    values_by_patch[name] = self.boundary_conditions.get_base_values(field_name, patch)
        return {name: values for name, values in values_by_patch.items() if values is not None}

    def find_solved_values(self, field_name: str) -> dict[str, np.ndarray]:
        """Return the values of shape (face_count, component_count) that the solver wrote for each patch.

        Args:
            field_name: A velocity, a pressure or "rho". The result is empty if the solver did not write it.
        """
        field = self.pilot.fields.get(field_name)
        return self._read_patch_values(field) if field else {}

    def can_actuate(self, field_name: str, patch_name: str) -> bool:
        """Return whether an actuator can drive a field on a patch.

        Args:
            field_name: The name of a field.
            patch_name: A key of `patches`.
        """
        try:
            self.boundary_conditions.get_base_values(field_name, self.patches[patch_name])
        except InputError:
            return False
        return True

    def compute_mean_velocity(self, patch_name: str) -> np.ndarray:
        """Return the area-weighted mean velocity of a patch, of shape (3,).

        Args:
            patch_name: A key of `prescribed_velocities`.
        """
        return np.average(self.prescribed_velocities[patch_name], axis=0, weights=self.patches[patch_name].areas)

    def compute_mean_speed(self, patch_name: str) -> float:
        """Return the area-weighted mean magnitude of the velocity of a patch.

        Args:
            patch_name: A key of `prescribed_velocities`.
        """
        speeds = np.linalg.norm(self.prescribed_velocities[patch_name], axis=1)
        return float(np.average(speeds, weights=self.patches[patch_name].areas))

    def find_main_inlet(self) -> str | None:
        """Return the inlet with the largest product of speed and area, or None if there is no inlet."""
        return max(
            self.inlet_patches,
            key=lambda name: self.compute_mean_speed(name) * self.patches[name].areas.sum(),
            default=None,
        )

    def read_initial_velocity(self) -> np.ndarray:
        """Return the uniform initial velocity, of shape (3,). It is zero if the case has none."""
        if self.velocity_field is None:
            return np.zeros(3)
        velocity = self.boundary_conditions.get_field(self.velocity_field).uniform_value
        return velocity if velocity is not None and len(velocity) == 3 else np.zeros(3)

    def read_gravity(self) -> np.ndarray:
        """Return the value of constant/g, of shape (3,). It is zero if the case has none."""
        path = self.boundary_conditions.case_directory / "constant/g"
        values = parse_numbers(str(read_entries(path, ["value"]).get("value")) if path.is_file() else "")
        return values if len(values) == 3 else np.zeros(3)

    def has_frozen_flow(self) -> bool:
        """Return whether fvSolution turns the momentum and pressure equations off."""
        case_directory = self.boundary_conditions.case_directory
        controls = read_expanded_entries(case_directory, case_directory / "system/fvSolution").get("PIMPLE")
        return isinstance(controls, dict) and controls.get("frozenFlow") in ("yes", "on", "true")

    def find_bodies(self) -> list[dict[str, np.ndarray]]:
        """Return each connected part of `body_patches`, as the indices of its faces by patch name."""
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import connected_components

        corner_indices = {name: self.mesh.get_face_point_indices(name) for name in self.body_patches}
        if not corner_indices:
            return []
        starts = np.concatenate([indices[:, :-1].ravel() for indices in corner_indices.values()])
        ends = np.concatenate([indices[:, 1:].ravel() for indices in corner_indices.values()])
        point_count = len(self.mesh.points)
        graph = coo_array((np.ones(len(starts)), (starts, ends)), shape=(point_count, point_count))
        _, point_labels = connected_components(graph, directed=False)
        bodies: dict[int, dict[str, np.ndarray]] = {}
        for name, indices in corner_indices.items():
            face_labels = point_labels[indices[:, 0]]
            for label in np.unique(face_labels):
                bodies.setdefault(label, {})[name] = np.flatnonzero(face_labels == label)
        return list(bodies.values())

    def get_body_points(self, body: dict[str, np.ndarray]) -> np.ndarray:
        """Return the corners of all faces of a body, of shape (point_count, 3).

        Args:
            body: An item of `find_bodies`.
        """
        return np.vstack([self.mesh.get_patch(name).corners[indices].reshape(-1, 3) for name, indices in body.items()])

    def _read_own_probe_points(self, function_objects: list[dict[str, str]]) -> np.ndarray:
        coordinate_lists = [
            parse_numbers(entries.get("probeLocations", ""))
            for entries in function_objects
            if entries.get("type") == "probes"
        ]
        coordinates = max(coordinate_lists, key=len, default=np.empty(0))
        # An OpenFOAM list may start with its length.
        points = coordinates[len(coordinates) % 3 :].reshape(-1, 3)
        empty_axes = find_empty_axes(self.mesh.solved_axes)
        points[:, empty_axes] = self.mesh.bounds.mean(axis=0)[empty_axes]
        return points

    def _read_patch_values(self, field: FieldFile) -> dict[str, np.ndarray]:
        values_by_patch = {}
        for name, patch in self.patches.items():
            condition = field.get_boundary_condition(name)
            value_text = condition.get("freestreamValue") or condition.get("value")
            if isinstance(value_text, str):
                with suppress(ValueError):  # Refinement has changed the number of faces.
                    values_by_patch[name] = parse_face_values(value_text, len(patch.areas))
        return values_by_patch

    def _find_prescribed_velocities(self, field_name: str) -> dict[str, np.ndarray]:
        """Use the solver's values only where the file has none, because they are at the start of any ramp."""
        field = self.boundary_conditions.get_field(field_name)
        velocities = {}
        for name, values in (self.find_solved_values(field_name) | self.find_fixed_values(field_name)).items():
            condition_type = field.get_boundary_condition(name)["type"]
            follows_flow = condition_type in ("inletOutlet", "movingWallVelocity", "calculated")
            if self.boundary_conditions.fixes_pressure(name):
                follows_flow = condition_type != "fixedValue" and not condition_type.startswith("freestream")
            if values.any() and not follows_flow:
                velocities[name] = values
        return velocities

    def _is_inlet(self, patch_name: str) -> bool:
        """Count only the faces with inflow, because a far field also has as much outflow."""
        patch = self.patches[patch_name]
        inward_speeds = -np.vecdot(self.prescribed_velocities[patch_name], patch.normals)
        mean_inward_speed = np.average(inward_speeds.clip(min=0), weights=patch.areas)
        return bool(mean_inward_speed > _MIN_INFLOW_FRACTION * self.compute_mean_speed(patch_name))

    def _find_body_patches(self) -> list[str]:
        """Return the walls that a stream passes on both sides, and the other patches between them."""
        open_patches = [name for name in self.patches if self.boundary_conditions.fixes_pressure(name)]
        has_stream = self.inlet_patches or len(open_patches) > 1 or self.read_initial_velocity().any()
        if not has_stream or self.velocity_field != "U" or "p" not in self.pilot.samples:
            return []
        body_patches = []
        for name, patch in self.patches.items():
            interior_axes = self._find_interior_axes(patch)
            if len(interior_axes) < 2 or name in open_patches:
                continue
            if any(self._fills_cross_section(patch, axis) for axis in interior_axes):
                continue
            if name not in self.inlet_patches or self.mesh.boundary[name]["type"] == "wall":
                body_patches.append(name)

        patches = [self.patches[name] for name in body_patches]
        net_area_vector = sum((patch.areas @ patch.normals for patch in patches), np.zeros(3))
        total_area = sum(patch.areas.sum() for patch in patches)
        is_closed = np.linalg.norm(net_area_vector) < _MAX_BODY_OPENNESS * total_area
        return body_patches if is_closed else []

    def _find_interior_axes(self, patch: MeshPatch) -> list[int]:
        """Return the solved axes along which a patch touches neither end of the domain."""
        margin = _RELATIVE_POSITION_TOLERANCE * self.domain_size
        clears_lower_bound = patch.corners.min(axis=(0, 1)) > self.mesh.bounds[0] + margin
        clears_upper_bound = patch.corners.max(axis=(0, 1)) < self.mesh.bounds[1] - margin
        return [axis for axis in self.mesh.solved_axes if clears_lower_bound[axis] and clears_upper_bound[axis]]

    def _fills_cross_section(self, patch: MeshPatch, axis: int) -> bool:
        """Return whether a patch is normal to an axis and as wide as the domain there, as a baffle across a duct is."""
        margin = _RELATIVE_POSITION_TOLERANCE * self.domain_size
        if np.ptp(patch.corners[..., axis]) > margin[axis]:
            return False
        lower = patch.corners.min(axis=(0, 1)) - margin
        upper = patch.corners.max(axis=(0, 1)) + margin
        other_axes = [other_axis for other_axis in self.mesh.solved_axes if other_axis != axis]
        for name, entries in self.mesh.boundary.items():
            if not entries["nFaces"]:
                continue
            corners = self.mesh.get_patch(name).corners
            is_above = (corners[..., axis] > upper[axis]).all(axis=1)
            is_below = (corners[..., axis] < lower[axis]).all(axis=1)
            section_corners = corners[~is_above & ~is_below]
            if ((section_corners < lower) | (section_corners > upper))[..., other_axes].any():
                return False
        return True
