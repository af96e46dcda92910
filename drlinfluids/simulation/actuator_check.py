"""Verification that each actuator's action reaches the solver and changes the flow."""

import json
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import batched, chain
from pathlib import Path

import numpy as np

from drlinfluids.common.disk_cache import get_or_build_entry, hash_values
from drlinfluids.common.errors import InputError, SolverError, SolverTerminatedError
from drlinfluids.common.progress import create_progress_bar
from drlinfluids.openfoam.polymesh import MeshPatch, PolyMesh
from drlinfluids.openfoam.process import full_scratch_disk_context
from drlinfluids.simulation.actuators.actuator_set import PatchActuation
from drlinfluids.simulation.actuators.registry import create_actuators
from drlinfluids.simulation.coupling.base import SolverCoupling
from drlinfluids.simulation.coupling.factory import create_coupling
from drlinfluids.simulation.errors import ActuationSolverError, ProbeOutsideMeshError, actuator_error_context
from drlinfluids.simulation.prepared_case import PreparedCase
from drlinfluids.simulation.sensors.function_objects import FUNCTION_OBJECT_LIBRARIES, WRITE_EVERY_TIME_STEP

_TEST_ACTION_AMPLITUDE = 0.3  # large enough to detect, and small enough not to destabilize the solver
_FLUX_TOLERANCE = 0.02  # on the cosine similarity of the measured and the commanded change of flux
_NEGLIGIBLE_RELATIVE_FLUX = 1e-9
_NEGLIGIBLE_RELATIVE_DISPLACEMENT = 1e-11
# Of the largest displacement in the mesh. A motion solver also projects the points at rest onto the planes of a wedge.
_NEGLIGIBLE_MOTION_FRACTION = 1e-4
_ACTUATORS_PER_GROUP = 16  # a group shares one working copy; groups are tested concurrently
_MAX_CONCURRENT_CELLS = 1_000_000  # summed over all running solvers
_RESULT_FILE_NAME = "detected.json"


@dataclass(frozen=True)
class _PatchFlux:
    """The flux through a patch at each time step of one period."""

    measured: np.ndarray
    commanded: np.ndarray


@dataclass(frozen=True)
class _TestResult:
    """The flow after one period with a test action."""

    field_hashes: dict[str, int]  # by file; identical runs write identical bytes
    readings: np.ndarray
    fluxes: dict[str, _PatchFlux]  # by patch name


def verify_actuators(prepared_case: PreparedCase) -> list[bool]:
    """Solve one period with a test action for each actuator, and compare it with the neutral action.

    The result is cached.

    Args:
        prepared_case: The case to verify.

    Returns:
        For each actuator, whether a probe detected its action within one control period.

    Raises:
        ActuatorError: If an action does not change the flow, or does not produce the commanded flux.
        SolverError: If the solver fails. `attribute_solver_error` determines the subclass.
    """

    def build_entry(entry_directory: Path) -> None:
        (entry_directory / _RESULT_FILE_NAME).write_text(json.dumps(_verify_all_groups(prepared_case)))

    config = prepared_case.case.config
    key = hash_values(
        prepared_case.compute_episode_key(), config.model_dump(include={"actuators", "sensors", "forces", "control"})
    )
    result_path = get_or_build_entry("actuator-check", key, build_entry) / _RESULT_FILE_NAME
    return list(json.loads(result_path.read_text()))


def attribute_solver_error(
    error: SolverError, prepared_case: PreparedCase, period_count: int, circumstance: str
) -> SolverError:
    """Solve the case without its actuators, to find out whether they caused a failure.

    Args:
        error: The failure of an actuated solver.
        prepared_case: The case that failed.
        period_count: The number of periods up to and including the one that failed.
        circumstance: The start of the message if the actuation is the cause, such as "At full actuation".

    Returns:
        An `ActuationSolverError` if only the actuated case fails, and otherwise an error that does not blame an action.
    """
    if isinstance(error, SolverTerminatedError | ProbeOutsideMeshError):
        return error
    actuators = replace(prepared_case.actuators, patch_actuations=[], entry_actuations=[], inflow_conditions=[])
    neutral_actuation = np.tile(actuators.neutral_action, (actuators.knot_count, 1))
    with closing(create_coupling(replace(prepared_case, actuators=actuators))) as coupling:
        coupling.start_episode(period_count)
        try:
            for _ in range(period_count):
                coupling.solve_period(neutral_actuation, is_controlled=False)
        except SolverError as unactuated_error:
            return SolverError(f"The case fails without any actuator: {unactuated_error}")
    return ActuationSolverError(f"{circumstance}, {error}")


