"""Select and run the steps that create a case's mesh and initial fields.

The steps are those of the case's Allrun script, which is parsed and not executed. If the case already has a mesh or
initialized fields, the steps whose results are present are omitted.
"""

import logging
import math
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path

from drlinfluids.common.errors import InputError, SolverError
from drlinfluids.openfoam.postprocessing import find_time_directories, format_time_name
from drlinfluids.preprocessing.scripts import evidence
from drlinfluids.preprocessing.scripts.parser import (
    CONTROL_DICT_SOLVER,
    PARENT_SCRIPT_NAME,
    ScriptStatement,
    find_preparing_script,
)
from drlinfluids.preprocessing.scripts.programs import (
    DICTIONARY_INITIALIZERS,
    FIELD_INITIALIZERS,
    INPUT_UTILITIES,
    MESH_GENERATORS,
    MESH_MODIFIERS,
    MESH_UTILITIES,
    ZONE_UTILITIES,
    is_steady_solver,
)
from drlinfluids.preprocessing.scripts.runner import create_script_required_error
from drlinfluids.preprocessing.scripts.steps import RESTORE_FIELDS_STEP, run_steps, split_step
from drlinfluids.preprocessing.source_case import SourceCase

logger = logging.getLogger(__name__)

# The dictionary that `block_mesh` selects gets a different name, because it may include system/blockMeshDict.
SELECTED_BLOCK_MESH_DICT = "system/blockMeshDict.chosen"

_SELECTED_BLOCK_MESH_STEP = f"blockMesh -dict {SELECTED_BLOCK_MESH_DICT}"
# The order of the cells has no effect on the flow.
_GEOMETRY_MODIFIERS = MESH_MODIFIERS - {"renumberMesh"}
# Without a script, it is unknown whether, how often and in which order these utilities are run.
_AMBIGUOUS_UTILITIES = ("extrudeMesh", "mirrorMesh", "refineMesh", "createBaffles", "createPatch")
_DICTIONARY_COPY_PATTERN = re.compile(
    r"cp (-\w+ )?(?P<source>[\w./-]+) (?P<target>constant/[\w.]+|system/(controlDict|fv[A-Z]\w+))"
)
_FIELD_COMMAND_PATTERN = re.compile(r"\b(mapFields|funkySet|set[A-Z]|\w+Initialise)|[ /]0/")


def find_preparation_steps(
    source: SourceCase, reproduces_mesh: Callable[[list[str]], bool] = lambda _: False
) -> list[str]:
    """Return the commands that create the mesh and the initial fields of a case.

    In order of precedence, these are the `prepare` list of control.toml, the steps of the case's Allrun script before
    the solver, and the utilities for which the case has a dictionary.

    Args:
        source: The user's case.
        reproduces_mesh: A function that returns whether the given steps create the mesh that the case has.

    Raises:
        InputError: If a step that the case needs cannot be determined or cannot be run without a shell.
    """
    mesh_config = source.mesh_config
    if mesh_config.prepare is not None:
        for step in mesh_config.prepare:
            split_step(step, allows_file_commands=False)
        replacements = {"blockMesh": _SELECTED_BLOCK_MESH_STEP} if mesh_config.block_mesh else {}
        return [replacements.get(step, step) for step in mesh_config.prepare]
    if source.has_replaced_mesh:
        return _find_steps_for_replaced_mesh(source)
    _validate_script_solver(source)
    _reject_decomposed_start_time(source)
    if source.has_own_mesh:
        return _find_steps_for_own_mesh(source, reproduces_mesh)

    statements = source.allrun_script.statements
    _require_supported(source, statements)
    _reject_pending_mapping(source)
    steps = _get_commands(source, statements)
    if not steps:
        return _find_default_steps(source)
    if not any(item.program_name in MESH_UTILITIES or "Mesh" in item.command for item in statements):
        return [*_find_default_mesh_steps(source), *steps]
    return steps


def run_preparation_steps(source: SourceCase, steps: list[str], working_directory: Path) -> None:
    """Run the commands that create the mesh and the initial fields in a working copy.

    Args:
        source: The user's case.
        steps: OpenFOAM utilities and file commands with their arguments, or "restore0Dir".
        working_directory: A working copy of `source`.

    Raises:
        InputError: If a step is malformed, is not allowed, or fails.
    """
    try:
        run_steps(steps, working_directory, working_directory / format_time_name(source.start_time))
    except SolverError as error:
        raise InputError(
            f"Cannot create the mesh of {source.directory}: {error}\nFix that error, or mesh the case yourself first."
        ) from None


