"""The ``init`` command: write a control.toml for a user's OpenFOAM case."""

import copy
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from textwrap import indent
from typing import Any

from drlinfluids.common.errors import InputError, SolverError
from drlinfluids.common.filesystem import StrPath, atomic_path
from drlinfluids.common.templates import render_template
from drlinfluids.envs.gymnasium_env import RLOpenFOAM
from drlinfluids.envs.verification import verify_environment
from drlinfluids.openfoam.dictionary_syntax import encode_text
from drlinfluids.openfoam.postprocessing import find_time_directories
from drlinfluids.openfoam.process import ScratchDirectory
from drlinfluids.preprocessing.case import CONTROL_FILE_NAME, ControlCase
from drlinfluids.preprocessing.inference.case_inspector import CaseInspector
from drlinfluids.preprocessing.inference.config import DEFAULT_EPISODE_LENGTH, InferredConfig, propose_configs
from drlinfluids.preprocessing.inference.control_file import PartialControlFile, format_toml_value
from drlinfluids.preprocessing.mesh_builder import build_meshed_case
from drlinfluids.simulation.errors import (
    ActuationSolverError,
    ActuatorError,
    ProbeOutsideMeshError,
    actuator_error_context,
)
from drlinfluids.simulation.sensors.trial_run import solve_trial_step

# The factors on an actuator's limits that are tried in turn if the solver fails under actuation.
_LIMIT_FACTORS = (1, 0.2, 0.04)


def init(folder: StrPath, *, run_script: str | None = None) -> dict[str, Any]:
    """Write a control.toml that passes `check` into an OpenFOAM case, or complete a partial one.

    Args:
        folder: The directory of a transient OpenFOAM case.
        run_script: The name of a script in the case, such as "Allrun", that creates the mesh and the initial fields.
            It runs in a copy of the case, and is recorded in control.toml.

    Returns:
        The result that ``init --json`` prints, with the keys ``ok``, ``problems``, ``notes`` and ``path``.

    Raises:
        InputError: If control.toml is already complete, the case is steady or cannot be meshed, or no actuator works.
        SolverError: If the solver fails without any control.
    """
    case_directory = Path(folder).expanduser().resolve()
    control_file = _load_partial_file(case_directory / CONTROL_FILE_NAME, run_script)
    case = ControlCase(case_directory, control_file.read_mesh_config())
    case.source.require_transient()
    inspector = _inspect_case(case)
    completed_file, has_reward = _find_working_config(inspector, control_file)
    with atomic_path(completed_file.path) as temporary_path:
        temporary_path.write_bytes(encode_text(completed_file.text))

    notes = list(inspector.translation_notes)
    processor_directory = case_directory / "processor0"
    start_time = case.source.start_time
    if processor_directory.is_dir() and max(find_time_directories(processor_directory), default=0) > start_time:
        notes.append(
            "processor0 contains later times, which are not used. To start from one, run reconstructPar and set "
            "startTime in controlDict."
        )
    if inspector.pilot.is_time_step_growing and control_file.get_value("control.period") is None:
        notes.append("The time step was still growing when `init` stopped the solver. Review control.period.")
    if not has_reward:
        notes.append("The case has no obvious goal, so control.toml has no reward. Add one before you run `train`.")
    return {"ok": True, "problems": [], "notes": notes, "path": str(completed_file.path)}


def _load_partial_file(path: Path, script_name: str | None) -> PartialControlFile:
    control_file = PartialControlFile.load(path)
    if control_file.is_complete:
        raise InputError(f"{path} is already complete and is never overwritten. Edit it, or remove it first.")
    if script_name is None:
        return control_file
    control_file = control_file.with_missing_values("mesh.default", {"script": script_name})
    configured_name = control_file.get_value("mesh.default.script")
    if configured_name != script_name:
        raise InputError(f"{path}: mesh.default.script is {configured_name!r}, not {script_name!r}. Edit that key.")
    return control_file


