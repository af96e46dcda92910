"""Migrations of files that earlier releases stored. No other module handles a missing or outdated key."""

from pathlib import Path
from typing import Any

import numpy as np

from drlinfluids.common.array_file import ArrayDict
from drlinfluids.common.checkpointing import RUN_RECORD_FILE
from drlinfluids.common.filesystem import read_json
from drlinfluids.config.control import ControlConfig
from drlinfluids.envs.action_filter import ActionFilterSpec
from drlinfluids.envs.matching.actuator_effects import describe_actuator_effects
from drlinfluids.envs.observation_buffer import ObservationBufferSpec


def migrate_policy_metadata(metadata: dict[str, Any]) -> dict[str, Any]:
    """Add the keys that the metadata of a policy from an earlier release lacks.

    Args:
        metadata: The JSON header of a policy file, or the corresponding entry of a checkpoint.

    Returns:
        The metadata with every key of the current format. A specification that was not stored is None.
    """
    added_in_0_4 = {"action_filter": None, "observation_buffer": None, "actuator_effects": None}
    return added_in_0_4 | metadata


def complete_policy_metadata(metadata: dict[str, Any], run_directory: Path) -> dict[str, Any]:
    """Derive the specifications that the policy of a run from an earlier release lacks from the settings in run.json.

    Args:
        metadata: The JSON header of a policy file.
        run_directory: The directory of that file. If it is not a run, nothing is added.

    Raises:
        InputError: If run.json is required and invalid.
    """
    metadata = migrate_policy_metadata(metadata)
    record_path = run_directory / RUN_RECORD_FILE
    if metadata["actuator_effects"] or not record_path.is_file():
        return metadata
    settings = read_json(record_path).get("settings")
    if settings is None:
        return metadata
    config = ControlConfig.validate_config(settings, record_path)
    control = config.control
    neutral_action = _find_neutral_action(config, run_directory)
    filter_spec = ActionFilterSpec(control.smoothing, control.zero_mean, neutral_action, control.knots)
    return metadata | {
        "action_filter": metadata["action_filter"] or filter_spec.to_json(),
        "observation_buffer": ObservationBufferSpec.from_config(config).to_json(),
        "actuator_effects": [effect.to_json() for effect in describe_actuator_effects(config, mesh=None)],
    }


def _find_neutral_action(config: ControlConfig, run_directory: Path) -> tuple[float, ...]:
    """Return the neutral action of a run, or an empty tuple if it depends on the fields and the run is unfinished."""
    if all(actuator.type in ("jet", "rotation") for actuator in config.actuators):
        bounds = [actuator.bounds for actuator in config.actuators]
        return tuple((low + high) / (low - high) + 0.0 for low, high in bounds)  # adding 0.0 converts -0.0 to 0.0
    try:
        first_row = np.loadtxt(run_directory / "uncontrolled_actions.csv", delimiter=",", skiprows=1, max_rows=1)
    except OSError, ValueError:
        return ()
    return tuple(first_row[-len(config.actuators) :].tolist())


def migrate_checkpoint(
    arrays: ArrayDict, description: dict[str, Any], run_record: dict[str, Any]
) -> tuple[ArrayDict, dict[str, Any]]:
    """Add the keys that a checkpoint of an earlier release lacks.

    Args:
        arrays: The arrays of the checkpoint file.
        description: The JSON header of the checkpoint file.
        run_record: The contents of run.json, as it was when the checkpoint was written.

    Returns:
        The arrays and the description, with every key of the current format.
    """
    env_count = len(description["episodes"])
    added_in_0_2 = {
        "budget": run_record["preset"]["actions"],
        "seeds": [0] * env_count,
        "faults": [],
        "rewards": {},
    }
    added_in_0_4 = {
        "last_trial_end": -1,
        "policy_score": None,
        "policy_checksum": None,
        "episode_ids": list(range(env_count)),
        "episode_count": env_count,
        "trial_policies": [description.get("policy")] * env_count,
    }
    if run_record["preset"]["algorithm"] == "sac":
        arrays = {"backend/frozen": np.array(0)} | arrays
    return arrays, added_in_0_2 | added_in_0_4 | description