def _find_steps_for_own_mesh(source: SourceCase, reproduces_mesh: Callable[[list[str]], bool]) -> list[str]:
    """Return the steps that have not been applied to the mesh in constant/polyMesh or to the fields."""
    statements = source.allrun_script.statements
    generator_index = _find_last_index(statements, MESH_GENERATORS)
    later_statements = statements[generator_index + 1 :]
    # After meshing in parallel, constant/polyMesh holds only the background mesh, whatever the logs say.
    is_decomposed = any(source.input_directory.glob("processor*/constant/polyMesh")) and not source.script_result
    may_be_background = is_decomposed and not statements and _has_utility_dictionary(source, "snappyHexMesh")
    if may_be_background and not source.starts_from_result and reproduces_mesh(["blockMesh"]):
        return _find_default_steps(source)
    uses_logs = not is_decomposed or generator_index < 0
    pending_modifiers = [
        statement
        for statement in later_statements
        if statement.program_name in _GEOMETRY_MODIFIERS
        and not (uses_logs and evidence.has_log(source.input_directory, statement.program_name))
    ]
    if pending_modifiers and generator_index >= 0:
        # The user may have run only the generator, or everything without keeping the logs.
        earlier_statements = statements[: generator_index + 1]
        is_parsed = all(statement.is_supported for statement in earlier_statements)
        if not is_parsed or not reproduces_mesh(_get_commands(source, earlier_statements)):
            pending_modifiers = []
    if not pending_modifiers or source.starts_from_result:
        return [*_find_pending_zone_steps(source), *_find_pending_field_steps(source)]

    _require_supported(source, later_statements)
    if generator_index >= 0:
        return _get_commands(source, statements)
    remaining_statements = [
        item for item in statements if item in pending_modifiers or item.program_name not in _GEOMETRY_MODIFIERS
    ]
    return _get_commands(source, tuple(remaining_statements))


def _find_steps_for_replaced_mesh(source: SourceCase) -> list[str]:
    """Return the steps for a mesh that the mesh table selects instead of the case's own."""
    statements = source.allrun_script.statements
    if not source.mesh_config.block_mesh:
        return [*_find_pending_zone_steps(source), *_find_pending_field_steps(source)]

    generators = [statement for statement in statements if statement.program_name in MESH_GENERATORS]
    has_modifier = any(statement.program_name in _GEOMETRY_MODIFIERS for statement in statements)
    if not has_modifier or any(generator.program_name != "blockMesh" for generator in generators):
        return [_SELECTED_BLOCK_MESH_STEP, *_find_pending_zone_steps(source), *_find_pending_field_steps(source)]
    if len(generators) != 1 or not all(statement.is_supported for statement in statements):
        raise InputError(
            f"block_mesh: {statements[0].script_names[0]} modifies the mesh after blockMesh, in steps that cannot be "
            'transferred to this mesh. List the steps in this table, as in prepare = ["blockMesh", "topoSet"].'
        )
    steps = _get_commands(source, statements)
    return [_SELECTED_BLOCK_MESH_STEP if step == generators[0].command else step for step in steps]


def _find_pending_zone_steps(source: SourceCase) -> list[str]:
    """Return the steps that define sets and zones, if the selected mesh lacks them."""
    poly_mesh = source.mesh_config.poly_mesh
    is_mesh_supplied = poly_mesh or not source.has_replaced_mesh
    mesh_directory = source.input_directory / (poly_mesh or "constant/polyMesh")
    if is_mesh_supplied and evidence.has_topo_set_output(source.input_directory, mesh_directory):
        return []
    statements = source.allrun_script.statements
    if not statements:
        return ["topoSet"] if _is_output_used(source, "topoSet") else []
    # The sets that precede another mesh utility are its input.
    final_statements = statements[_find_last_index(statements, _GEOMETRY_MODIFIERS) + 1 :]
    zone_statements = tuple(statement for statement in final_statements if statement.program_name in ZONE_UTILITIES)
    _require_supported(source, zone_statements)
    return _get_commands(source, zone_statements)


