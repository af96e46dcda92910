"""Translate a working copy of a case of openfoam.org or of the original DRLinFluids to standard entries."""

import re
from pathlib import Path

import numpy as np

from drlinfluids.common.errors import InputError
from drlinfluids.openfoam.dictionary_reader import parse_numbers
from drlinfluids.openfoam.dictionary_syntax import RawFoamText, decode_text
from drlinfluids.openfoam.fields import BoundaryCondition, FieldFile, format_nonuniform_value
from drlinfluids.openfoam.polymesh import MeshPatch, PolyMesh
from drlinfluids.openfoam.postprocessing import find_time_directories
from drlinfluids.preprocessing.foundation.function_objects import translate_function_objects
from drlinfluids.preprocessing.foundation.properties import translate_properties
from drlinfluids.preprocessing.foundation.text_files import read_dictionary_text, write_dictionary_text
from drlinfluids.preprocessing.foundation.units import convert_units

# Notes are stored with the cached mesh, and `init` searches them for this text to find the jets.
TRANSLATED_JET_NOTE = "is replaced by a no-slip wall, which a jet in control.toml can actuate"

_CUSTOM_LIBRARY_PATTERN = re.compile(r'"lib\w*(?:ParabolicVelocity|[iI]ncremental)\w*\.so"')
_CUSTOM_CONDITION_PATTERN = re.compile(rb"ParabolicVelocity|[iI]ncremental")
_JET_CONDITION_PATTERN = re.compile(r"(?i)jetParabolicVelocity|incremental\w+")
_VELOCITY_NAME_PATTERN = re.compile(r"U(_0)*")


def translate_dictionaries(working_directory: Path) -> list[str]:
    """Convert the dictionaries of a case that was written for openfoam.org's OpenFOAM.

    Args:
        working_directory: A working copy, which is modified in place.

    Returns:
        A note for the user about each change.

    Raises:
        InputError: If the case uses a unit or a model that has no translation.
    """
    notes = _translate_syntax(working_directory)
    notes += translate_properties(working_directory)
    notes += translate_function_objects(working_directory)

    control_dict_path = working_directory / "system/controlDict"
    text = read_dictionary_text(control_dict_path)
    libraries = _CUSTOM_LIBRARY_PATTERN.findall(text)
    if libraries:
        notes.append(f"system/controlDict: removed {', '.join(libraries)}, which stock conditions replace.")
    write_dictionary_text(control_dict_path, _CUSTOM_LIBRARY_PATTERN.sub("", text))
    return notes


def translate_boundary_conditions(working_directory: Path, mesh: PolyMesh) -> list[str]:
    """Replace the custom velocity conditions of the original DRLinFluids with fixedValue.

    Args:
        working_directory: A working copy with exactly one time directory, which is modified in place.
        mesh: The mesh of `working_directory`.

    Returns:
        A note for the user about each change.
    """
    (time_directory,) = find_time_directories(working_directory).values()
    notes = []
    # A case that was run with the backward scheme also has the old-time fields U_0 and U_0_0.
    for path in sorted(time_directory.iterdir()):
        if _VELOCITY_NAME_PATTERN.fullmatch(path.name) and _CUSTOM_CONDITION_PATTERN.search(path.read_bytes()):
            notes += _replace_custom_conditions(FieldFile(time_directory, path.name, mesh), mesh)
    return notes


def _translate_syntax(working_directory: Path) -> list[str]:
    """Convert units, named dimensions and #neg in every dictionary and field."""
    notes = []
    for path in sorted([*working_directory.glob("*/*"), *working_directory.glob("*/include*/*")]):
        if not path.is_file():
            continue
        original_text = decode_text(path.read_bytes())
        if "\0" in original_text:  # A binary file was written by OpenFOAM, in SI units.
            continue
        relative_path = path.relative_to(working_directory)
        try:
            text = convert_units(original_text)
        except InputError as error:
            raise InputError(f"{relative_path}: {error}") from None
        text = re.sub(r"#neg\s+(\$\w+)", r"#eval{ -(\1) }", text)
        if text != original_text:
            write_dictionary_text(path, text)
            notes.append(f"{relative_path}: units and directives are converted to those of openfoam.com.")
    return notes


def _replace_custom_conditions(velocity: FieldFile, mesh: PolyMesh) -> list[str]:
    replacements = {}
    notes = []
    for patch_name in mesh.find_patches_by_type("wall", "patch"):
        condition = velocity.get_boundary_condition(patch_name)
        condition_type = condition["type"]
        if condition_type == "inletParabolicVelocity":
            value = format_nonuniform_value(_compute_parabolic_profile(condition, mesh.get_patch(patch_name)))
            explanation = "is replaced by fixedValue with the same parabolic profile"
        elif _JET_CONDITION_PATTERN.fullmatch(condition_type):
            value = RawFoamText("uniform (0 0 0)")
            explanation = TRANSLATED_JET_NOTE
        else:
            continue
        replacements[patch_name] = {"type": "fixedValue", "value": value}
        notes.append(f"{velocity.format_entry_path(patch_name)}: {condition_type} {explanation}.")
    velocity.update_boundary_conditions(replacements)
    return notes


def _compute_parabolic_profile(condition: BoundaryCondition, patch: MeshPatch) -> np.ndarray:
    """Return the face velocities of an inletParabolicVelocity condition, of shape (face_count, 3)."""
    flow_direction = _parse_unit_vector(condition["n"])
    transverse_direction = _parse_unit_vector(condition["y"])
    corner_offsets = patch.corners @ transverse_direction
    center_offsets = patch.centers @ transverse_direction
    normalized_offsets = 2 * (center_offsets - corner_offsets.min()) / np.ptp(corner_offsets) - 1
    return np.outer(float(condition["maxValue"]) * (1 - normalized_offsets**2), flow_direction)


def _parse_unit_vector(text: str) -> np.ndarray:
    vector = parse_numbers(text)
    return vector / np.linalg.norm(vector)