def _inspect_case(case: ControlCase) -> CaseInspector:
    meshed_directory = build_meshed_case(case)
    try:
        return CaseInspector(case.source, meshed_directory)
    except SolverError:
        with ScratchDirectory() as output_directory:
            # If an entry of the case is invalid, this raises an error that names it.
            solve_trial_step(case, meshed_directory, "", output_directory)
        raise


def _find_working_config(inspector: CaseInspector, control_file: PartialControlFile) -> tuple[PartialControlFile, bool]:
    """Return the first completed file that passes the tests of `check`, and whether it defines a reward."""
    failures = []
    failure: Exception
    for config in propose_configs(inspector, control_file):
        if config.actuators is None:
            return _verify_config(inspector, control_file, config)
        for scaled_config in _reduce_limits(config):
            try:
                return _verify_config(inspector, control_file, scaled_config)
            except ActuationSolverError as error:
                failure = error
            except ActuatorError as error:
                failure = error
                break
            except (InputError, SolverError) as error:
                if not config.actuators.slots or control_file.data.keys() - {"mesh"}:
                    raise
                failure = error  # The case runs as it is, so it does not accept the new patches.
                break
        reason = str(failure).removeprefix(f"{control_file.path}: ")
        failures.append(f"- {config.actuators.description}\n{indent(reason, '  ')}")

    if failures:
        summary = "no actuator that `init` can infer works. It tried:\n" + "\n".join(failures)
    elif "forces" in control_file.data:
        summary = "[forces] defines a drag reward, but the case has no body on which `init` could put an actuator."
    else:
        summary = "there is no inlet, wall at rest, fixed boundary value or gravity that an actuator could drive."
    raise InputError(
        f"{inspector.source.directory}: {summary}\n"
        f"To drive another quantity, write only its [[actuators]] table to {CONTROL_FILE_NAME}, and run `init` again."
    )


def _reduce_limits(config: InferredConfig) -> Iterator[InferredConfig]:
    assert config.actuators
    for factor in _LIMIT_FACTORS:
        yield replace(config, actuators=config.actuators.with_scaled_limits(factor))


def _verify_config(
    inspector: CaseInspector, control_file: PartialControlFile, config: InferredConfig
) -> tuple[PartialControlFile, bool]:
    completed_file = _complete_file(inspector, control_file, config)
    case = ControlCase.from_data(inspector.source.directory, copy.deepcopy(completed_file.data))
    with actuator_error_context():  # The base mesh exists, so only a slot can be invalid.
        build_meshed_case(case)
    try:
        with RLOpenFOAM(case) as env:
            result = verify_environment(env)
            has_reward = env.control_problem.has_reward
    except ProbeOutsideMeshError as error:
        next_config = config.without_probes(error.point_indices)
        if next_config is None:
            raise
        return _verify_config(inspector, control_file, next_config)

    actuated_field = config.actuators.tables[0].get("field") if config.actuators else None
    if result.constant_sensor_indices and actuated_field not in (None, config.sensor_field):
        # The solver transports the actuated field in a prescribed flow.
        return _verify_config(inspector, control_file, replace(config, sensor_field=str(actuated_field)))
    return completed_file, has_reward


def _complete_file(
    inspector: CaseInspector, control_file: PartialControlFile, config: InferredConfig
) -> PartialControlFile:
    reference = config.reference
    values_by_table = {
        "flow": {"velocity": reference.velocity, "length": reference.length, "warm_up": config.warm_up},
        "control": {"period": config.period, "episode": config.episode_length},
    }
    for table_name, values in values_by_table.items():
        if table_name in control_file.data:
            control_file = control_file.with_missing_values(table_name, values)
    text = render_template(
        "control/control.toml",
        inspector=inspector,
        config=config,
        existing=control_file.data,
        default_episode_length=DEFAULT_EPISODE_LENGTH,
        toml=format_toml_value,
    )
    return control_file.with_appended_text(text.rstrip("\n") + "\n")
