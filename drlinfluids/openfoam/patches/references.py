"""The entries of a dictionary that name patches, rewritten to select the same faces after walls have been split."""

import re
from collections.abc import Callable
from typing import Any

from drlinfluids.common.errors import InputError
from drlinfluids.openfoam.dictionary_reader import is_switched_off, parse_entries
from drlinfluids.openfoam.dictionary_syntax import (
    RawFoamText,
    matches_regex,
    parse_name_list,
    scan_list_dictionaries,
    scan_tokens,
)
from drlinfluids.openfoam.dictionary_writer import format_value
from drlinfluids.openfoam.patches.layout import PatchLayout

type Entries = dict[str, Any]

# Keywords such as patches, nonRotatingPatches and preservePatches.
_LIST_KEY_PATTERN = re.compile(r"(patches|\w+Patches)")
# The keywords whose readers look up exactly one patch, or pairs of patches.
_SINGLE_PATCH_KEY_PATTERN = re.compile(
    r"(patch|(sample|inlet|outlet|cyclic|nonOverlap|neighbour|fs|master|slave)Patch)(Name)?"
    r"|recyclePatches|definedPatchRadii"
)
# The wall collision models of particles that have one subdictionary for each patch.
_PATCH_KEYED_DICTIONARY_PATTERN = re.compile(r"wallLocal\w+Coeffs")
# The models that read `patches` in preference to `patch`.
_TYPES_WITH_PATCH_LIST = ("patchProbes", "DMD", "patchToCell", "patchToFace", "patchToPoint")
# With these keywords, a regular expression selects matching groups even if it also matches the name of a patch.
_KEYS_WITH_GROUP_MATCHING = ("nonRotatingPatches", "names")
_REGEX_CHARACTER_PATTERN = re.compile(r"[.*+?|()\[\]{}\\^$]")
_DIFFUSIVITY_PATTERN = re.compile(r"(?P<model>.*\binverse\w*Distance\s+)(?P<patches>.*)", re.DOTALL)


def map_patch_lists(value: Any, convert: Callable[[list[str]], list[str]]) -> Any:
    """Return a copy of a ``[functions.NAME]`` table in which each list of patches is converted.

    Args:
        value: The table, or one of its values.
        convert: Returns the replacement of a list.
    """
    if isinstance(value, list):
        return [map_patch_lists(item, convert) for item in value]
    if not isinstance(value, dict):
        return value
    converted = {}
    for key, item in value.items():
        is_string_list = isinstance(item, list) and all(isinstance(element, str) for element in item)
        if is_string_list and _is_patch_list(key, value):
            converted[key] = convert(item)
        else:
            converted[key] = map_patch_lists(item, convert)
    return converted


def _is_patch_list(key: str, scope: Entries) -> bool:
    return bool(_LIST_KEY_PATTERN.fullmatch(key)) or (key == "names" and scope.get("regionType") == "patch")