def _find_pending_field_steps(source: SourceCase) -> list[str]:
    """Return the steps that write fields or dictionaries, without those whose results the case already contains."""
    statements = source.allrun_script.statements
    generator_index = _find_last_index(statements, MESH_GENERATORS)
    pending_statements = []
    for index, statement in enumerate(statements):
        follows_generator = index > generator_index
        if _is_input_pending(source, statement) or (follows_generator and _is_field_step_pending(source, statement)):
            pending_statements.append(statement)
        elif follows_generator and not statement.is_supported and not statement.is_shell_syntax:
            message = (
                f"{source.directory}: `{statement.command[:100]}` in {statement.script_names[-1]} is not run, and the "
                f"case is used as it is. To run it, use `init --run-script {statement.script_names[0]}`, or set "
                f'script = "{statement.script_names[0]}" under [mesh.default] in control.toml.'
            )
            _log_once(logging.WARNING, message)
    _require_supported(source, tuple(pending_statements))
    steps = _get_commands(source, tuple(pending_statements))

    is_script_complete = statements and all(statement.is_supported for statement in statements)
    has_reached_solver = source.script_result and source.script_result.solver
    if is_script_complete or has_reached_solver or source.starts_from_result:
        return steps
    script_programs = {statement.program_name for statement in statements}
    for name in DICTIONARY_INITIALIZERS:
        is_pending = evidence.is_initializer_pending(source.input_directory, source.start_directory, name)
        if is_pending and name not in script_programs:
            _log_once(logging.INFO, f"{source.directory}: {name} is applied to the fields, for system/{name}Dict.")
            steps.append(name)
    return steps


def _is_input_pending(source: SourceCase, statement: ScriptStatement) -> bool:
    """Return whether a statement would still create or change one of the solver's dictionaries."""
    if statement.program_name in INPUT_UTILITIES:
        return not source.starts_from_result and not evidence.has_log(source.input_directory, statement.program_name)
    copy = _DICTIONARY_COPY_PATTERN.fullmatch(statement.command)
    if not copy:
        return False
    commands = [item.command for item in source.allrun_script.statements if item.command.endswith(f" {copy['target']}")]
    is_last_copy = statement.command == commands[-1]
    return is_last_copy and evidence.is_copy_pending(source.input_directory, copy["source"], copy["target"])


def _is_field_step_pending(source: SourceCase, statement: ScriptStatement) -> bool:
    """Return whether a statement may write initial fields, and they do not contain its result."""
    if source.starts_from_result or statement.is_shell_syntax:
        return False
    if statement.program_name in FIELD_INITIALIZERS:
        return evidence.is_initializer_pending(source.input_directory, source.start_directory, statement.command)
    if source.script_result and not statement.is_supported:
        return True  # It follows the script, so it has not been run in the copy.
    # If no transient solver follows, the script is that of the steady case from which this one was derived.
    is_precursor = source.allrun_script.solver and any(map(is_steady_solver, statement.command.split()))
    writes_fields = bool(is_precursor or _FIELD_COMMAND_PATTERN.search(statement.command))
    return writes_fields and not evidence.has_nonuniform_field(source.start_directory)


def _find_default_steps(source: SourceCase) -> list[str]:
    return [*_find_default_mesh_steps(source), RESTORE_FIELDS_STEP, *_find_pending_field_steps(source)]


def _find_default_mesh_steps(source: SourceCase) -> list[str]:
    """Return the mesh utilities for which a case without a meshing script has a dictionary."""
    legacy_dictionary_path = source.input_directory / "constant/polyMesh/blockMeshDict"
    if not _has_utility_dictionary(source, "blockMesh") and not legacy_dictionary_path.exists():
        problem = f"{source.directory} has no constant/polyMesh and no system/blockMeshDict."
        raise source.create_unprepared_error(problem, "Mesh it first.")

    steps = ["blockMesh"]
    if _has_utility_dictionary(source, "snappyHexMesh"):
        if _has_utility_dictionary(source, "surfaceFeatureExtract"):
            steps.append("surfaceFeatureExtract")
        steps.append("snappyHexMesh -overwrite")
    ambiguous_names = [name for name in _AMBIGUOUS_UTILITIES if _has_utility_dictionary(source, name)]
    has_topo_set = _has_utility_dictionary(source, "topoSet")
    if ambiguous_names in (["createPatch"], ["createBaffles"]) and _is_output_used(source, ambiguous_names[0]):
        return [*steps, *(["topoSet"] if has_topo_set else []), f"{ambiguous_names[0]} -overwrite"]
    if ambiguous_names:
        example_steps = [*steps, *(["topoSet"] if has_topo_set else [])]
        example_steps += [name if name == "extrudeMesh" else f"{name} -overwrite" for name in ambiguous_names]
        example_steps += [RESTORE_FIELDS_STEP, *_find_pending_field_steps(source)]
        example_text = ", ".join(f'"{step}"' for step in example_steps)
        raise InputError(
            f"{source.directory} has no mesh, and no Allrun script that says how system/{ambiguous_names[0]}Dict is "
            "applied. Mesh the case first, or list the steps in their order in control.toml, which init then "
            f"completes. For example:\n[mesh.default]\nprepare = [{example_text}]"
        )
    return [*steps, "topoSet"] if _is_output_used(source, "topoSet") else steps


