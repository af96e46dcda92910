"""Probe locations, and their validation with one time step of the solver."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from drlinfluids.common.disk_cache import get_or_build_entry, hash_values
from drlinfluids.common.errors import InputError, format_suggestion
from drlinfluids.config.control import ControlConfig, SensorConfig
from drlinfluids.openfoam.patches.layout import PatchLayout
from drlinfluids.openfoam.polymesh import PolyMesh, find_empty_axes
from drlinfluids.openfoam.postprocessing import OUTSIDE_MESH_THRESHOLD, IncrementalTableReader, format_time_name
from drlinfluids.preprocessing.case import ControlCase
from drlinfluids.preprocessing.mesh_builder import read_content_key
from drlinfluids.simulation.sensors.function_objects import FunctionObjects, render_function_objects
from drlinfluids.simulation.sensors.trial_run import read_solver_field_names, solve_trial_step
from drlinfluids.simulation.sensors.wall_sampling import sample_wall_points
from drlinfluids.simulation.sensors.wall_snapping import snap_outside_points, snap_wall_points

_CURL_DOMINANCE_RATIO = 1e6  # of the out-of-plane to the in-plane components


@dataclass(frozen=True)
class ProbeSet:
    """The distinct sample points of one sensor.

    Attributes:
        sensor_index: Index of the sensor in control.toml.
        field_name: Name of the sampled field.
        points: The coordinates that OpenFOAM samples, shape (points, 3). A point on a wall is just inside the mesh.
        configured_points: The same points before any is moved into the mesh, by which a policy identifies them.
        component_indices: The vector components that a reading includes, or None for a scalar field.
    """

    sensor_index: int
    field_name: str
    points: np.ndarray
    configured_points: np.ndarray
    component_indices: list[int] | None

    @property
    def function_object_name(self) -> str:
        """The name of the function object that samples the points."""
        return f"drl_sensor{self.sensor_index}"

    @property
    def value_count(self) -> int:
        """The number of values in one reading."""
        component_count = len(self.component_indices) if self.component_indices else 1
        return len(self.points) * component_count

    def create_reader(self, case_directory: Path, start_time_name: str) -> IncrementalTableReader:
        """Return a reader for the output file of these probes.

        Args:
            case_directory: Directory in which the solver runs.
            start_time_name: Name of the time directory from which the solver starts.
        """
        relative_path = f"postProcessing/{self.function_object_name}/{start_time_name}/{self.field_name}"
        return IncrementalTableReader(case_directory / relative_path)

    def extract_reading(self, row: np.ndarray) -> np.ndarray:
        """Return the selected components, point by point, shape (value_count,).

        Args:
            row: One row of the output file: the time, followed by all components at each point.
        """
        values = row[1:]
        if not self.component_indices:
            return values
        return values.reshape(-1, 3)[:, self.component_indices].ravel()


def resolve_probe_sets(
    case: ControlCase, meshed_directory: Path, mesh: PolyMesh, function_objects: FunctionObjects
) -> list[ProbeSet]:
    """Return the validated probes of each sensor that samples a field.

    The solver runs for one time step, so that an invalid sensor or boundary condition is rejected before a long run.

    Args:
        case: The case that configures the sensors.
        meshed_directory: Directory of the meshed case.
        mesh: The mesh in `meshed_directory`.
        function_objects: User-defined function objects, which may compute the sampled fields.

    Raises:
        InputError: If a sensor or a boundary condition is invalid.
        SolverError: If the solver fails for another reason.
    """
    requested_sets = []
    for sensor_index, sensor in enumerate(case.config.sensors):
        if sensor.is_probed:
            with case.config_error_context(f"sensors.{sensor_index}"):
                configured_points = compute_probe_points(sensor, case.config, mesh)
            points = configured_points if sensor.patch else snap_wall_points(mesh, configured_points)
            requested_sets.append(
                ProbeSet(sensor_index, sensor.field, points, configured_points, component_indices=None)
            )

    sample_directory = _sample_first_time_step(case, meshed_directory, function_objects, requested_sets)
    samples = [_read_first_sample(case, probe_set, sample_directory) for probe_set in requested_sets]
    if any(_is_outside(values).any() for values in samples):
        requested_sets = [_snap_outside_probes(mesh, *pair) for pair in zip(requested_sets, samples, strict=True)]
        sample_directory = _sample_first_time_step(case, meshed_directory, function_objects, requested_sets)
        samples = [_read_first_sample(case, probe_set, sample_directory) for probe_set in requested_sets]

    resolved_sets = []
    for probe_set, values in zip(requested_sets, samples, strict=True):
        with case.config_error_context(f"sensors.{probe_set.sensor_index}"):
            _validate_sample(probe_set, values, mesh.solved_axes)
        component_indices = _select_components(probe_set.field_name, values, mesh.solved_axes)
        resolved_sets.append(replace(probe_set, component_indices=component_indices))
    return resolved_sets


def compute_probe_points(sensor: SensorConfig, config: ControlConfig, mesh: PolyMesh) -> np.ndarray:
    """Return the distinct points of a sensor in their configured order, shape (points, 3).

    Args:
        sensor: The sensor's configuration.
        config: The case's configuration, which defines the slots of each wall.
        mesh: The mesh. Coordinates along axes that are not solved are set to the center of its bounding box.
    """
    mesh_center = mesh.bounds.mean(axis=0)
    if sensor.patch and sensor.count:
        patch_names = PatchLayout(mesh, config.walls_by_slot).select_patches(sensor.patch)
        points = sample_wall_points(mesh, patch_names, sensor.count)
    else:
        points = np.array([mesh.expand_to_3d(point, mesh_center) for point in sensor.points or []]).reshape(-1, 3)
    empty_axes = find_empty_axes(mesh.solved_axes)
    points[:, empty_axes] = mesh_center[empty_axes]
    _, first_indices = np.unique(points + 0.0, axis=0, return_index=True)  # adding 0.0 converts -0.0 to 0.0
    return points[np.sort(first_indices)]


def _sample_first_time_step(
    case: ControlCase, meshed_directory: Path, function_objects: FunctionObjects, probe_sets: list[ProbeSet]
) -> Path:
    """Return the cached output of a trial run with the given probes."""
    functions_text = render_function_objects(function_objects, probe_sets)
    key = hash_values(read_content_key(meshed_directory), functions_text)
    return get_or_build_entry("probes", key, partial(solve_trial_step, case, meshed_directory, functions_text))


def _read_first_sample(case: ControlCase, probe_set: ProbeSet, sample_directory: Path) -> np.ndarray:
    """Return the values after the first time step, shape (points, components)."""
    reader = probe_set.create_reader(sample_directory, format_time_name(case.source.start_time))
    rows = reader.read_new_rows() if reader.locate_file() else np.empty(0)
    if not len(rows):
        suggestion = format_suggestion(probe_set.field_name, read_solver_field_names(sample_directory))
        with case.config_error_context(f"sensors.{probe_set.sensor_index}"):
            raise InputError(f"the solver has no field {probe_set.field_name!r}. {suggestion}")
    return rows[0, 1:].reshape(len(probe_set.points), -1)


def _is_outside(values: np.ndarray) -> np.ndarray:
    return np.abs(values[:, 0]) > OUTSIDE_MESH_THRESHOLD


def _snap_outside_probes(mesh: PolyMesh, probe_set: ProbeSet, values: np.ndarray) -> ProbeSet:
    points = probe_set.points.copy()
    points[_is_outside(values)] = snap_outside_points(mesh, points[_is_outside(values)])
    return replace(probe_set, points=points)


def _validate_sample(probe_set: ProbeSet, values: np.ndarray, solved_axes: list[int]) -> None:
    component_count = values.shape[1]
    if component_count not in (1, 3):
        raise InputError(
            f"{probe_set.field_name} is neither a scalar nor a vector field: it has {component_count} components. "
            "Add a [functions.NAME] table of type mag or components, and sample its result."
        )
    outside_points = probe_set.points[_is_outside(values)]
    if len(outside_points):
        suffix = f", as do {len(outside_points) - 1} more" if len(outside_points) > 1 else ""
        raise InputError(f"the probe at {outside_points[0, solved_axes].tolist()} lies outside the mesh{suffix}.")


def _select_components(field_name: str, values: np.ndarray, solved_axes: list[int]) -> list[int] | None:
    """Return None for a scalar, the out-of-plane axis for a curl in a 2-D flow, and otherwise `solved_axes`."""
    if values.shape[1] == 1:
        return None
    empty_axes = find_empty_axes(solved_axes)
    if len(empty_axes) != 1 or field_name == "U":
        return solved_axes
    out_of_plane_sum = np.abs(values[:, empty_axes]).sum()
    in_plane_sum = np.abs(values[:, solved_axes]).sum()
    is_curl = "vorticity" in field_name.lower() or out_of_plane_sum > _CURL_DOMINANCE_RATIO * in_plane_sum
    return empty_axes if is_curl else solved_axes
