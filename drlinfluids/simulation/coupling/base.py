"""The base class of couplings, which advance a stock OpenFOAM solver by one control period at a time."""

import math
import shutil
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from drlinfluids.common.filesystem import copy_writable
from drlinfluids.openfoam.decomposition import reconstruct_case
from drlinfluids.openfoam.dictionary_writer import append_entries, set_entries
from drlinfluids.openfoam.postprocessing import (
    OUTSIDE_MESH_VALUE,
    IncrementalTableReader,
    find_time_directories,
    format_time_name,
)
from drlinfluids.openfoam.process import OpenFoamProcess, ScratchDirectory, full_scratch_disk_context
from drlinfluids.openfoam.watchdog import SolverWatchdog
from drlinfluids.simulation.coupling.boundary_data import BoundaryDataWriter
from drlinfluids.simulation.coupling.case_editor import CaseEditor
from drlinfluids.simulation.coupling.restart_files import complete_latest_time_directory
from drlinfluids.simulation.errors import ProbeOutsideMeshError
from drlinfluids.simulation.prepared_case import PreparedCase
from drlinfluids.simulation.sensors.forces import ForceReader
from drlinfluids.simulation.sensors.function_objects import FunctionObjectReader, render_function_objects
from drlinfluids.simulation.sensors.probes import ProbeSet
from drlinfluids.simulation.time_series import ForcesByGroup

_DIVERGENCE_THRESHOLD = 1e30  # above any physical value, and close to the limit of float32
_END_TIME_TOLERANCE = 1e-3  # as a fraction of the period
_TABLE_WINDOW = 0.9999  # as a fraction of the period; excludes the last row of the previous period


@dataclass(frozen=True)
class StepResult:
    """The solver's output for one control period.

    Attributes:
        end_time: Solver time at the end of the period.
        readings: Probe values at `end_time`, by sensor index.
        forces: Force coefficients at each time step, by group name. Empty if the case has no forces.
    """

    end_time: float
    readings: dict[int, np.ndarray]
    forces: ForcesByGroup