def _validate_script_solver(source: SourceCase) -> None:
    """Check that the script starts the solver that controlDict names."""
    script_solver = source.allrun_script.solver
    is_explicit = source.mesh_config.solver or source.mesh_config.script
    if is_explicit or script_solver in (None, CONTROL_DICT_SOLVER, "foamRun", source.solver):
        return
    problem = (
        f"{source.directory}: its script starts {script_solver}, but `application` in controlDict is {source.solver}."
    )
    if not source.has_own_mesh:
        raise source.create_unprepared_error(f"{problem} Correct one of them, or follow the script.", "")
    _log_once(logging.WARNING, f"{problem} {source.solver} is used; mesh.default.solver selects another.")


def _reject_decomposed_start_time(source: SourceCase) -> None:
    """Raise an error if controlDict starts from the latest time, and only the processor directories have that time."""
    if source.mesh_config.script or source.control_dict.get("startFrom", "latestTime") != "latestTime":
        return
    directories = [*source.directory.glob("processor0/"), *source.directory.glob("processors*/")]
    latest_time = max((time for path in directories for time in find_time_directories(path)), default=-math.inf)
    if latest_time > source.start_time:
        raise InputError(
            f"{source.directory}/system/controlDict: startFrom: the latest time {latest_time:g} exists only in the "
            "processor directories, which are not read. To start from it, run `reconstructPar -latestTime`. Otherwise "
            f"move those directories away, or set `startFrom startTime; startTime {source.start_time:g};`."
        )


def _require_supported(source: SourceCase, statements: tuple[ScriptStatement, ...]) -> None:
    unsupported_statements = [statement for statement in statements if not statement.is_supported]
    if not unsupported_statements:
        return
    statement = unsupported_statements[0]
    problem = (
        f"{source.directory} is not prepared yet, and {statement.script_names[-1]} contains a command that is not a "
        f"supported OpenFOAM utility: `{statement.command[:100]}`."
    )
    is_parent_required = find_preparing_script(source.directory) == PARENT_SCRIPT_NAME
    script_name = PARENT_SCRIPT_NAME if is_parent_required else statement.script_names[0]
    raise create_script_required_error(problem, source.directory, script_name)


def _reject_pending_mapping(source: SourceCase) -> None:
    """Raise an error if the script in the parent directory maps the initial fields from another case."""
    is_unprepared = not source.allrun_script.statements and not source.mesh_config.script
    has_mapping = _has_utility_dictionary(source, "mapFields")
    if is_unprepared and has_mapping and find_preparing_script(source.directory) == PARENT_SCRIPT_NAME:
        problem = f"{source.directory} has a system/mapFieldsDict, so its initial fields come from another case."
        raise create_script_required_error(problem, source.directory, PARENT_SCRIPT_NAME)


def _get_commands(source: SourceCase, statements: tuple[ScriptStatement, ...]) -> list[str]:
    """Return the commands of statements, without a copy of a field such as 0/U.orig that has no counterpart yet."""
    commands = []
    for statement in statements:
        field_copy = re.fullmatch(r"(?:cp|mv) (?:-\w+ )?0/(\S+)\.ori?g(\.gz)? 0/\1(\.gz)?", statement.command)
        # `select_input_files` removes the suffix of such a field.
        if not field_copy or (source.start_directory / field_copy[1]).exists():
            commands.append(statement.command)
    return commands


def _find_last_index(statements: tuple[ScriptStatement, ...], program_names: frozenset[str]) -> int:
    """Return the index of the last statement that calls one of the programs, or -1."""
    return max((index for index, item in enumerate(statements) if item.program_name in program_names), default=-1)


def _has_utility_dictionary(source: SourceCase, utility_name: str) -> bool:
    return (source.input_directory / f"system/{utility_name}Dict").is_file()


def _is_output_used(source: SourceCase, utility_name: str) -> bool:
    return evidence.is_output_used(source.input_directory, source.start_directory, utility_name)


@cache
def _log_once(level: int, message: str) -> None:
    logger.log(level, "%s", message)
