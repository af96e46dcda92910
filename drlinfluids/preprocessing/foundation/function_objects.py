"""Translate the function objects of a case of openfoam.org's OpenFOAM."""

import re
from pathlib import Path

from drlinfluids.openfoam.dictionary_syntax import remove_comments
from drlinfluids.openfoam.installation import get_installation
from drlinfluids.preprocessing.foundation.text_files import read_dictionary_text, write_dictionary_text

_ARGUMENT_LIST = r"\((?P<arguments>(?:[^()]|\((?:[^()]|\([^()]*+\))*+\))*+)\)"
_INCLUDE_FUNCTION_PATTERN = re.compile(rf"(?m)^[ \t]*#includeFunc\s+(?P<name>\w+)(?:\s*{_ARGUMENT_LIST})?[^\n}}]*")
_NAMED_ARGUMENT_PATTERN = re.compile(r"(\w+)\s*=\s*((?:[^,()]|\((?:[^()]|\([^()]*+\))*+\))*+)")
_HEADER_PATTERN = re.compile(r"\bFoamFile\s*\{[^{}]*\}")

# The name of openfoam.com's template for each template of openfoam.org whose named arguments can be translated.
_TEMPLATE_NAMES = {
    "forceCoeffsIncompressible": "forceCoeffsIncompressible",
    "forcesIncompressible": "forcesIncompressible",
    "patchFlowRate": "flowRatePatch",
    "probes": "probes",
}
_ARGUMENT_KEYWORDS = {"patch": "name", "points": "probeLocations"}


def translate_function_objects(working_directory: Path) -> list[str]:
    """Move system/functions into controlDict, and translate or remove each ``#includeFunc`` that would fail.

    Args:
        working_directory: A working copy, which is modified in place.

    Returns:
        A note for the user about each change.
    """
    control_dict_path = working_directory / "system/controlDict"
    notes = _append_functions_file(control_dict_path)

    def translate_directive(directive: re.Match[str]) -> str:
        function_name = directive["name"]
        arguments = dict(_NAMED_ARGUMENT_PATTERN.findall(remove_comments(directive["arguments"] or "")))
        template_path = _find_template(working_directory, _TEMPLATE_NAMES.get(function_name, function_name))
        if template_path and not arguments and not re.search(r"\s", directive["arguments"] or ""):
            return directive[0]
        if template_path and arguments and function_name in _TEMPLATE_NAMES:
            return _format_function_object(function_name, template_path, arguments)
        notes.append(f"system/controlDict: removed the function object {function_name}, which this OpenFOAM lacks.")
        return ""

    text = _INCLUDE_FUNCTION_PATTERN.sub(translate_directive, read_dictionary_text(control_dict_path))
    write_dictionary_text(control_dict_path, text)
    return notes


def _append_functions_file(control_dict_path: Path) -> list[str]:
    """From version 12, OpenFOAM reads system/functions unless controlDict has a ``functions`` entry."""
    functions_path = control_dict_path.with_name("functions")
    control_text = read_dictionary_text(control_dict_path)
    if not functions_path.is_file() or re.search(r"\bfunctions\b", remove_comments(control_text)):
        return []
    write_dictionary_text(control_dict_path, f"{control_text}\nfunctions\n{{\n{_read_body(functions_path)}\n}}\n")
    return ["system/functions is moved into system/controlDict."]


def _find_template(working_directory: Path, function_name: str) -> Path | None:
    """Return the file that ``#includeFunc function_name`` reads, if this OpenFOAM has it and all that it includes."""
    etc_directory = get_installation().root_directory / "etc"
    local_path = working_directory / "system" / function_name
    if not local_path.is_file():
        return next((path for path in etc_directory.rglob(function_name) if path.is_file()), None)
    text = read_dictionary_text(local_path)
    if "caseDicts/functions/" in text:  # The name of the directory from version 12.
        text = text.replace("caseDicts/functions/", "caseDicts/postProcessing/")
        write_dictionary_text(local_path, text)
    included_names = re.findall(r'#includeEtc\s+"(.*?)"', text)
    return local_path if all((etc_directory / name).exists() for name in included_names) else None


def _format_function_object(function_name: str, template_path: Path, arguments: dict[str, str]) -> str:
    """Return a template's entries followed by the arguments, which replace the template's example values."""
    default_name = "_".join([function_name, *re.findall(r"\w+", arguments.get("patch", ""))])
    object_name = arguments.get("name", arguments.get("funcName", default_name)).strip()
    entries = [
        f"{_ARGUMENT_KEYWORDS.get(key, key)} {value.strip()};"
        for key, value in arguments.items()
        if key not in ("name", "funcName")
    ]
    return "\n".join([object_name, "{", _read_body(template_path), *entries, "}"])


def _read_body(path: Path) -> str:
    return _HEADER_PATTERN.sub("", remove_comments(read_dictionary_text(path)))
