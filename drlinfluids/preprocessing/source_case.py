"""Read a user's OpenFOAM case: its solver, its scripts and its start time."""

import math
import re
import shutil
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from drlinfluids.common.errors import InputError
from drlinfluids.config.control import MeshConfig
from drlinfluids.openfoam.dictionary_reader import parse_entries, read_entries, read_expanded_entries
from drlinfluids.openfoam.dictionary_syntax import decode_text
from drlinfluids.openfoam.dictionary_writer import format_value
from drlinfluids.openfoam.installation import get_installation
from drlinfluids.openfoam.postprocessing import find_time_directories
from drlinfluids.preprocessing.foundation.detection import is_foundation_case, select_application
from drlinfluids.preprocessing.scripts.evidence import get_field_name
from drlinfluids.preprocessing.scripts.parser import (
    CONTROL_DICT_SOLVER,
    ORIGINAL_DIRECTORY_PATTERN,
    ParsedScript,
    find_preparing_script,
    parse_case_scripts,
)
from drlinfluids.preprocessing.scripts.programs import describe_non_flow_program, solves_transient_flow
from drlinfluids.preprocessing.scripts.runner import ScriptResult, create_script_required_error, run_script
from drlinfluids.preprocessing.scripts.steps import RESTORE_FIELDS_STEP

# OpenFOAM's tutorials store a field that a utility modifies under a name such as alpha.orig.
ORIGINAL_SUFFIXES = (".orig", ".org")

_STEADY_SCHEME_PATTERN = re.compile(r"\b(steadyState|localEuler|CoEuler|SLTS)\b")
_TRUE_SWITCH_PATTERN = re.compile(r"true|yes|on|any|t|y|-?[1-9]\d*", re.IGNORECASE)
_CONTROL_DICT_KEYS = (
    "application",
    "solver",
    "deltaT",
    "adjustTimeStep",
    "startFrom",
    "startTime",
    "endTime",
    "OptimisationSwitches",
)


