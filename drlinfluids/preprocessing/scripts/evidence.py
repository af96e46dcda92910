"""Decide from a case's files whether a preparation step has been run, or is needed."""

import re
from pathlib import Path

from drlinfluids.common.errors import InputError
from drlinfluids.openfoam.dictionary_reader import read_uncompressed_bytes
from drlinfluids.openfoam.dictionary_syntax import decode_text, remove_comments
from drlinfluids.preprocessing.scripts.programs import DICTIONARY_INITIALIZERS

_MAX_DICTIONARY_BYTES = 1_000_000
_FIELD_SUFFIX_PATTERN = re.compile(r"(\.ori?g)?(\.gz)?$")
# Mesh utilities write these fields.
_MESH_FIELD_NAMES = {
    "cellLevel",
    "pointLevel",
    "cellDist",
    "cellID",
    "nSurfaceLayers",
    "thickness",
    "thicknessFraction",
}


def get_field_name(path: Path) -> str:
    """Return the name of a field, without the suffixes of originals and compressed files.

    Args:
        path: The field's file.
    """
    return _FIELD_SUFFIX_PATTERN.sub("", path.name)


def has_log(case_directory: Path, program_name: str) -> bool:
    """Return whether a case has a log of a program. runApplication then skips that program.

    Args:
        case_directory: The case.
        program_name: The name of a utility.
    """
    patterns = (f"log*{program_name}*", f"{program_name}*.log", f"log*/*{program_name}*")
    return any(any(case_directory.glob(pattern, case_sensitive=False)) for pattern in patterns)


def has_topo_set_output(case_directory: Path, mesh_directory: Path) -> bool:
    """Return whether a mesh has a set or a zone that one of the case's topoSet dictionaries defines.

    Args:
        case_directory: The case.
        mesh_directory: A polyMesh directory.
    """
    names = {path.name.removesuffix(".gz") for path in mesh_directory.glob("sets/*")}
    for path in mesh_directory.glob("*Zones*"):
        names.update(decode_text(name) for name in re.findall(rb"(?m)^[ \t]*(\S++)\s*+\{\s*type\b", _read_bytes(path)))
    dictionary_paths = case_directory.glob("system/*topoSet*", case_sensitive=False)
    defined_names = {name for path in dictionary_paths for name in _read_defined_names(path)}
    return bool(names & defined_names if defined_names else names)


def has_nonuniform_field(field_directory: Path) -> bool:
    """Return whether a utility or a solver has written cell values to any field.

    Args:
        field_directory: A time directory, or 0.orig.
    """
    return any(_is_nonuniform(path) for _, path in _list_fields(field_directory))


def is_initializer_pending(case_directory: Path, field_directory: Path, command: str) -> bool:
    """Return whether a field initializer would write a field that does not contain its result yet.

    Args:
        case_directory: The case.
        field_directory: Its initial fields.
        command: One of `FIELD_INITIALIZERS`, with its arguments.
    """
    program_name = command.partition(" ")[0]
    field_names = {"U"}
    if program_name in DICTIONARY_INITIALIZERS:
        dictionary_option = re.search(r" -dict (\S+)", command)
        dictionary_name = dictionary_option[1].strip("\"'") if dictionary_option else f"system/{program_name}Dict"
        field_names = _read_words(case_directory / dictionary_name)
    # If the dictionary includes another file, any field may be named there.
    paths = [path for name, path in _list_fields(field_directory) if {name, "include"} & field_names]
    if not paths:
        return False
    if any(path.with_name(path.name + suffix).exists() for path in paths for suffix in (".orig", ".org")):
        return True  # A script restores such a field before each run.
    # An original is never the output of a utility, even if it has cell values.
    paths = [path for path in paths if not re.search(r"ori?g", f"{field_directory.name} {path.suffix}")]
    if program_name == "setExprBoundaryFields":
        return not any(b"nonuniform" in _read_bytes(path).partition(b"boundaryField")[2] for path in paths)
    return not any(map(_is_nonuniform, paths))


def is_copy_pending(case_directory: Path, source_name: str, target_name: str) -> bool:
    """Return whether copying a file would change a case.

    Args:
        case_directory: The case.
        source_name: The path of the file to copy, relative to the case.
        target_name: The path of the copy, relative to the case.
    """
    source_path = case_directory / source_name
    target_path = case_directory / target_name
    return source_path.is_file() and not target_path.is_dir() and _read_bytes(source_path) != _read_bytes(target_path)


def is_output_used(case_directory: Path, field_directory: Path, utility_name: str) -> bool:
    """Return whether the solver's input mentions a set, zone or patch that a utility's dictionary defines.

    Args:
        case_directory: The case.
        field_directory: Its initial fields.
        utility_name: A utility that reads system/<utility_name>Dict.
    """
    defined_names = _read_defined_names(case_directory / f"system/{utility_name}Dict")
    if not defined_names:
        return False
    paths = [*field_directory.iterdir(), *case_directory.glob("constant/*"), *case_directory.glob("system/*")]
    initializer_names = {f"{name}Dict" for name in DICTIONARY_INITIALIZERS}
    for path in paths:
        is_mesh_input = path.parent.name == "system" and path.name.endswith("Dict") and path.name != "controlDict"
        if (not is_mesh_input or path.name in initializer_names) and defined_names & _read_words(path):
            return True
    return False


def _list_fields(field_directory: Path) -> list[tuple[str, Path]]:
    """Return the name and the path of each field. A file such as U.orig only counts if there is no U."""
    paths_by_name: dict[str, Path] = {}
    for path in sorted(field_directory.iterdir(), key=lambda path: len(path.name)):
        if path.is_file() and path.name.removesuffix(".gz") not in _MESH_FIELD_NAMES:
            paths_by_name.setdefault(get_field_name(path), path)
    return list(paths_by_name.items())


def _is_nonuniform(path: Path) -> bool:
    return bool(re.search(rb"(?m)^[ \t]*internalField\s+nonuniform", _read_bytes(path)))


def _read_bytes(path: Path) -> bytes:
    """Return the decompressed contents of a file, or nothing if it is unreadable. Its reader reports that later."""
    try:
        return read_uncompressed_bytes(path)
    except OSError, InputError:
        return b""


def _read_dictionary_text(path: Path) -> str:
    if not path.is_file() or path.stat().st_size > _MAX_DICTIONARY_BYTES:
        return ""
    return remove_comments(decode_text(_read_bytes(path)))


def _read_defined_names(path: Path) -> set[str]:
    return set(re.findall(r"\bname\s+([\w.:-]+)", _read_dictionary_text(path)))


def _read_words(path: Path) -> set[str]:
    return set(re.findall(r"[\w.:-]+", _read_dictionary_text(path)))
