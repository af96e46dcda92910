"""The file format of policies, mesher agents and checkpoints: safetensors, with JSON metadata in the header."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from drlinfluids.common.errors import InputError
from drlinfluids.common.filesystem import atomic_path

FORMAT_VERSION = 1

_HEADER_KEY = "drlinfluids"

type ArrayDict = dict[str, np.ndarray]


def add_key_prefix(prefix: str, arrays: Mapping[str, np.ndarray]) -> ArrayDict:
    """Return the arrays under the keys ``<prefix>/<key>``.

    Args:
        prefix: The prefix, without a trailing slash.
        arrays: The arrays by key.
    """
    return {f"{prefix}/{key}": array for key, array in arrays.items()}


def select_by_prefix(prefix: str, arrays: Mapping[str, np.ndarray]) -> ArrayDict:
    """Return the arrays whose keys start with ``<prefix>/``, with that prefix removed from the keys.

    Args:
        prefix: The prefix, without a trailing slash.
        arrays: The arrays by key.
    """
    key_prefix = f"{prefix}/"
    return {key.removeprefix(key_prefix): array for key, array in arrays.items() if key.startswith(key_prefix)}


def save_arrays(path: Path, kind: str, arrays: ArrayDict, metadata: dict[str, Any]) -> None:
    """Write arrays and their metadata into one file, so that one atomic rename replaces both.

    Args:
        path: The file to create or replace.
        kind: The type of the contents, such as ``policy``, which `load_arrays` checks.
        arrays: The arrays by key.
        metadata: JSON-serializable values to store in the header.
    """
    header = {_HEADER_KEY: json.dumps({"kind": kind, "format": FORMAT_VERSION, **metadata})}
    contiguous_arrays = {key: np.asarray(array, order="C") for key, array in arrays.items()}
    with atomic_path(path) as temporary_path, temporary_path.open("wb") as file:
        file.write(save(contiguous_arrays, header))
        file.flush()
        os.fsync(file.fileno())  # Without this, a power failure after the rename can leave an empty file.


def load_arrays(path: Path, kind: str) -> tuple[ArrayDict, dict[str, Any]]:
    """Read a file that `save_arrays` wrote.

    Args:
        path: The file to read.
        kind: The expected type of the contents.

    Returns:
        The arrays by key, and the metadata.

    Raises:
        InputError: If the file is unreadable, is of another kind, or has a newer format version.
    """
    try:
        with safe_open(path, "np") as file:
            header = file.metadata() or {}
            metadata = json.loads(header.get(_HEADER_KEY, "{}"))
            arrays = {key: file.get_tensor(key) for key in list(file.keys())}
    except (OSError, SafetensorError, ValueError) as error:
        raise InputError(f"Cannot read the {kind} {path}: {error}") from None
    actual_kind = metadata.pop("kind", None)
    if actual_kind != kind:
        raise InputError(f"{path} is not a {kind} of drlinfluids: its header has kind={actual_kind!r}.")
    version = metadata.pop("format")
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format {version}, but this version of drlinfluids reads formats up to {FORMAT_VERSION}. "
            "Upgrade drlinfluids to open it."
        )
    return arrays, metadata