@dataclass(frozen=True)
class SourceCase:
    """A read-only view of a user's OpenFOAM case.

    Attributes:
        directory: The case directory.
        mesh_config: The selected `[mesh.NAME]` table, which may override the solver and the time step.
        function_file_names: The names of files, such as surfaces, that the `[functions.NAME]` tables may use.
    """

    directory: Path
    mesh_config: MeshConfig
    function_file_names: tuple[str, ...] = ()

    @cached_property
    def script_result(self) -> ScriptResult | None:
        """The result of the script that the mesh table names, which is run in a copy on first use."""
        script_name = self.mesh_config.script
        if not script_name:
            return None
        statements = parse_case_scripts(self.directory).statements
        script_indices = [
            index for index, item in enumerate(statements) if script_name.removeprefix("./") in item.script_names
        ]
        earlier_statements = statements[: min(script_indices, default=0)]
        earlier_commands = [item.command for item in earlier_statements if not item.is_shell_syntax]
        if set(earlier_commands) - {RESTORE_FIELDS_STEP}:
            caller_name = earlier_statements[0].script_names[0]
            problem = f"{self.directory}: {caller_name} runs {earlier_commands} before {script_name}."
            raise create_script_required_error(problem, self.directory, caller_name)
        return run_script(self.directory, script_name, restores_fields=bool(earlier_commands))

    @property
    def input_directory(self) -> Path:
        """The directory from which the OpenFOAM files are read: the case, or its copy after the script."""
        return self.script_result.case_directory if self.script_result else self.directory

    @cached_property
    def allrun_script(self) -> ParsedScript:
        """The statements of the case's Allrun script, without those that the mesh table's script has covered."""
        if self.script_result and self.script_result.solver:
            return ParsedScript(solver=self.script_result.solver)
        script = parse_case_scripts(self.directory, str(self._control_entries.get("application", "")))
        # A script in the parent directory calls the case's script of the same name.
        script_name = Path(self.mesh_config.script or "").name
        covered_count = 0
        for index, statement in enumerate(script.statements):
            if script_name and (script_name in statement.script_names or f"./{script_name}" in statement.command):
                covered_count = index + 1
        return replace(script, statements=script.statements[covered_count:])

    @cached_property
    def control_dict(self) -> dict[str, Any]:
        """The solver and time entries of system/controlDict."""
        path = self.directory / "system/controlDict"
        entries = dict(self._control_entries)
        has_solver_entry = "application" in entries or "solver" in entries
        if self.script_result and self.script_result.solver:
            entries["application"] = self.script_result.solver
        elif not has_solver_entry and self.allrun_script.solver not in (None, CONTROL_DICT_SOLVER):
            entries["application"] = self.allrun_script.solver
        entries["application"] = self.mesh_config.solver or select_application(entries, path)
        if "deltaT" not in entries:
            raise InputError(f"{path} has no entry 'deltaT'.")
        for key in entries.keys() & {"deltaT", "startTime", "endTime"}:
            entries[key] = _parse_time(entries[key], f"{path}: {key}")
        return entries

    @property
    def solver(self) -> str:
        """The name of the solver's executable."""
        return format_value(self.control_dict["application"])

    @property
    def time_step(self) -> float:
        """The time step, or its initial value if the solver adjusts it."""
        time_step = self.mesh_config.time_step or float(self.control_dict["deltaT"])
        if time_step <= 0:
            raise InputError(
                f"{self.directory}/system/controlDict: deltaT: expected a positive number, but found {time_step:g}."
            )
        return time_step

    @cached_property
    def adjusts_time_step(self) -> bool:
        """Whether adjustTimeStep is enabled and the solver supports it."""
        is_enabled = _TRUE_SWITCH_PATTERN.fullmatch(str(self.control_dict.get("adjustTimeStep")).strip('"'))
        return bool(is_enabled) and _can_adjust_time_step(self.solver)

    @property
    def is_foundation(self) -> bool:
        """Whether the case was written for version 8 or later of openfoam.org's OpenFOAM."""
        return is_foundation_case(self.input_directory)

    @property
    def has_own_mesh(self) -> bool:
        """Whether the case has a mesh in constant/polyMesh."""
        return any(self.input_directory.glob("constant/polyMesh/faces*"))

    @property
    def has_replaced_mesh(self) -> bool:
        """Whether the mesh table selects another mesh than the case's own."""
        config = self.mesh_config
        return bool(config.block_mesh or config.poly_mesh or config.recipe or config.refinement != 1)

    @cached_property
    def start_time(self) -> float:
        """The time of the initial fields, according to startFrom and startTime."""
        available_times = self._field_directories.keys()
        start_from = self.control_dict.get("startFrom", "latestTime")
        start_time = float(self.control_dict.get("startTime", 0))
        if available_times and start_from != "startTime":
            start_time = max(available_times) if start_from == "latestTime" else min(available_times)
        elif available_times and start_time not in available_times and self.is_foundation:
            # The original DRLinFluids leaves the start time of its last control period in controlDict.
            start_time = min(available_times)
        if start_time not in available_times:
            raise self._create_missing_fields_error(start_time)
        return start_time

    @property
    def start_directory(self) -> Path:
        """The directory of the initial fields."""
        return self._field_directories[self.start_time]

    @property
    def starts_from_result(self) -> bool:
        """Whether the initial fields were written by an earlier run of the solver."""
        return self.start_time > min(self._field_directories)

    def require_transient(self) -> None:
        """Check that the case is a transient flow in a single region.

        Raises:
            InputError: If the solver solves no flow, the solver or the ddt scheme is steady, or the case has
                multiple regions.
        """
        # The first check avoids running the script of such a case.
        self._require_single_region(self.directory)
        self._require_single_region(self.input_directory)
        if not solves_transient_flow(self.solver):
            problem = (
                f"{self.directory}/system/controlDict: application: {self.solver} "
                f"{describe_non_flow_program(self.solver) or 'is a steady solver'}, but flow control requires a "
                "transient flow solver."
            )
            advice = "Use a solver such as pimpleFoam, with a ddt scheme such as backward in system/fvSchemes."
            if self.allrun_script.solver in (None, CONTROL_DICT_SOLVER):
                raise InputError(f"{problem} {advice}")
            problem += f" The case's script starts {self.allrun_script.solver}."
            raise self.create_unprepared_error(problem, advice)
        steady_scheme = _find_steady_scheme(self.input_directory)
        if steady_scheme:
            raise InputError(
                f"{self.directory}/system/fvSchemes: ddtSchemes/default: {steady_scheme} is a steady scheme, but flow "
                "control requires a transient one. Use Euler or backward."
            )

    def create_unprepared_error(self, problem: str, fallback_advice: str) -> InputError:
        """Return an error for a missing input, which advises running the script that is likely to create it.

        Args:
            problem: The sentences that say what is missing.
            fallback_advice: The advice if there is no such script, or if a script has already been run.
        """
        script_name = None if self.mesh_config.script else find_preparing_script(self.directory)
        if script_name:
            return create_script_required_error(problem, self.directory, script_name)
        return InputError(f"{problem} {fallback_advice}".strip())

    def _require_single_region(self, directory: Path) -> None:
        if (directory / "constant/regionProperties").exists():
            raise InputError(
                f"{self.directory}/constant/regionProperties: multi-region cases are not supported. Use only the "
                "fluid region."
            )

    @cached_property
    def _control_entries(self) -> dict[str, Any]:
        path = self.input_directory / "system/controlDict"
        if path.is_file():
            return read_entries(path, _CONTROL_DICT_KEYS)
        message = f"{self.directory} is not an OpenFOAM case: it has no system/controlDict."
        case_paths = sorted(self.directory.glob("*/system/controlDict"))
        if case_paths:
            raise InputError(f"{message} Its subdirectory {case_paths[0].parent.parent.name} is one.")
        if any(self.directory.glob("system*/")):
            raise self.create_unprepared_error(message, "")
        raise InputError(message)

    @cached_property
    def _field_directories(self) -> dict[float, Path]:
        """The time directories that contain files, by time. A directory such as 0.orig may stand for time 0."""
        time_directories = find_time_directories(self.input_directory)
        directories = {time: path for time, path in time_directories.items() if _list_file_names(path)}
        paths = sorted(self.input_directory.glob("0*/"), key=lambda path: (path.name != "0.orig", path.name))
        original_paths = [path for path in paths if re.fullmatch(ORIGINAL_DIRECTORY_PATTERN, path.name)]
        if original_paths and (0 not in directories or self._is_replaced(directories[0], original_paths[0])):
            directories[0.0] = original_paths[0]
        return directories

    def _is_replaced(self, zero_directory: Path, original_directory: Path) -> bool:
        """Return whether the original fields are used although the directory 0 exists."""
        if _list_file_names(zero_directory).isdisjoint(_list_file_names(original_directory)):
            return True  # It contains only the output of a mesh utility, such as cellLevel.
        # Beside the case's own mesh, 0 is the result of its script.
        is_script_result = self.has_own_mesh and not self.has_replaced_mesh and not self.mesh_config.script
        if is_script_result or self.mesh_config.prepare is not None:
            return False
        return any(statement.replaces_fields for statement in self.allrun_script.statements)

    def _create_missing_fields_error(self, start_time: float) -> InputError:
        problem = (
            f"{self.directory}/system/controlDict: startTime: there is no directory with fields for time "
            f"{start_time:g}."
        )
        if any(self.directory.glob("processor*/")):
            return InputError(f"{problem} Set startTime to a time that has one, or run reconstructPar.")
        if self._field_directories:
            problem += f" There are fields for: {', '.join(f'{time:g}' for time in self._field_directories)}."
            return self.create_unprepared_error(problem, "Set startTime to a time that has one.")
        return self.create_unprepared_error(problem, "Create the initial fields in the directory 0.")