class SolverCoupling(ABC):
    """Owns a working copy of the developed flow, and the solver process that runs in it.

    If the neutral action does not reproduce the case, the actuators take over only when control starts.

    Attributes:
        prepared_case: The case that is solved.
        working_directory: Directory of the working copy.
        solver: The most recently started solver process, or None if it has been stopped.
        boundary_data: Writer of the boundary values of actuated patches.
        function_reader: Reader of the tables that function objects wrote in the last period.
        last_signals: Actuator signals of the last period, shape (knots, actuators).
    """

    def __init__(self, prepared_case: PreparedCase, gate_probe: ProbeSet | None = None) -> None:
        """Create the working copy, after running the warm-up if its result is not cached.

        Args:
            prepared_case: The case to solve.
            gate_probe: Point and field for the function objects that block the solver after each period, or None to
                omit them.
        """
        stepping_config = prepared_case.case.config.control
        self.prepared_case = prepared_case
        self._actuators = prepared_case.actuators
        self._start_time = prepared_case.get_start_time()
        self._period = stepping_config.period
        self._rank_count = stepping_config.ranks
        self._watchdog = SolverWatchdog(stepping_config.timeout)

        self._scratch_directory = ScratchDirectory()
        self.working_directory = self._scratch_directory.path
        self._control_dict_path = self.working_directory / "system/controlDict"
        source_directories = [prepared_case.get_developed_directory()]
        if self._rank_count > 1:
            source_directories.append(prepared_case.get_decomposed_directory())
        with full_scratch_disk_context():
            for source_directory in source_directories:
                copy_writable(source_directory, self.working_directory)
        # The directories that contain the solver's time directories.
        self._rank_directories = sorted(self.working_directory.glob("processor*")) or [self.working_directory]
        self.boundary_data = BoundaryDataWriter(self.working_directory, self._actuators, self._start_time, self._period)
        self._case_editor = CaseEditor(self.working_directory, self._rank_directories, self._actuators)

        self.solver: OpenFoamProcess | None = None
        start_time_name = format_time_name(self._start_time)
        self.function_reader = FunctionObjectReader(
            self.working_directory, start_time_name, self.prepared_case.case.config
        )
        self.last_signals = np.empty((0, self._actuators.actuator_count))
        self._probe_readers: list[IncrementalTableReader] = []
        self._force_reader = ForceReader(self.working_directory, start_time_name, prepared_case.force_groups)
        self._max_period_count = 0
        self._period_number = 0  # of the period that is being solved or was solved last, counted from 1
        self._write_fields = False
        self._has_control_started = False

        if self._actuators.is_neutral_action_exact:
            self._case_editor.replace_boundary_conditions()
        self._append_function_objects(gate_probe)

    def start_episode(self, period_count: int, write_fields: bool = False) -> None:
        """Stop the solver, and reset the working copy to the developed flow.

        Args:
            period_count: Maximum number of control periods in the episode.
            write_fields: Whether to write the fields at the end of each period.
        """
        self.stop_solver()
        self._max_period_count = period_count
        self._write_fields = write_fields
        self._period_number = 0
        self._has_control_started = False
        self._delete_written_fields(keep_count=0)
        if not self._actuators.is_neutral_action_exact:
            self._case_editor.undo_edits()
        shutil.rmtree(self.working_directory / "postProcessing", ignore_errors=True)
        self.boundary_data.start_episode(period_count)
        self.boundary_data.write_knot(0, self._actuators.neutral_signals)

    def solve_period(self, actuation: np.ndarray, is_controlled: bool = True) -> StepResult:
        """Advance the solver by one control period.

        Args:
            actuation: Smoothed action at equally spaced knots, shape (knots, actuators). The last knot is at the end
                of the period.
            is_controlled: Whether control starts in this period, unless it has started earlier in the episode.

        Raises:
            SolverError: If the solver fails, times out, diverges or does not stop at the end of the period.
        """
        if is_controlled and not self._has_control_started:
            self._start_control()
        self._write_boundary_data(actuation)
        self._period_number += 1
        solver = self._advance_solver()
        end_time = self._compute_time(self._period_number)
        try:
            probe_tables = [reader.read_new_rows() for reader in self._probe_readers]
            forces = self._force_reader.read_new_forces()
        except FileNotFoundError as error:
            output_name = Path(error.filename).relative_to(self.working_directory)
            raise solver.create_error(f"did not write {output_name}: that function object did not run") from None

        # User-defined function objects may write fields too.
        if self._write_fields or self.prepared_case.function_objects:
            self._delete_written_fields(keep_count=1)
        self._validate_output(solver, end_time, probe_tables, forces)
        self.function_reader.select_period(end_time - _TABLE_WINDOW * self._period)
        readings = {
            probe_set.sensor_index: probe_set.extract_reading(table[0])
            for probe_set, table in zip(self.prepared_case.probe_sets, probe_tables, strict=True)
        }
        return StepResult(end_time, readings, forces)

    def get_latest_time_directory(self) -> Path:
        """Return the directory of the most recently written fields, after reconstructing those of a parallel run."""
        if self._rank_count > 1:
            reconstruct_case(self.working_directory)
        time_directories = find_time_directories(self.working_directory)
        return time_directories[max(time_directories)]

    def stop_solver(self) -> None:
        """Kill the solver process, if there is one."""
        if self.solver:
            self.solver.stop()
        self.solver = None

    def close(self) -> None:
        """Kill the solver process, and delete the working copy."""
        self.stop_solver()
        self._scratch_directory.close()

    @abstractmethod
    def _advance_solver(self) -> OpenFoamProcess:
        """Run the solver to the end of period `_period_number`, and return its process."""

    def _start_control(self) -> None:
        self._has_control_started = True
        if not self._actuators.is_neutral_action_exact:
            self.stop_solver()
            self._case_editor.replace_boundary_conditions()
        elif self.solver:
            self.solver.is_actuated = True

    def _run_solver_for_one_period(self) -> OpenFoamProcess:
        """Solve period `_period_number` in a new process, which writes the fields for the next one and exits."""
        shutil.rmtree(self.working_directory / "postProcessing", ignore_errors=True)
        self._delete_used_boundary_data()
        with self._launch_solver(self._period_number - 1, self._period_number, self._period) as solver:
            self._watchdog.wait_for_success(solver)
        end_time = self._compute_time(self._period_number)
        for rank_directory in self._rank_directories:
            self._require_end_time(solver, max(find_time_directories(rank_directory)), end_time)
            complete_latest_time_directory(rank_directory, end_time - self._period, format_time_name(end_time))
        self._delete_written_fields(keep_count=1)
        return solver

    def _launch_solver(self, start_period: int, end_period: int, write_interval: float) -> OpenFoamProcess:
        """Start a solver that runs from the end of `start_period` to the end of `end_period`."""
        start_time_name = format_time_name(self._compute_time(start_period))
        time_entries = {
            "startTime": float(start_time_name),
            "endTime": self._compute_time(end_period),
            "writeInterval": write_interval,
        }
        duration = (end_period - start_period) * self._period
        if duration < self.prepared_case.case.source.time_step:
            # A solver takes no step if the initial value of its adjustable time step is twice the duration.
            time_entries["deltaT"] = duration
        set_entries(self._control_dict_path, time_entries)
        self._probe_readers = [
            probe_set.create_reader(self.working_directory, start_time_name)
            for probe_set in self.prepared_case.probe_sets
        ]
        self._force_reader = ForceReader(self.working_directory, start_time_name, self.prepared_case.force_groups)
        self.function_reader = FunctionObjectReader(
            self.working_directory, start_time_name, self.prepared_case.case.config
        )
        solver_name = self.prepared_case.case.source.solver
        self.solver = OpenFoamProcess(self.working_directory, solver_name, rank_count=self._rank_count)
        self.solver.is_actuated = self._has_control_started
        return self.solver

    def _append_function_objects(self, gate_probe: ProbeSet | None) -> None:
        text = render_function_objects(
            self.prepared_case.function_objects,
            self.prepared_case.probe_sets,
            period=self._period,
            force_groups=self.prepared_case.force_groups,
            flow=self.prepared_case.case.config.flow,
            gate_probe=gate_probe,
        )
        append_entries(self._control_dict_path, text)

    def _write_boundary_data(self, actuation: np.ndarray) -> None:
        knot_indices = self._get_next_knot_indices()
        knot_times = np.array([self.boundary_data.compute_elapsed_time(index) for index in knot_indices])
        self.last_signals = self._actuators.compute_signals(actuation, knot_times)
        for knot_index, signals in zip(knot_indices, self.last_signals, strict=True):
            self.boundary_data.write_knot(knot_index, signals)

    def _delete_used_boundary_data(self) -> None:
        """Keep only the knots of the current period, and the preceding knot from which the solver interpolates."""
        self.boundary_data.delete_old_files(keep_count=self._actuators.knot_count + 1)

    def _delete_written_fields(self, keep_count: int) -> None:
        """Delete all time directories except that of the developed flow and the latest `keep_count`."""
        for parent_directory in {self.working_directory, *self._rank_directories}:
            written_directories = list(find_time_directories(parent_directory).values())[1:]
            for directory in written_directories[: len(written_directories) - keep_count]:
                shutil.rmtree(directory)

    def _validate_output(
        self, solver: OpenFoamProcess, end_time: float, probe_tables: list[np.ndarray], forces: ForcesByGroup
    ) -> None:
        for table in probe_tables:
            self._require_end_time(solver, table[0, 0] if len(table) == 1 else math.inf, end_time)
        coefficients = [np.array([series.cd, series.cl]) for series in forces.values()]
        if not all((np.abs(values) < _DIVERGENCE_THRESHOLD).all() for values in (*probe_tables, *coefficients)):
            for probe_set, table in zip(self.prepared_case.probe_sets, probe_tables, strict=True):
                self._require_probes_in_mesh(probe_set, table[0])
            raise solver.create_error(
                f"diverged: at t = {end_time:g} it wrote values that are not finite or exceed {_DIVERGENCE_THRESHOLD:g}"
            )

    def _require_end_time(self, solver: OpenFoamProcess, actual_time: float, end_time: float) -> None:
        if abs(actual_time - end_time) > _END_TIME_TOLERANCE * self._period:
            raise solver.create_error(
                f"did not stop at the end of the period, t = {end_time:g}. If it does not adjust its time step, "
                "control.period must be a multiple of deltaT"
            )

    def _require_probes_in_mesh(self, probe_set: ProbeSet, row: np.ndarray) -> None:
        """Raise `ProbeOutsideMeshError` if `row`, which starts with the time, marks a probe as outside the mesh."""
        values = row[1:].reshape(len(probe_set.points), -1)
        point_indices = np.flatnonzero((values == OUTSIDE_MESH_VALUE).all(axis=1))
        if not len(point_indices):
            return
        point = probe_set.points[point_indices[0], self.prepared_case.solved_axes]
        suffix = f", as do {len(point_indices) - 1} more" if len(point_indices) > 1 else ""
        error = ProbeOutsideMeshError(
            f"sensors.{probe_set.sensor_index}: at t = {row[0]:g} the probe at {point.round(9).tolist()} lies outside "
            f"the moving mesh or inside a body{suffix}. Choose points that are in the fluid at all times."
        )
        error.sensor_index = probe_set.sensor_index
        error.point_indices = tuple(point_indices.tolist())
        raise error

    def _get_next_knot_indices(self) -> range:
        """Return the knots of the period after `_period_number`."""
        first_index = self._period_number * self._actuators.knot_count + 1
        return range(first_index, first_index + self._actuators.knot_count)

    def _compute_time(self, period_number: int) -> float:
        """Return the solver time at the end of `period_number`."""
        return self._start_time + period_number * self._period
