"""Translate the physical models and the solution controls of a case of openfoam.org's OpenFOAM."""

import re
from pathlib import Path
from typing import Any

from drlinfluids.common.errors import InputError
from drlinfluids.openfoam.dictionary_reader import read_expanded_entries
from drlinfluids.openfoam.dictionary_writer import append_entries, format_value, set_entries
from drlinfluids.preprocessing.foundation.text_files import read_dictionary_text, write_dictionary_text

_SOURCE_FILE_NAMES = ("constant/fvModels", "system/fvModels", "system/fvConstraints", "constant/fvConstraints")
_FV_OPTIONS_HEADER = "FoamFile { version 2.0; format ascii; class dictionary; object fvOptions; }"
_CONVERSION_REMEDY = "Remove it, or convert the case to openfoam.com's OpenFOAM."


def translate_properties(working_directory: Path) -> list[str]:
    """Write the files from which openfoam.com's solvers read turbulence, viscosity and source terms.

    Args:
        working_directory: A working copy, which is modified in place.

    Returns:
        A note for the user about each change.

    Raises:
        InputError: If the case uses a model that has no translation, and that the solver would ignore or misread.
    """
    notes = _translate_momentum_transport(working_directory) + _translate_source_terms(working_directory)
    if (working_directory / "constant/physicalProperties").exists():
        _reject_untranslated_motion(working_directory)
        notes += _translate_physical_properties(working_directory)
        notes += _translate_residual_controls(working_directory)
    return notes


def _read_entries(working_directory: Path, file_name: str) -> dict[str, Any]:
    """Return the entries of a dictionary without its header, or none if the file does not exist."""
    path = working_directory / file_name
    if not path.is_file():
        return {}
    entries = read_expanded_entries(working_directory, path)
    entries.pop("FoamFile", None)
    return entries


def _translate_momentum_transport(working_directory: Path) -> list[str]:
    source_path = working_directory / "constant/momentumTransport"
    if not source_path.exists():
        return []
    entries = _read_entries(working_directory, "constant/momentumTransport")
    simulation_type = entries.get("simulationType")
    if simulation_type in ("RAS", "LES"):
        viscosity_model = entries.get(simulation_type, {}).get("viscosityModel", "Newtonian")
        if viscosity_model != "Newtonian":
            raise InputError(
                f"constant/momentumTransport, {simulation_type}/viscosityModel: {viscosity_model} is not translated. "
                + _CONVERSION_REMEDY
            )
    text = read_dictionary_text(source_path)
    text = re.sub(r"\b(RAS|LES|laminar)(\s*\{[^{}]*?)\bmodel\b", r"\1\2\1Model", text)
    text = text.replace("generalisedNewtonian", "generalizedNewtonian")
    write_dictionary_text(source_path.with_name("turbulenceProperties"), text)
    return ["constant/momentumTransport is converted to turbulenceProperties."]


def _translate_physical_properties(working_directory: Path) -> list[str]:
    entries = _read_entries(working_directory, "constant/physicalProperties")
    viscosity_model = entries.get("viscosityModel", "constant")
    if "nu" not in entries or viscosity_model not in ("constant", "Newtonian"):
        raise InputError(
            "constant/physicalProperties: only an incompressible fluid with viscosityModel constant and an entry nu "
            "is translated. Convert the case to openfoam.com's OpenFOAM."
        )
    source_path = working_directory / "constant/physicalProperties"
    target_path = source_path.rename(source_path.with_name("transportProperties"))
    set_entries(target_path, {"transportModel": "Newtonian"})
    return ["constant/physicalProperties is converted to transportProperties."]


def _translate_source_terms(working_directory: Path) -> list[str]:
    """openfoam.com's solvers ignore fvModels and fvConstraints, so each entry is either translated or rejected."""
    options = {}
    notes = []
    for file_name in _SOURCE_FILE_NAMES:
        for name, entries in _read_entries(working_directory, file_name).items():
            if not isinstance(entries, dict):
                continue
            selection = entries.get("cellZone", entries.get("select", entries.get("selectionMode")))
            if entries.get("type") != "meanVelocityForce" or selection != "all" or "Ubar" not in entries:
                raise InputError(f"{file_name}, {name}: {entries.get('type')} is not translated. {_CONVERSION_REMEDY}")
            options[name] = {key: entries[key] for key in ("type", "Ubar", "relaxation") if key in entries}
            options[name] |= {"selectionMode": "all", "fields": ["U"]}
            notes.append(f"{file_name}, {name} is converted to an entry of constant/fvOptions.")
    if options:
        options_path = working_directory / "constant/fvOptions"
        options_path.write_text(_FV_OPTIONS_HEADER)
        for name, entries in options.items():
            append_entries(options_path, f"{format_value(name)} {format_value(entries)}")
    return notes


def _reject_untranslated_motion(working_directory: Path) -> None:
    """From version 10, mesh motion has another syntax, and from version 11 an MRF zone does not turn its walls."""
    for file_name in ("constant/dynamicMeshDict", "constant/MRFProperties"):
        if _read_entries(working_directory, file_name):
            raise InputError(f"{file_name} of openfoam.org is not translated. {_CONVERSION_REMEDY}")


def _translate_residual_controls(working_directory: Path) -> list[str]:
    """In openfoam.com's PIMPLE dictionary, residualControl ends the outer iterations and not the run."""
    path = working_directory / "system/fvSolution"
    if not path.is_file():
        return []
    original_text = read_dictionary_text(path)
    text = re.sub(r"\bresidualControl(?=\s*\{[^{}]*\})", "steadyResidualControl", original_text)
    text = text.replace("outerCorrectorResidualControl", "residualControl")
    if text == original_text:
        return []
    write_dictionary_text(path, text)
    return ["system/fvSolution: the residual controls are converted to those of openfoam.com."]
