"""Complete the control.toml of a case, which may be missing or partial, and keep the user's text."""

import codecs
import json
import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from drlinfluids.common.errors import InputError
from drlinfluids.config.control import ControlConfig, MeshConfig
from drlinfluids.config.loader import BaseConfig, read_toml
from drlinfluids.openfoam.dictionary_syntax import decode_text
from drlinfluids.openfoam.dictionary_writer import FoamIdentifier

_REQUIRED_KEYS = ("flow.velocity", "flow.length", "control.period", "actuators", "sensors")


class _MeshTables(BaseConfig):
    mesh: dict[FoamIdentifier, MeshConfig] = {}


@dataclass(frozen=True)
class PartialControlFile:
    """The contents of a control.toml that need not have all required keys.

    Attributes:
        path: The path of the file, which need not exist.
        text: The text, with its original line endings. `encode_text` restores any bytes that are not UTF-8.
        data: The parsed text.
    """

    path: Path
    text: str
    data: dict[str, Any]

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read a control.toml. A missing file is treated as an empty one.

        Args:
            path: The path of the file.

        Raises:
            InputError: If the file is not valid TOML.
        """
        if not path.exists():
            return cls(path, "", {})
        data = read_toml(path)
        content = path.read_bytes()
        if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            return cls(path, content.decode("utf-16", errors="replace"), data)
        return cls(path, decode_text(content.removeprefix(codecs.BOM_UTF8)), data)

    @property
    def is_complete(self) -> bool:
        """Whether the file has every required key."""
        return all(self.get_value(key) is not None for key in _REQUIRED_KEYS)

    def get_value(self, dotted_key: str) -> Any:
        """Return the value of a key, or None if the file does not have it.

        Args:
            dotted_key: A key such as "flow.velocity".
        """
        value: Any = self.data
        for key in dotted_key.split("."):
            value = value.get(key) if isinstance(value, dict) else None
        return value

    def get_number(self, dotted_key: str) -> float | None:
        """Return the value of a key if it is a finite, non-negative number. Validation rejects other values later.

        Args:
            dotted_key: A key such as "flow.velocity".
        """
        value = self.get_value(dotted_key)
        return value if isinstance(value, int | float) and 0 <= value < float("inf") else None

    def read_mesh_config(self) -> ControlConfig:
        """Return a configuration that has only the validated mesh tables, which suffice to mesh the case.

        Raises:
            InputError: If a mesh table is invalid.
        """
        tables = _MeshTables.validate_config({"mesh": self.data.get("mesh", {})}, self.path)
        return ControlConfig.model_construct(mesh=tables.mesh)

    def read_actuator_locations(self) -> list[tuple[str, list[str]]]:
        """Return the type and the patch names of each actuator. Validation rejects malformed tables later."""
        tables = self.data["actuators"] if isinstance(self.data["actuators"], list) else []
        locations = []
        for table in tables:
            if isinstance(table, dict):
                patch_names = list(table["patches"]) if isinstance(table.get("patches"), dict) else []
                locations.append((str(table.get("type")), [*patch_names, str(table.get("wall"))]))
        return locations

    def with_missing_values(self, table_name: str, values: Mapping[str, Any]) -> Self:
        """Return this file with the values that a table lacks. The table is created if it does not exist.

        Args:
            table_name: The dotted name of the table, such as "mesh.default".
            values: The values, by key.

        Raises:
            InputError: If the table cannot be extended, as an inline table cannot.
        """
        missing_keys = [key for key in values if self.get_value(f"{table_name}.{key}") is None]
        if not missing_keys:
            return self
        lines = [f"{key} = {format_toml_value(values[key])}\n" for key in missing_keys]
        name_pattern = r"\s*\.\s*".join(f"[\"']?{name}[\"']?" for name in table_name.split("."))
        header = re.search(rf"(?m)^[ \t]*\[\s*{name_pattern}\s*\].*\n?", self.text)
        if header:
            text = self.text[: header.end()].removesuffix("\n") + "\n" + "".join(lines) + self.text[header.end() :]
        elif self.get_value(table_name) is None:
            return self.with_appended_text(f"[{table_name}]\n{''.join(lines)}")
        else:
            text = "".join(f"{table_name}.{line}" for line in lines) + self.text
        return self._with_text(text, f"{', '.join(missing_keys)} to {table_name}")

    def with_appended_text(self, text: str) -> Self:
        """Return this file with more tables at its end.

        Args:
            text: TOML that starts with a comment or a table header.

        Raises:
            InputError: If the result is not valid TOML.
        """
        separator = ""
        if self.text:
            separator = "\n" if self.text.endswith("\n") else "\n\n"
        return self._with_text(self.text + separator + text, "the missing tables")

    def _with_text(self, text: str, addition: str) -> Self:
        try:
            return type(self)(self.path, text, tomllib.loads(text))
        except tomllib.TOMLDecodeError as error:
            raise InputError(
                f"{self.path}: cannot add {addition}: {error}. Write each table under a header, such as [flow]."
            ) from None


def format_toml_value(value: Any) -> str:
    """Return a value as inline TOML.

    Args:
        value: A string, a number, or a list, array or dictionary of these.
    """
    if isinstance(value, str):
        return json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f")
    if isinstance(value, dict):
        items = [f"{_format_toml_key(key)} = {format_toml_value(item)}" for key, item in value.items()]
        return "{ " + ", ".join(items) + " }"
    if isinstance(value, list | tuple | np.ndarray):
        return "[" + ", ".join(map(format_toml_value, value)) + "]"
    return f"{value:.12g}"


def _format_toml_key(key: str) -> str:
    return key if re.fullmatch(r"[A-Za-z0-9_-]+", key) else format_toml_value(key)
