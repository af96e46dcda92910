"""Decide which files OpenFOAM can read by convention, although no dictionary gives their paths.

A missing file would change the flow, whereas a superfluous one only changes a cache key. The rules therefore keep a
file if in doubt.
"""

import errno
import gzip
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from drlinfluids.common.errors import InputError
from drlinfluids.openfoam.dictionary_syntax import decode_text

GEOMETRY_DIRECTORY_NAMES = {"triSurface", "geometry", "extendedFeatureEdgeMesh"}
MESH_DIRECTORY_NAMES = {"polyMesh", "faMesh"}

_HEADER_BYTE_COUNT = 65_536
_HEADER_PATTERN = re.compile(rb"\bFoamFile\b[^{]*\{(?P<entries>[^}]*)|#include")
# Hidden files, the backups of editors, and the copies of file managers, such as "U (copy)" and "U - Copy".
_EDITOR_FILE_PATTERN = re.compile(r"\..*|#.*#|.*~|.*\.(bak|sw[op])\d*|.* (- )?(\(.*\)|copy( \d+)?)(\.\w+)?", re.I)
_BACKUP_PATTERN = re.compile(r"(.*[._-])?(bak|bkp|backup|old|orig|org|original|save|copy|tmp)\d*|.*\s.*", re.I)
_SYSTEM_FILE_PATTERN = re.compile(
    r"controlDict|f[av](Schemes|Solution|Options|Models|Constraints)|functions"
    r"|(decomposePar|optimisation|potential|mdEquilibration|mdTransportProperites|reducedUnits|precice)Dict"
)
_CONSTANT_FILE_PATTERN = re.compile(
    r"g|reactions|remapping|interfaces"
    r"|.*(Ref|Properties|Dict|Options|Models?|Constraints|Transport|Controls|Coeffs|List|Zones|Geometry|Systems|Thermo)"
)
_SUBDIRECTORY_PATTERN = re.compile(
    r"polyMesh|faMesh|finite-area|boundaryData|uniform|lagrangian|controlPoints|.*Region"
)


@dataclass
class MentionedNames:
    """The names that occur in the dictionaries and preparation steps of a case.

    Attributes:
        words: Every word, such as the name of a phase, a region or a surface.
        file_names: The last component of each string or value that may be a path.
        has_user_code: Whether the case runs a user's solver or library, whose conventions are unknown.
    """

    words: set[str] = field(default_factory=set)
    file_names: set[str] = field(default_factory=set)
    has_user_code: bool = False


def is_editor_file(name: str) -> bool:
    """Return whether a name is that of a hidden file, or of a backup that an editor or a file manager creates.

    Args:
        name: The name of a file or directory.
    """
    return bool(_EDITOR_FILE_PATTERN.fullmatch(name))


def has_conventional_name(name: str) -> bool:
    """Return whether OpenFOAM can read a file by convention, as far as its name shows.

    Args:
        name: The file's path in a working copy, such as ``constant/fvOptions``.
    """
    top_name, *inner_names = PurePosixPath(name).parts
    if not inner_names or any(map(_is_backup, inner_names)):
        return False
    if top_name == "system":
        return bool(_SYSTEM_FILE_PATTERN.fullmatch(inner_names[-1]))
    if top_name == "constant":
        return "boundaryData" in inner_names or bool(_CONSTANT_FILE_PATTERN.fullmatch(inner_names[-1]))
    return top_name[0].isdigit() and "." not in inner_names[-1]


def is_read_by_convention(name: str, path: Path, case_directory: Path, mentions: MentionedNames) -> bool:
    """Return whether a solver, a utility or a function object can read a file.

    Args:
        name: The file's path in a working copy, without ``.gz``. It starts with constant, system or a time.
        path: The file in the user's case.
        case_directory: The user's case.
        mentions: The names in the files that are known to be read.
    """
    top_name, *directory_names, file_name = PurePosixPath(name).parts
    if any(_is_backup(directory) and directory not in mentions.words for directory in directory_names):
        return False
    if file_name in mentions.file_names:
        return True
    if _is_backup(file_name):
        return not is_editor_file(file_name) and file_name in mentions.words
    if GEOMETRY_DIRECTORY_NAMES.intersection(directory_names):
        return file_name.partition(".")[0] in mentions.words
    if "boundaryData" in directory_names or mentions.has_user_code:
        return True
    if directory_names and not _is_read_directory(directory_names[0], case_directory, mentions):
        return False
    if top_name == "system":
        return bool(_SYSTEM_FILE_PATTERN.fullmatch(file_name))

    header = read_header(path)
    if _is_variant(file_name, path, header or {}, mentions):
        return False
    if top_name == "constant" and _CONSTANT_FILE_PATTERN.fullmatch(file_name.partition(".")[0]):
        return header is not None or "." not in file_name
    if header is None:
        return False
    is_other_dictionary = top_name == "constant" and not directory_names and header.get("class") == "dictionary"
    return not is_other_dictionary or file_name in mentions.words


def read_header(path: Path) -> dict[str, str] | None:
    """Return the entries of a file's FoamFile header, or None if it has none and includes none.

    Args:
        path: A file, which may be compressed.
    """
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            header = _HEADER_PATTERN.search(file.read(_HEADER_BYTE_COUNT))
    except OSError, EOFError, zlib.error:
        return None
    if not header:
        return None
    return dict(re.findall(r'(\w+)\s+"?([^";]*)"?\s*;', decode_text(header["entries"] or b"")))


def list_files(directory: Path, ancestors: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Yield the files under a directory in the order of their paths. Symbolic links are followed.

    Args:
        directory: The directory to search.
        ancestors: The resolved directories through which the search reached `directory`.

    Raises:
        InputError: If symbolic links form a loop.
    """
    ancestors = (*ancestors, directory.resolve())
    for path in sorted(directory.iterdir()):
        if _is_link_loop(path, ancestors):
            raise InputError(f"The symbolic link {path} -> {path.readlink()} forms a loop. Remove it.")
        if path.is_dir():
            yield from list_files(path, ancestors)
        elif path.is_file():
            yield path


def _is_link_loop(path: Path, ancestors: tuple[Path, ...]) -> bool:
    if not path.is_symlink():
        return False
    try:
        target_path = path.resolve(strict=True)
    except OSError as error:
        return error.errno == errno.ELOOP
    return any(ancestor.is_relative_to(target_path) for ancestor in ancestors)


def _is_backup(name: str) -> bool:
    return is_editor_file(name) or bool(_BACKUP_PATTERN.fullmatch(name))


def _is_read_directory(name: str, case_directory: Path, mentions: MentionedNames) -> bool:
    is_region = (case_directory / "constant" / name / "polyMesh").is_dir()
    return is_region or name in mentions.words or bool(_SUBDIRECTORY_PATTERN.fullmatch(name))


def _is_variant(file_name: str, path: Path, header: dict[str, str], mentions: MentionedNames) -> bool:
    """Return whether a file is another version of the file beside it, as U.slow is of U, but not U.air or U_0."""
    match = re.fullmatch(r"(?P<base>.+)\.(?P<suffix>[^.]+)", file_name)
    if not match and "object" in header:
        match = re.fullmatch(rf"(?P<base>{re.escape(header['object'])})[_-](?P<suffix>.+)", file_name)
    if not match or file_name in mentions.words or not path.with_name(match["base"]).is_file():
        return False
    # The suffix of a phase may be followed by that of an old time level or an average.
    phase_name = re.sub(r"(_0)+$|(Prime2)?Mean.*", "", match["suffix"])
    return phase_name not in ("0", "rgh") and phase_name not in mentions.words
