"""The patches that turn with a zone of the multiple reference frame (MRF) model."""

import re
from pathlib import Path

import numpy as np

from drlinfluids.openfoam.dictionary_reader import (
    is_switched_off,
    parse_numbers,
    read_ascii_text,
    read_expanded_entries,
)
from drlinfluids.openfoam.dictionary_syntax import matches_regex, parse_name_list
from drlinfluids.openfoam.polymesh import PolyMesh


def find_rotating_zone(case_directory: Path, mesh: PolyMesh, patch_name: str) -> str | None:
    """Return the name of the MRF zone that sets the velocity of a patch, or None if there is none.

    Args:
        case_directory: A meshed case.
        mesh: Its mesh.
        patch_name: The name of the patch.
    """
    properties_path = case_directory / "constant/MRFProperties"
    zones_path = next(case_directory.glob("constant/polyMesh/cellZones*"), None)
    if not properties_path.exists() or zones_path is None:
        return None
    zones_text = read_ascii_text(zones_path)
    patch_labels = [patch_name, *mesh.get_patch_groups(patch_name)]
    for zone_name, zone in read_expanded_entries(case_directory, properties_path).items():
        if not isinstance(zone, dict) or "omega" not in zone or is_switched_off(zone):
            continue
        selectors = parse_name_list(zone.get("nonRotatingPatches", ""))
        if any(_matches_selector(selector, label) for selector in selectors for label in patch_labels):
            continue
        zone_cells = _parse_zone_cells(zones_text, zone.get("cellZone", zone_name))
        if np.isin(mesh.get_adjacent_cells(patch_name), zone_cells).any():
            return zone_name
    return None


def _matches_selector(selector: str, name: str) -> bool:
    """Only a quoted selector is a regular expression."""
    return matches_regex(selector[1:-1], name) if selector.startswith('"') else selector == name


def _parse_zone_cells(zones_text: str, cell_zone_name: str) -> np.ndarray:
    match = re.search(rf"(?<![^\s(]){re.escape(cell_zone_name)}\s*\{{[^}}]*?cellLabels[^(;]*\(([^)]*)\)", zones_text)
    return parse_numbers(match[1] if match else "")
