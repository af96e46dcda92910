"""Solve the first time steps of a case without control, to measure what its files do not state.

OpenFOAM then evaluates every inlet condition, the equation of state and the adjustable time step.
"""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from drlinfluids.common.errors import InputError
from drlinfluids.common.filesystem import copy_writable
from drlinfluids.openfoam.dictionary_reader import HEADER_BYTE_COUNT
from drlinfluids.openfoam.dictionary_syntax import is_foam_word
from drlinfluids.openfoam.dictionary_writer import append_entries, render_dictionary, set_entries
from drlinfluids.openfoam.fields import FieldFile, find_field_names
from drlinfluids.openfoam.polymesh import PolyMesh
from drlinfluids.openfoam.postprocessing import OUTSIDE_MESH_THRESHOLD, IncrementalTableReader, find_time_directories
from drlinfluids.openfoam.process import OpenFoamProcess, ScratchDirectory
from drlinfluids.openfoam.watchdog import SolverWatchdog
from drlinfluids.preprocessing.source_case import SourceCase

_WRITE_INTERVAL_STEPS = 3
# After this many steps, the run no longer waits for the time step to stop growing.
_MAX_STEP_COUNT = 100
_SAMPLE_CELL_COUNT = 9
# OpenFOAM multiplies an adjustable time step by 1.2 in each step, until it approaches the Courant limit.
_SETTLED_GROWTH_FACTOR = 1.15
_POLL_INTERVAL_SECONDS = 0.02
_UNLIMITED_END_TIME = 1e30


@dataclass(frozen=True)
class PilotResult:
    """The uncontrolled flow after a few time steps.

    Attributes:
        time_step: The last time step.
        is_time_step_growing: Whether the run reached its step limit before an adjustable time step stopped growing.
        samples: For rho and each initial volume field that the solver has, its values in a few cells after the first
            time step, of shape (cell_count, component_count).
        inner_points: The test points that are inside the mesh, of shape (point_count, 3).
        fields: The requested fields that the solver wrote, by name.
    """

    time_step: float
    is_time_step_growing: bool
    samples: dict[str, np.ndarray]
    inner_points: np.ndarray
    fields: dict[str, FieldFile]


def run_pilot(
    source: SourceCase, meshed_directory: Path, mesh: PolyMesh, test_points: np.ndarray, field_names: list[str]
) -> PilotResult:
    """Solve a few time steps in a scratch directory.

    Args:
        source: The user's case.
        meshed_directory: The cached working copy of `source`.
        mesh: The mesh in `meshed_directory`.
        test_points: Points that may be outside the mesh, of shape (point_count, 3).
        field_names: The fields whose boundary conditions are returned.

    Raises:
        InputError: If the solver does not sample any field.
        SolverError: If the solver fails.
    """
    cell_centers = mesh.cell_centers[np.linspace(0, mesh.cell_count - 1, _SAMPLE_CELL_COUNT).astype(int)]
    functions_text = render_dictionary(
        "control/pilot",
        volume_field_names=list(dict.fromkeys([*_find_volume_fields(meshed_directory), "rho"])),
        cell_centers=cell_centers,
        test_points=test_points,
    )
    with ScratchDirectory() as working_directory:
        copy_writable(meshed_directory, working_directory)
        control_dict_path = working_directory / "system/controlDict"
        append_entries(control_dict_path, functions_text)
        entries = {"endTime": _UNLIMITED_END_TIME, "writeControl": "timeStep", "writeInterval": _WRITE_INTERVAL_STEPS}
        set_entries(control_dict_path, entries)
        with OpenFoamProcess(working_directory, source.solver) as solver:
            times = _wait_for_settled_time_step(solver, working_directory)
        if len(times) < 2:
            raise InputError(
                f"{source.directory}: {source.solver} did not sample a field in two consecutive time steps, so it "
                "cannot be stepped. Flow control requires a finite-volume solver that runs function objects."
            )
        samples = {path.name: _read_first_sample(path, _SAMPLE_CELL_COUNT) for path in _find_tables(working_directory)}
        inner_points = test_points
        for path in working_directory.glob("postProcessing/drl_test_points/*/*"):
            inner_points = test_points[np.isfinite(_read_first_sample(path, len(test_points))[:, 0])]
        fields = {}
        _, *written_directories = find_time_directories(working_directory).values()
        for name in field_names:
            directories = [directory for directory in written_directories if (directory / name).exists()]
            if directories:
                fields[name] = FieldFile(directories[0], name, mesh)
    time_step = times[-1] - times[-2] if source.adjusts_time_step else source.time_step
    return PilotResult(time_step, _is_growing(times), samples, inner_points, fields)


def _find_volume_fields(meshed_directory: Path) -> list[str]:
    (time_directory,) = find_time_directories(meshed_directory).values()
    names = []
    for name in filter(is_foam_word, find_field_names(time_directory)):
        with (time_directory / name).open("rb") as file:
            if re.search(rb"\bclass\s+vol", file.read(HEADER_BYTE_COUNT)):
                names.append(name)
    return names


def _find_tables(working_directory: Path) -> list[Path]:
    return sorted(working_directory.glob("postProcessing/drl_pilot/*/*"))


def _wait_for_settled_time_step(solver: OpenFoamProcess, working_directory: Path) -> list[float]:
    """Return the time of each step, until fields are written and the time step has settled, or the solver exits."""
    times: list[float] = []
    reader = None
    for _ in SolverWatchdog(timeout=None).monitor_step(solver):
        has_exited = solver.wait_for_exit(_POLL_INTERVAL_SECONDS)
        if reader is None:
            reader = next(map(IncrementalTableReader, _find_tables(working_directory)), None)
        for row in reader.read_new_rows() if reader else []:
            times.append(float(row[0]))
            if len(times) > _WRITE_INTERVAL_STEPS and (len(times) >= _MAX_STEP_COUNT or not _is_growing(times)):
                return times
        if has_exited:
            break
    solver.wait_for_success()
    return times


def _is_growing(times: list[float]) -> bool:
    steps = np.diff(times[-3:])
    return bool(steps[-1] > _SETTLED_GROWTH_FACTOR * steps[0])


def _read_first_sample(path: Path, point_count: int) -> np.ndarray:
    rows = IncrementalTableReader(path).read_new_rows()
    if not len(rows):
        return np.full((point_count, 1), np.nan)
    values = rows[0, 1:].reshape(point_count, -1)
    return np.where(np.abs(values) < OUTSIDE_MESH_THRESHOLD, values, np.nan)
