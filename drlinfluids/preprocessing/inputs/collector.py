"""Collect the files that OpenFOAM reads, and rewrite them so that a working copy depends on nothing outside it."""

import glob
import os
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from drlinfluids.common.errors import InputError
from drlinfluids.preprocessing.inputs.conventions import (
    MentionedNames,
    is_editor_file,
    is_read_by_convention,
    list_files,
)
from drlinfluids.preprocessing.inputs.file_contents import is_data_file, read_contents, split_text_and_lists
from drlinfluids.preprocessing.inputs.variables import (
    CASE_PREFIX_PATTERN,
    VARIABLE_PATTERN,
    VariableResolver,
    get_variable_name,
)

RELOCATED_DIRECTORY = "constant/included"

_TOKEN_PATTERN = re.compile(
    r"""(?P<comment>//[^\n]*|/\*.*?(?:\*/|\Z))
      | \#(?P<directive>s?include(?:Etc)?|includeIfPresent)\b\s*(?P<included>"[^"\n]+"|[\w$][^\s;"]*)
      | \#includeFunc\s+(?P<function>\w[\w.-]*)
      | \#\w+
      | \bsourceCase\s+"(?P<source_case>[^"\n]+)"
      | \blocation\s+"[^"\n]*"    # the header's entry, which refers to no input
      | "(?P<string>(?:\\.|[^"\\])*)"(?P<is_keyword>(?=\s*\{))?
      | (?P<file_keyword>\b\w*(?:[fF]ile|[dD]ir|[pP]ath|[tT]able|[dD]ict)\w*[ \t]+)(?P<file_name>\w[\w./+-]*)(?=\s*;)
      | (?P<word>(?<![\w.])[A-Za-z_](?:[\w.+-]|/(?![/*]))*)
      | \$[({]?FOAM_CASE[)}]?/(?P<case_path>[\w./+-]+)    # as in the -I option of coded entries
      | (?P<variable>"""
    + VARIABLE_PATTERN.pattern
    + ")",
    re.VERBOSE | re.DOTALL,
)
_LIBRARY_ENTRY_PATTERN = re.compile(r"\b(?:libs|\w+Libs)\b([^;]*);")
_TIME_DIRECTORY_PATTERN = re.compile(r"-?\d[\d.e+-]*([._]?orig|[._]org)?")
_STANDARD_DIRECTORY_PATTERN = re.compile(r"\.|constant|system|postProcessing|processors?\d+")
_UTILITY_FILE_NAMES = {"makeFaMesh": ["faMeshDefinition"], "collapseEdges": ["collapseDict", "meshQualityDict"]}
_MAX_INCLUDE_DEPTH = 40


@dataclass(frozen=True)
class InputFile:
    """A file of a working copy.

    Attributes:
        label: The name by which the user knows the file. It does not depend on the location of the case.
        source_path: The user's file.
        content: The file to copy, or the rewritten contents.
    """

    label: str
    source_path: Path
    content: Path | bytes