def _list_file_names(directory: Path) -> set[str]:
    """Return the names of the visible files in a directory, without the suffixes of originals and compressed files."""
    paths = [path for path in directory.iterdir() if path.is_file() and not path.name.startswith(".")]
    return {get_field_name(path) for path in paths}


def _parse_time(value: object, location: str) -> float:
    try:
        time = float(str(value))
    except ValueError:
        time = math.nan
    if not math.isfinite(time):
        raise InputError(f"{location}: expected a finite number, but found {str(value)[:100]!r}.")
    return time


@cache
def _can_adjust_time_step(solver: str) -> bool:
    """Return whether a solver reads adjustTimeStep. The keyword is then compiled into its executable."""
    executable_path = shutil.which(solver, path=get_installation().get_environment(Path())["PATH"])
    if not executable_path:
        return True
    executable = Path(executable_path).read_bytes()
    return executable.startswith(b"#!") or b"adjustTimeStep" in executable


def _find_steady_scheme(case_directory: Path) -> str | None:
    """Return the name of the default ddt scheme, or of the scheme of every term without one, if it is steady."""
    path = case_directory / "system/fvSchemes"
    if not path.is_file():
        return None
    # The other schemes often contain macros, whose expansion takes a subprocess.
    schemes = parse_entries(decode_text(path.read_bytes())).get("ddtSchemes")
    if not isinstance(schemes, dict) or "default" not in schemes or re.search("[#$]", str(schemes)):
        schemes = read_expanded_entries(case_directory, path).get("ddtSchemes")
    if not isinstance(schemes, dict):
        return None
    default_scheme = str(schemes.pop("default", "none"))
    effective_schemes = list(schemes.values()) if default_scheme == "none" else [default_scheme]
    matches = [_STEADY_SCHEME_PATTERN.search(str(scheme)) for scheme in effective_schemes]
    return matches[0][0] if matches and matches[0] and all(matches) else None