class ReferenceRewriter:
    """Makes each reference to a wall include its slots, and keeps regular expressions from matching other slots."""

    def __init__(self, layout: PatchLayout) -> None:
        """Create a rewriter for one mesh.

        Args:
            layout: The patches before and after the split.
        """
        self._layout = layout
        self._wall_names = list(dict.fromkeys(layout.walls_by_slot.values()))

    def find_overrides(self, scope: Entries, location: str) -> Entries:
        """Return the entries to merge into a dictionary.

        Args:
            scope: The entries of the dictionary, as from `parse_entries`.
            location: The file and the path of the dictionary, for messages.

        Raises:
            InputError: If an active entry that accepts only one patch names a wall that has slots.
        """
        overrides = self._convert_single_patch(scope)
        is_converted = bool(overrides)
        for key, value in scope.items():
            try:
                if key == "patch" and (is_converted or "patches" in scope or "regionType" in scope):
                    continue
                override = self._find_override(key, value, scope, f"{location}/{key}")
            except InputError:
                if is_switched_off(scope):
                    continue
                raise
            if override:
                overrides[key] = override
        return overrides

    def find_keyed_overrides(self, scope: Entries) -> Entries:
        """Return the entries to merge into a dictionary whose keywords are patch names or regular expressions.

        Args:
            scope: The entries of the dictionary, as from `parse_entries`.
        """
        overrides = {}
        for slot_name, wall_name in self._layout.walls_by_slot.items():
            keys = [key for key in scope if key == wall_name]
            keys += [key for key in reversed(scope) if key[0] == '"' and matches_regex(key[1:-1], wall_name)]
            if keys and slot_name not in scope:
                overrides[slot_name] = scope[keys[0]]
        return overrides

    def _convert_single_patch(self, scope: Entries) -> Entries:
        """Return the list that replaces the name of a wall, if the model accepts a list as well."""
        if scope.get("regionType") == "patch" and "names" not in scope:
            list_key = "names"
            selector = str(scope.get("name", "")).strip('"')
        elif scope.get("type", scope.get("source")) in _TYPES_WITH_PATCH_LIST and "patches" not in scope:
            list_key = "patches"
            selector = str(scope.get("patch", ""))
        else:
            return {}
        patch_list = self._rewrite_list(selector, list_key)
        return {list_key: patch_list} if patch_list else {}

    def _find_override(self, key: str, value: Entries | str, scope: Entries, location: str) -> Entries | str | None:
        if isinstance(value, dict):
            if key == "outlets":
                self._reject_wall_names(list(value), location)
            if _PATCH_KEYED_DICTIONARY_PATTERN.fullmatch(key):
                return self.find_keyed_overrides(value)
            return self.find_overrides(value, location)
        if _SINGLE_PATCH_KEY_PATTERN.fullmatch(key):
            self._reject_wall_names([token.text.strip('"') for token in scan_tokens(value)], location)
            return None
        if key == "patches" and value.rstrip(") \t\r\n").endswith("}"):
            return self._rewrite_interaction_list(value)
        if _is_patch_list(key, scope):
            return self._rewrite_list(value, key)
        if key == "diffusivity" and (match := _DIFFUSIVITY_PATTERN.fullmatch(value)):
            patch_list = self._rewrite_list(match["patches"], key)
            return RawFoamText(match["model"] + patch_list) if patch_list else None
        self._reject_code_references(value, location)
        return self._rewrite_list_dictionaries(value, location) if "{" in value else None

    def _rewrite_list(self, text: str, key: str) -> RawFoamText | None:
        """Return the list that replaces a list of names, groups and regular expressions, or None if it can stay."""
        selectors = parse_name_list(text)
        replacements = [name for selector in selectors for name in self._rewrite_selector(selector, key)]
        if set(replacements) == set(selectors):
            return None
        return RawFoamText(f"({' '.join(dict.fromkeys(replacements))})")

    def _rewrite_selector(self, selector: str, key: str) -> list[str]:
        layout = self._layout
        text = selector.strip('"')
        if text == selector or not _REGEX_CHARACTER_PATTERN.search(text):
            return layout.parts_by_patch[text] if text in self._wall_names else [selector]

        patch_names = [name for name in layout.parts_by_patch if matches_regex(text, name)]
        matched_slots = {name for name in layout.walls_by_slot if matches_regex(text, name)}
        expected_slots = [name for name, wall_name in layout.walls_by_slot.items() if wall_name in patch_names]
        if matched_slots.issubset(expected_slots):
            return [selector, *(name for name in expected_slots if name not in matched_slots)]
        names = [part for name in patch_names for part in layout.parts_by_patch[name]]
        if not names or key in _KEYS_WITH_GROUP_MATCHING:
            group_names = [group for name in layout.parts_by_patch for group in layout.get_groups(name)]
            names += [group for group in group_names if matches_regex(text, group)]
        return list(map(format_value, names))

    def _rewrite_interaction_list(self, text: str) -> RawFoamText:
        """Prepend each slot to a list of the form ``( wall { ... } ... )``, in which the first match applies."""
        locations = list(scan_list_dictionaries(text))
        slot_items = {}
        for slot_name, wall_name in self._layout.walls_by_slot.items():
            names = [slot_name, wall_name, *self._layout.get_groups(wall_name)]
            for location in reversed(locations):
                (selector,) = location.keys
                is_regex = selector.startswith('"')
                if selector in names or (is_regex and any(matches_regex(selector[1:-1], name) for name in names[1:])):
                    slot_items[slot_name] = f"{slot_name} {{{text[location.start : location.end]}}}"
        return RawFoamText(f"( {' '.join(slot_items.values())} {text.partition('(')[2]}")

    def _rewrite_list_dictionaries(self, text: str, location: str) -> RawFoamText | None:
        """Return a list of dictionaries with overrides appended to its items, or None if it needs none."""
        rewritten_text = text
        for item in reversed(list(scan_list_dictionaries(text))):
            overrides = self.find_overrides(parse_entries(text[item.start : item.end]), f"{location}/{item.keys[0]}")
            if overrides:
                inserted_text = f"\n{format_entries(overrides)}"
                rewritten_text = rewritten_text[: item.end] + inserted_text + rewritten_text[item.end :]
        return None if rewritten_text == text else RawFoamText(rewritten_text)

    def _reject_code_references(self, text: str, location: str) -> None:
        """Raise `InputError` if C++ code or an expression looks up a wall by its name."""
        names = re.findall(r"""(?:\bpatch\(\s*|\{(?:patch')?)([^\s"(){}]+)\s*[)}]""", text) if '"' in text else []
        if text.startswith("#{"):
            names += re.findall(r'"([^"\s]+)"', text)
        self._reject_wall_names(names, location)

    def _reject_wall_names(self, names: list[str], location: str) -> None:
        for wall_name in self._wall_names:
            if wall_name in names:
                raise create_split_error(wall_name, f"{location} names it, and cannot include the slot as well")


def format_entries(entries: Entries) -> str:
    """Return the entries of a dictionary without enclosing braces.

    Args:
        entries: The entries, as for `format_value`.
    """
    return format_value(entries)[1:-1]


def create_split_error(wall_name: str, reason: str) -> InputError:
    """Return the error for a wall whose slots would change the flow or an output.

    Args:
        wall_name: The name of the wall.
        reason: The file and entry that prevent the split, and why.
    """
    return InputError(
        f"Cannot cut a slot into the patch {wall_name}: {reason}. "
        "Put the actuator on a whole patch or on another wall, or give the mesh its own patch for the actuator."
    )