class InputCollector:
    """Follows the includes, paths and variables of a case's dictionaries.

    Each environment variable is replaced by its value. A file that is outside the case, or in a time directory that a
    later working copy lacks, is relocated to `RELOCATED_DIRECTORY`.

    Attributes:
        files: The collected files, by their paths in a working copy.
        variables: The value of each environment variable that was substituted, by name.
        library_names: The items of all ``libs`` entries.
        source_meshes: The polyMesh directories of other cases, which extrudeMesh reads in place, by name.
        mentions: The names that occur in the collected files.
    """

    def __init__(self, case_directory: Path, directories: Mapping[str, Path], resolver: VariableResolver) -> None:
        """Create an empty collector.

        Args:
            case_directory: The user's case.
            directories: The directories of the initial fields, constant and system, by their names in a working copy.
            resolver: The resolver of the case's variables.
        """
        self.files: dict[str, InputFile] = {}
        self.variables: dict[str, str] = {}
        self.library_names: set[str] = set()
        self.source_meshes: dict[str, Path] = {}
        self.mentions = MentionedNames()
        self._case_directory = case_directory
        self._directories = directories
        self._resolver = resolver
        self._relocated_names: dict[Path, str] = {}
        self._texts: dict[str, str] = {}  # of each dictionary, with includes and without comments
        self._followed_paths: set[Path] = set()
        self._include_depth = 0

    def add_conventional_files(self, candidates: Mapping[str, Path]) -> None:
        """Add the candidates that can be read by convention. Each added file may mention further ones.

        Args:
            candidates: The files of the case, by their paths in a working copy.
        """
        file_count = -1
        while file_count != len(self.files):
            file_count = len(self.files)
            for name, path in candidates.items():
                plain_name = name.removesuffix(".gz")
                if name not in self.files and is_read_by_convention(
                    plain_name, path, self._case_directory, self.mentions
                ):
                    self.add_file(name, path)

    def add_step_inputs(self, step: str) -> None:
        """Add the files that the arguments of a preparation step name, and mention its default dictionary.

        Args:
            step: A program with its arguments.
        """
        try:
            program_name, *arguments = shlex.split(step)
        except ValueError:
            return  # The error is reported when the step is run.
        if program_name == "rm":
            return
        if "-dict" not in arguments:
            self.mentions.file_names.update([f"{program_name}Dict", *_UTILITY_FILE_NAMES.get(program_name, [])])
        for argument in arguments:
            self.mentions.words.add(argument)
            if "/" not in argument or "-region" in arguments:  # With -region, system/X stands for system/<region>/X.
                self.mentions.file_names.add(Path(argument).name)
            for match in sorted(glob.glob(argument, root_dir=self._case_directory)) or [argument]:  # noqa: PTH207
                self._add_argument_path(self._normalize_path(self._case_directory / match))

    def add_file(self, name: str, path: Path, label: str | None = None) -> None:
        """Add a file that OpenFOAM reads by itself, and everything that it refers to.

        Args:
            name: The file's path in a working copy.
            path: The user's file.
            label: The name by which the user knows the file. The default is `name`.
        """
        outer_fragments = self._resolver.preceding_fragments
        self._resolver.preceding_fragments = []
        self._include_file(name, path, label or name)
        self._resolver.preceding_fragments = outer_fragments

    def _add_argument_path(self, path: Path) -> None:
        name = self._get_name(path)
        if name and path.is_dir():
            self._add_directory(name, path)
        elif name and path.is_file() and path.suffix == ".gz":
            self.files[name] = InputFile(name, path, path)
        elif name and path.is_file():
            self.add_file(name, path)

    def _include_file(self, name: str, path: Path, label: str) -> None:
        """Add a file in the scope of the preceding entries."""
        fragments = self._resolver.preceding_fragments
        if name in self.files:
            fragments.append(self._texts.get(name, ""))
            return
        file = InputFile(label, path, path)
        self.files[name] = file
        if is_data_file(name) or name.endswith(".gz"):
            return
        if self._include_depth > _MAX_INCLUDE_DEPTH:
            raise InputError(f"{path} is nested in more than {_MAX_INCLUDE_DEPTH} includes. Remove the recursion.")

        first_index = len(fragments)
        data = read_contents(path)
        pieces = []
        self._include_depth += 1
        for text, list_data in split_text_and_lists(data):
            pieces += [os.fsencode(self._rewrite_text(os.fsdecode(text), name)), list_data]
        self._include_depth -= 1
        rewritten_data = b"".join(pieces)
        if rewritten_data != data or path.suffix == ".gz":
            self.files[name] = InputFile(label, path, rewritten_data)
        self._texts[name] = "".join(fragments[first_index:])
        for items in _LIBRARY_ENTRY_PATTERN.findall(self._texts[name]):
            for quoted_name, word in re.findall(r'"([^"]+)"|([^\s()"]+)', items):
                self.library_names.add(self._resolver.expand_path(quoted_name or word))

    def _rewrite_text(self, text: str, file_name: str, substitutes_variables: bool = True) -> str:
        fragments = self._resolver.preceding_fragments
        pieces = []
        position = 0
        for token in _TOKEN_PATTERN.finditer(text):
            gap = text[position : token.start()]
            position = token.end()
            fragments.append(gap)
            replacement = token[0]
            if token["comment"]:
                fragments.append(" ")
            elif token["directive"]:
                replacement = self._rewrite_include(token, file_name)
                fragments.append(";")
            elif substitutes_variables and (value := self._substitute_token(token)) is not None:
                replacement = self._rewrite_text(value, file_name, substitutes_variables=False)
            else:
                replacement = self._rewrite_token(token)
                fragments.append(replacement)
            pieces += [gap, replacement]
        fragments.append(text[position:])
        return "".join(pieces) + text[position:]

    def _substitute_token(self, token: re.Match[str]) -> str | None:
        if not token["variable"]:
            return None
        # An entry such as `$U;` merges a subdictionary, and never reads the environment.
        is_merge = token.string.startswith(";", token.end()) and self._resolver.is_at_keyword()
        return None if is_merge else self._substitute_variable(token)

    def _substitute_variable(self, variable: re.Match[str]) -> str | None:
        value = self._resolver.get_environment_value(variable)
        if value is not None:
            self.variables[get_variable_name(variable)] = value
        return value

    def _substitute_in_string(self, text: str) -> str:
        return VARIABLE_PATTERN.sub(lambda variable: self._substitute_variable(variable) or variable[0], text)

    def _rewrite_token(self, token: re.Match[str]) -> str:
        word = token["word"] or token["file_name"]
        if token["function"]:
            self._add_function_file(token["function"])
        elif token["source_case"]:
            return f'sourceCase "{self._rewrite_source_case(token["source_case"])}"'
        elif token["string"] is not None:
            return f'"{self._rewrite_string(token["string"], token["is_keyword"] is not None)}"'
        elif token["case_path"]:
            self._add_referenced_path(token["case_path"])
        elif word:
            self.mentions.words.update([word, *re.split(r"[./]", word)])
            if token["file_name"] or "." in word or "/" in word:
                self._add_referenced_path(word)
        return token[0]

    def _rewrite_source_case(self, text: str) -> str:
        directory = self._normalize_path(self._case_directory / self._resolver.expand_path(text))
        if self._get_name(directory) or not directory.is_dir():
            return self._rewrite_string(text, is_keyword=False)
        self.source_meshes |= {f"{text}/{path.relative_to(directory)}": path for path in directory.glob("*/polyMesh")}
        return str(directory)

    def _rewrite_string(self, text: str, is_keyword: bool) -> str:
        self.mentions.words.update(re.findall(r"\w+", text))
        self.mentions.words.add(Path(text).name.partition(".")[0])
        if is_keyword:
            self.mentions.file_names.add(text)
        elif path_text := self._add_referenced_path(text):
            return path_text
        elif " " in text:  # A command, as of a systemCall function object, may name files.
            for word in text.split():
                if "." in word and ".." not in word and not self._resolver.expand_path(word).startswith("/"):
                    self._add_referenced_path(word)
        return self._substitute_in_string(text)

    def _add_referenced_path(self, text: str) -> str | None:
        """Add the file or directory that a value names. Return its path in a working copy, if that differs."""
        expanded_text = self._resolver.expand_path(text)
        self.mentions.file_names.add(Path(expanded_text).name)
        path = self._find_file(self._case_directory / expanded_text)
        if not path and ".." in expanded_text:  # The file of a surface is relative to this directory.
            path = self._find_file(self._case_directory / "constant/triSurface" / expanded_text)
        has_case_prefix = CASE_PREFIX_PATTERN.match(text)
        is_portable = (has_case_prefix or not expanded_text.startswith("/")) and ".." not in expanded_text
        if not path:
            directory = self._normalize_path(self._case_directory / expanded_text)
            name = self._get_name(directory)
            if not name or not directory.is_dir() or not self._add_directory(name, directory):
                return None
        elif ".so" in path.suffixes and not is_portable:
            return str(path)  # A library may find others relative to its own path.
        else:
            name = self._get_name(path)
            if not name or _is_in_time_directory(name):
                name = self._relocate_file(path, text)
                is_portable = False
            name = _get_plain_name(name, expanded_text)
            self.add_file(name, path, self._get_label(path, text))
        return None if is_portable else f"<case>/{name}"

    def _rewrite_include(self, include: re.Match[str], including_name: str) -> str:
        text = include["included"].strip('"')
        expanded_text = self._resolver.expand_path(text)
        directive = include["directive"]
        including_file = self.files[including_name]
        if directive.endswith("Etc") and not expanded_text.startswith("/"):
            path = self._resolver.find_etc_file(expanded_text)
            text = f"<etc>/{text}"
            if not path:
                self._follow_installed_file(self._resolver.installed_etc_directory / expanded_text)
        else:
            path = self._find_file(including_file.source_path.parent / expanded_text)
            if not path:  # The compiler may find a header of a coded entry in another directory of the case.
                self._add_referenced_path(text)
        if not path:
            return self._substitute_in_string(include[0])

        name = (self._get_name(path) or "").removesuffix(".gz")
        is_local = name == str(Path(including_name).parent / text)
        if not is_local and not name.startswith(("constant/", "system/")):
            name = self._relocate_file(path, text).removesuffix(".gz")
        if not text.startswith(("/", "$", "~", "<")):
            text = os.path.normpath(Path(including_file.label).parent / text)
        self._include_file(name, path, self._get_label(path, text))
        return include[0] if is_local else f'#{directive.removesuffix("Etc")} "<case>/{name}"'

    def _follow_installed_file(self, path: Path) -> None:
        """Add the files of the case that a file of the installation includes, such as system/meshQualityDict."""
        if not path.is_file() or path in self._followed_paths:
            return
        self._followed_paths.add(path)
        for token in _TOKEN_PATTERN.finditer(os.fsdecode(read_contents(path))):
            if not token["directive"]:
                continue
            is_etc = token["directive"].endswith("Etc")
            directory = self._resolver.installed_etc_directory if is_etc else path.parent
            included_path = self._normalize_path(directory / self._resolver.expand_path(token["included"].strip('"')))
            name = self._get_name(included_path)
            if name and included_path.is_file():
                self.add_file(name, included_path)
            else:
                self._follow_installed_file(included_path)

    def _add_function_file(self, function_name: str) -> None:
        name = f"system/{function_name}"
        if path := self._find_file(self._case_directory / name):
            self.add_file(name, path)
        elif path := self._resolver.find_function_file(function_name):
            self.add_file(name, path, f"<etc>/caseDicts/postProcessing/{function_name}")

    def _add_directory(self, name: str, directory: Path) -> bool:
        """Add the files of a directory of the case, unless it is a standard one. Return whether it was added."""
        is_time_directory = _TIME_DIRECTORY_PATTERN.fullmatch(name)
        if is_time_directory or _STANDARD_DIRECTORY_PATTERN.fullmatch(name) or name.startswith("postProcessing/"):
            return False
        for path in list_files(directory):
            relative_path = path.relative_to(directory)
            if not any(map(is_editor_file, relative_path.parts)):
                self.add_file(f"{name}/{relative_path}", path)
        return True

    def _relocate_file(self, path: Path, text: str) -> str:
        """Return the path in a working copy of a file that cannot keep its location."""
        if path not in self._relocated_names:
            directory_name = f"{RELOCATED_DIRECTORY}/{len(self._relocated_names)}"
            self._relocated_names[path] = f"{directory_name}/{re.sub(r'[^\w.+-]', '_', path.name)}"
            if path.suffix == ".case":  # An EnSight case names its data files relative to itself.
                for data_path in list_files(path.parent):
                    relative_path = data_path.relative_to(path.parent)
                    label = str(Path(text).parent / relative_path)
                    self.files[f"{directory_name}/{relative_path}"] = InputFile(label, data_path, data_path)
        return self._relocated_names[path]

    def _find_file(self, path: Path) -> Path | None:
        """Return the file that OpenFOAM opens for a path, which may be compressed, or None if there is none."""
        for candidate_path in (path, Path(f"{path}.gz")):
            normalized_path = self._normalize_path(candidate_path)
            if normalized_path.is_file():
                return normalized_path
        return None

    def _normalize_path(self, path: Path) -> Path:
        """Return a path without "..". A path into the start time's directory leads to its source, such as 0.orig."""
        normalized_path = Path(os.path.normpath(path))
        if ".." in path.parts and path.exists() and normalized_path.resolve() != path.resolve():
            return path.resolve()  # ".." follows a symbolic link
        for name, directory in self._directories.items():
            if normalized_path.is_relative_to(self._case_directory / name):
                return directory / normalized_path.relative_to(self._case_directory / name)
        return normalized_path

    def _get_name(self, path: Path) -> str | None:
        """Return the path in a working copy of a path in the case, or None for any other path."""
        for name, directory in self._directories.items():
            if path.is_relative_to(directory):
                return str(name / path.relative_to(directory))
        if not path.is_relative_to(self._case_directory):
            return None
        return str(path.relative_to(self._case_directory))

    def _get_label(self, path: Path, text: str) -> str:
        return (self._get_name(path) or text).removesuffix(".gz")


def _is_in_time_directory(name: str) -> bool:
    top_name, separator, _ = name.partition("/")
    return bool(separator and _TIME_DIRECTORY_PATTERN.fullmatch(top_name))


def _get_plain_name(name: str, text: str) -> str:
    """Return the name of a file without ``.gz``, unless the dictionary gives that suffix or the file holds data."""
    return name if text.endswith(".gz") or is_data_file(name) else name.removesuffix(".gz")