def _verify_all_groups(prepared_case: PreparedCase) -> list[bool]:
    actuator_count = prepared_case.actuators.actuator_count
    mesh = PolyMesh.from_case(prepared_case.meshed_directory)
    groups = list(batched(range(actuator_count), _ACTUATORS_PER_GROUP, strict=False))
    process_limit = min(len(os.sched_getaffinity(0)), _MAX_CONCURRENT_CELLS // prepared_case.cell_count)
    solver_count = max(1, process_limit // prepared_case.case.config.control.ranks)
    prepared_case.get_developed_directory()  # runs the warm-up before the threads and the progress bar start
    with (
        create_progress_bar("Verifying actuators (once)", actuator_count, "actuators") as progress_bar,
        ThreadPoolExecutor(solver_count) as executor,
    ):
        verify_group = partial(_verify_group, prepared_case, mesh, progress_bar.update)
        if len(groups) == 1:  # stay in this thread, because KeyboardInterrupt is not raised in the executor's threads
            return verify_group(groups[0])
        return list(chain.from_iterable(executor.map(verify_group, groups)))


def _verify_group(
    prepared_case: PreparedCase, mesh: PolyMesh, on_verified: Callable[[], object], actuator_indices: tuple[int, ...]
) -> list[bool]:
    case = prepared_case.case
    actuators = create_actuators(case.config)
    velocity_actuations = [
        actuation
        for actuation in prepared_case.actuators.patch_actuations
        if actuation.field_name == "U" and actuation.unit_responses.keys() & actuator_indices
    ]
    is_detected = []
    with closing(create_coupling(_add_flux_functions(prepared_case, velocity_actuations, mesh))) as coupling:
        try:
            neutral_result = _solve_test_period(
                coupling, prepared_case.actuators.neutral_action, velocity_actuations, mesh
            )
        except SolverError as error:
            raise attribute_solver_error(error, prepared_case, 1, "With the actuators at the neutral action") from None
        for index in actuator_indices:
            actuations = [actuation for actuation in velocity_actuations if index in actuation.unit_responses]
            test_action = _create_test_action(prepared_case, index, is_velocity=bool(actuations))
            try:
                result = _solve_test_period(coupling, test_action, actuations, mesh)
            except SolverError as error:
                circumstance = f"With actuators.{index} at the action {test_action[index]:.3g}"
                raise attribute_solver_error(error, prepared_case, 1, circumstance) from None
            with actuator_error_context(), case.config_error_context(f"actuators.{index}"):
                if actuators[index].requires_static_patches:
                    _require_static_patches(actuations, mesh, coupling.get_latest_time_directory())
                for patch_name, flux in result.fluxes.items():
                    _check_flux_change(mesh.get_patch(patch_name), flux, neutral_result.fluxes[patch_name])
                if result.field_hashes == neutral_result.field_hashes:
                    cause = actuators[index].describe_missing_effect()
                    raise InputError(f"the action never reaches the flow: {cause}. Actuate a different quantity.")
            is_detected.append(not np.array_equal(neutral_result.readings, result.readings))
            on_verified()
    return is_detected


def _create_test_action(prepared_case: PreparedCase, actuator_index: int, is_velocity: bool) -> np.ndarray:
    neutral_action = prepared_case.actuators.neutral_action
    offset = np.zeros_like(neutral_action)
    offset[actuator_index] = -_TEST_ACTION_AMPLITUDE if neutral_action[actuator_index] > 0 else _TEST_ACTION_AMPLITUDE
    if is_velocity and prepared_case.case.config.control.zero_mean:  # a closed domain cannot take one jet's flux
        offset -= offset.mean()
    return np.asarray(neutral_action + offset)


def _require_static_patches(actuations: list[PatchActuation], mesh: PolyMesh, time_directory: Path) -> None:
    """Raise `InputError` if the points of a patch in `time_directory` differ from those of `mesh`."""
    moved_mesh = PolyMesh(time_directory / "polyMesh", *mesh.directories)
    if not (time_directory / "polyMesh/points").exists() or len(moved_mesh.points) != len(mesh.points):
        return
    max_displacement = np.abs(moved_mesh.points - mesh.points).max()
    rounding_error = _NEGLIGIBLE_RELATIVE_DISPLACEMENT * np.abs(mesh.bounds).max()
    tolerance = max(rounding_error, _NEGLIGIBLE_MOTION_FRACTION * max_displacement)
    for actuation in actuations:
        corners = mesh.get_patch(actuation.patch_name).corners
        moved_corners = moved_mesh.get_patch(actuation.patch_name).corners
        if np.abs(moved_corners - corners).max() > tolerance:
            raise InputError(
                f"patch {actuation.patch_name} moves with the mesh, but a jet or a rotation sets a velocity in the "
                'frame at rest. Choose a static wall, or drive the motion with type = "entry".'
            )


def _add_flux_functions(prepared_case: PreparedCase, actuations: list[PatchActuation], mesh: PolyMesh) -> PreparedCase:
    """Return a copy of `prepared_case` with a function object that measures the flux through each actuated patch."""
    function_objects = dict(prepared_case.function_objects)
    for actuation in actuations:
        function_objects[_format_flux_function_name(mesh, actuation.patch_name)] = {
            "type": "surfaceFieldValue",
            "libs": FUNCTION_OBJECT_LIBRARIES,
            "regionType": "patch",
            "operation": "sum",
            **WRITE_EVERY_TIME_STEP,
            "fields": ["phi"],
            "writeFields": False,
            "log": False,
            "name": actuation.patch_name,
        }
    return replace(prepared_case, function_objects=function_objects)


def _format_flux_function_name(mesh: PolyMesh, patch_name: str) -> str:
    """Return a name with the patch's index, because a patch's name may have characters that a path must not have."""
    return f"drl_flux{list(mesh.boundary).index(patch_name)}"


def _solve_test_period(
    coupling: SolverCoupling, action: np.ndarray, actuations: list[PatchActuation], mesh: PolyMesh
) -> _TestResult:
    """Solve one period from the developed flow, with a linear ramp from the neutral action to `action`."""
    actuators = coupling.prepared_case.actuators
    knot_fractions = np.arange(actuators.knot_count + 1) / actuators.knot_count
    ramp = actuators.neutral_action + knot_fractions[1:, None] * (action - actuators.neutral_action)
    with full_scratch_disk_context():
        coupling.start_episode(1, write_fields=True)
        step_result = coupling.solve_period(ramp)
    time_directory = coupling.get_latest_time_directory()

    fluxes = {}
    if (time_directory / "phi").exists():
        knot_times = step_result.end_time + (knot_fractions - 1) * coupling.prepared_case.case.config.control.period
        for actuation in actuations:
            fluxes[actuation.patch_name] = _read_patch_flux(coupling, actuation, mesh, knot_times)
    readings = np.concatenate([[], *step_result.readings.values()])
    return _TestResult(_hash_solution(time_directory), readings, fluxes)


def _read_patch_flux(
    coupling: SolverCoupling, actuation: PatchActuation, mesh: PolyMesh, knot_times: np.ndarray
) -> _PatchFlux:
    patch = mesh.get_patch(actuation.patch_name)
    times, measured_flux = coupling.function_reader.read_table(
        _format_flux_function_name(mesh, patch.name), None
    ).values()
    knot_signals = (coupling.prepared_case.actuators.neutral_signals, *coupling.last_signals)
    knot_flux = [np.vecdot(actuation.compute_values(signals), patch.normals) @ patch.areas for signals in knot_signals]
    return _PatchFlux(measured=measured_flux, commanded=np.interp(times, knot_times, knot_flux))


def _hash_solution(time_directory: Path) -> dict[str, int]:
    """Return a hash of each written file without its boundary values: fields, particles, films and mesh points."""
    return {
        str(path.relative_to(time_directory)): hash(path.read_bytes().partition(b"\nboundaryField")[0])
        for path in time_directory.rglob("*")
        if path.is_file() and not path.is_relative_to(time_directory / "uniform")
    }


def _check_flux_change(patch: MeshPatch, flux: _PatchFlux, neutral_flux: _PatchFlux) -> None:
    """Require only proportionality to the commanded change, because a compressible solver measures mass flux."""
    expected = flux.commanded - neutral_flux.commanded[-1]
    actual = flux.measured - neutral_flux.measured[-1]
    flux_scale = max(np.abs(flux.commanded).max(), patch.areas.sum())
    if np.abs(expected).max() <= _NEGLIGIBLE_RELATIVE_FLUX * flux_scale:  # the velocity is tangential to the wall
        return
    is_proportional = actual @ expected > (1 - _FLUX_TOLERANCE) * np.linalg.norm(actual) * np.linalg.norm(expected)
    if not is_proportional:
        raise InputError(
            f"the action never reaches the flow: the flux through {patch.name} should change by {expected[-1]:.3g}, "
            f"but changes by {actual[-1]:.3g}. Either the solver does not update the flux, or another setting "
            "determines it, such as the pressure boundary condition."
        )
