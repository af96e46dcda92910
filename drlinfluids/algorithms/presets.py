"""Loading and validation of agent presets."""

import logging
from pathlib import Path
from typing import Any

from drlinfluids.algorithms.config import AgentConfig
from drlinfluids.algorithms.registry import ALGORITHMS
from drlinfluids.common.errors import InputError, format_suggestion
from drlinfluids.common.filesystem import StrPath
from drlinfluids.config.loader import ConfigOverrides, find_shipped_presets, read_preset, read_toml

logger = logging.getLogger(__name__)

_PRESET_KIND = "control"
_BUDGET_KEYS = ("actions", "patience")  # A resumed run may change these, so a difference is not refused.


def validate_agent_config(
    data: dict[str, Any], source: object, overrides: ConfigOverrides | None = None
) -> AgentConfig:
    """Validate `data` against the configuration class of the algorithm that it names.

    Args:
        data: The keys and values of a preset.
        source: The origin of `data`, for error messages.
        overrides: Values that replace those in `data`.

    Raises:
        InputError: If the algorithm is unknown, or a key or value is invalid.
    """
    algorithm = str(data.get("algorithm"))
    if algorithm not in ALGORITHMS:
        suggestion = format_suggestion(algorithm, ALGORITHMS)
        raise InputError(f"{source}: algorithm: unknown value {algorithm!r}. {suggestion}")
    return ALGORITHMS[algorithm].config_class.validate_config(data, source, overrides)


def load_agent_config(
    agent: StrPath, case_agent_tables: dict[str, dict[str, Any]], overrides: ConfigOverrides
) -> AgentConfig:
    """Read a preset, and apply the case's table for that preset and then `overrides`.

    For a file that extends a preset, the case's table for the extended preset applies below the file's own values.

    Args:
        agent: The name of a shipped preset, or the path of a preset file.
        case_agent_tables: The ``[agents.<name>]`` tables of control.toml, by preset name.
        overrides: The user's overrides, without the prefix ``agent.``.

    Raises:
        InputError: If a preset is unknown, or a key or value is invalid.
    """
    shipped_presets = find_shipped_presets(_PRESET_KIND)
    unknown_names = sorted(case_agent_tables.keys() - shipped_presets)
    if unknown_names:
        suggestion = format_suggestion(unknown_names[0], shipped_presets)
        raise InputError(f"control.toml: agents.{unknown_names[0]}: no such preset. {suggestion}")
    data = read_preset(agent, _PRESET_KIND)
    table_name, file_values = _read_preset_file(agent)
    data |= case_agent_tables.get(table_name, {}) | file_values
    data.pop("case", None)
    _reject_keys_of_other_algorithms(overrides, str(data.get("algorithm")))
    return validate_agent_config(data, f"agent {agent}", overrides)


def load_resumed_agent_config(
    agent: StrPath,
    stored_preset: dict[str, Any],
    case_agent_tables: dict[str, dict[str, Any]],
    overrides: ConfigOverrides,
) -> AgentConfig:
    """Return the configuration that ``--resume --agent`` requests. Only `overrides` changes the run's step budget.

    Args:
        agent: The name of a shipped preset, or the path of a preset file.
        stored_preset: The run's configuration, which supplies the keys that a file does not set.
        case_agent_tables: The ``[agents.<name>]`` tables of control.toml, by preset name.
        overrides: The user's overrides, without the prefix ``agent.``.

    Raises:
        InputError: If a preset is unknown, or a key or value is invalid.
    """
    data = load_agent_config(agent, case_agent_tables, {}).model_dump()
    _, file_values = _read_preset_file(agent)
    if file_values and data["algorithm"] == stored_preset["algorithm"]:
        data = stored_preset | file_values
    for key in _BUDGET_KEYS:
        data[key] = stored_preset[key]
        if key not in overrides and file_values.get(key, data[key]) != data[key]:
            message = "The run keeps agent.%s = %s. To use the value of %s, pass --set agent.%s=%s."
            logger.warning(message, key, data[key], agent, key, file_values[key])
    return validate_agent_config(data, f"agent {agent}", overrides)


def read_preset_case_overrides(agent: StrPath) -> dict[str, Any]:
    """Return the overrides of control.toml in a preset's ``[case]`` table, by dotted keys.

    Args:
        agent: The name of a shipped preset, or the path of a preset file.

    Raises:
        InputError: If the preset cannot be read, or its key ``case`` is not a table.
    """
    case_table = read_preset(agent, _PRESET_KIND).get("case", {})
    if not isinstance(case_table, dict):
        raise InputError(f"agent {agent}: case: expected a table of overrides for control.toml, got {case_table!r}.")
    return _flatten_table(case_table)


def _reject_keys_of_other_algorithms(overrides: ConfigOverrides, algorithm: str) -> None:
    for key in overrides:
        names = [name for name, entry in ALGORITHMS.items() if key in entry.config_class.model_fields]
        if names and algorithm in ALGORITHMS and algorithm not in names:
            raise InputError(f"agent.{key} is not a key of {algorithm}. Remove it, or pass --agent {names[0]}.")


def _read_preset_file(agent: StrPath) -> tuple[str, dict[str, Any]]:
    """Return the name of the shipped preset that `agent` is or extends, and the agent keys that a user's file sets."""
    name = str(agent).casefold()
    if name in find_shipped_presets(_PRESET_KIND):
        return name, {}
    values = read_toml(Path(agent))
    values.pop("case", None)
    return str(values.pop("extends", "")).casefold(), values


def _flatten_table(table: dict[str, Any], key_prefix: str = "") -> dict[str, Any]:
    values_by_dotted_key = {}
    for key, value in table.items():
        if isinstance(value, dict):
            values_by_dotted_key.update(_flatten_table(value, f"{key_prefix}{key}."))
        else:
            values_by_dotted_key[key_prefix + key] = value
    return values_by_dotted_key
