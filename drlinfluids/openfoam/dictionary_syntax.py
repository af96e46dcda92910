"""The lexical syntax of OpenFOAM dictionaries, which the reader and the writer share. All scans take linear time."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

from drlinfluids.common.errors import InputError

COMPONENT_COUNTS = {"scalar": 1, "vector": 3, "sphericalTensor": 1, "symmTensor": 6, "tensor": 9}

_MAX_NESTING_DEPTH = 100
_MAX_WORD_BYTE_COUNT = 240  # A name must fit into a file name of 255 bytes, with a prefix and a suffix.
_DEPTH_CHANGES = {"(": 1, ")": -1, "{": 1, "}": -1}

# OpenFOAM reads the excluded first characters as a number, punctuation, a macro, a directive or a list's type.
_WORD_PATTERN = re.compile(r"(?![\d.+\-*:,=()\[\]#$]|List<)[^\x00-\x20\x7f\"'/;{}\ud800-\udfff]+", re.ASCII)
_WORD_START_PATTERN = re.compile(r"[^\d.+\-]", re.ASCII)
_WORD_DELIMITER_PATTERN = re.compile(r"[\s\"'/;{}()]|\Z", re.ASCII)

# An unterminated comment, string or code block extends to the end of the text.
_TOKEN_PATTERN = re.compile(
    r"""(?P<comment>//[^\n]*|/\*.*?(?:\*/|\Z))
      | (?P<directive>
            \#(?:if|ifeq|elif|else|endif)\b[^\n]*
          | \#includeFunc\s+(?:[^\s;{}()"]++|"[^"\n]*+")
          | \#(?:s?include|remove|inputMode)\w*+[ \t]*+(?:"[^"\n]*+"|[^\s;{}()"]*+)
        )
      | \#\{.*?(?:\#\}|\Z)                    # verbatim code
      | "(?:\\.|[^"\\])*+"?                   # a string
      | \([-.\d][-+.\deE\s]*+\)               # a list of numbers
      | [{}();]
      | (?P<word>(?:[^\s{}();"/]|/(?![/*]))++)  # a word or a number""",
    re.VERBOSE | re.DOTALL | re.ASCII,
)
_COMMENT_PATTERN = re.compile(r"//[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_ARGUMENTS_START_PATTERN = re.compile(r"\s*+\(")
_PARENTHESIS_PATTERN = re.compile(r"[()]")

_REGEX_PREFIX_PATTERN = re.compile(r"\(\?([!i]+)\)")
_BRACKET_EXPRESSION_PATTERN = re.compile(r"\\.|\[(?P<negation>\^?+)(?P<members>\]?+(?:\[:\w+:\]|[^\]])*+)\]?")
_POSIX_CLASSES = {
    "[:alnum:]": "A-Za-z0-9",
    "[:alpha:]": "A-Za-z",
    "[:blank:]": r" \t",
    "[:cntrl:]": r"\x00-\x1f\x7f",
    "[:digit:]": "0-9",
    "[:graph:]": "!-~",
    "[:lower:]": "a-z",
    "[:print:]": " -~",
    "[:punct:]": r"!-/:-@\[-`{-~",
    "[:space:]": r"\s",
    "[:upper:]": "A-Z",
    "[:xdigit:]": "0-9A-Fa-f",
}


class RawFoamText(str):
    """Text in OpenFOAM's syntax, such as OpenFOAM's own output, which is written to a dictionary unchanged."""


class DictionaryToken(NamedTuple):
    """A word, number, list of numbers, string, bracket, semicolon or directive.

    Attributes:
        text: The characters of the token. A directive includes its arguments.
        start: The index of its first character.
        end: The index after its last character.
        is_directive: Whether it is a directive that may define or remove entries, such as #include.
    """

    text: str
    start: int
    end: int
    is_directive: bool


@dataclass(frozen=True)
class EntryLocation:
    """The location of an entry's value in the text of a dictionary.

    Attributes:
        keys: The names of the enclosing subdictionaries, followed by the entry's keyword.
        start: The index of the value's first character.
        end: The index after the value's last character.
    """

    keys: tuple[str, ...]
    start: int
    end: int


def decode_text(data: bytes) -> str:
    """Return the text of an OpenFOAM file. `encode_text` restores the bytes exactly, even if they are not UTF-8.

    Args:
        data: The contents of the file.
    """
    return data.decode(errors="surrogateescape")


def encode_text(text: str) -> bytes:
    """Return the contents of an OpenFOAM file.

    Args:
        text: The text, as from `decode_text`.
    """
    return text.encode(errors="surrogateescape")


def remove_comments(text: str) -> str:
    """Return a text with a space in place of each comment. Comment markers in strings are not distinguished.

    Args:
        text: A dictionary, or a part of one.
    """
    return _COMMENT_PATTERN.sub(" ", text)


def is_foam_word(text: str) -> bool:
    """Return whether OpenFOAM reads a text as exactly one word. Such a word is also a safe file name.

    Args:
        text: The name of a patch, a field or an entry.
    """
    if not _WORD_PATTERN.fullmatch(text) or len(text.encode()) > _MAX_WORD_BYTE_COUNT:
        return False
    depths = list(accumulate(_DEPTH_CHANGES.get(character, 0) for character in text))
    return min(depths) >= 0 and depths[-1] == 0


def matches_regex(pattern: str, name: str) -> bool:
    """Return whether a regular expression in OpenFOAM's dialect matches a whole name.

    Args:
        pattern: A POSIX extended regular expression, without quotes. The prefix ``(?i)`` ignores case, and ``(?!)``
            inverts the result.
        name: The name to match.

    Raises:
        InputError: If `pattern` is invalid.
    """
    prefix = _REGEX_PREFIX_PATTERN.match(pattern)
    options = prefix[1] if prefix else ""
    posix_expression = pattern[prefix.end() :] if prefix else pattern
    expression = _BRACKET_EXPRESSION_PATTERN.sub(_translate_bracket_expression, posix_expression)
    flags = re.IGNORECASE if "i" in options else re.NOFLAG
    try:
        is_match = re.fullmatch(encode_text(expression), encode_text(name), flags) is not None
    except (ValueError, re.PatternError, RecursionError, OverflowError) as error:
        raise InputError(f"{pattern[:200]!r} is not a valid regular expression: {error}.") from None
    return is_match != ("!" in options)


def _translate_bracket_expression(match: re.Match[str]) -> str:
    """Return Python's form of a POSIX bracket expression, in which a backslash is an ordinary character."""
    if match["members"] is None or match.end("members") == match.end():  # an escape, or an unclosed bracket
        return match[0]
    members = re.sub(
        r"\[:\w+:\]|[\\\[\]&|~]", lambda member: _POSIX_CLASSES.get(member[0], f"\\{member[0]}"), match["members"]
    )
    return f"[{match['negation']}{members}]"


def scan_tokens(text: str) -> Iterator[DictionaryToken]:
    """Split a text into tokens, and skip its comments. As in OpenFOAM, ``div(phi,U)`` is a single word.

    Args:
        text: A dictionary, or a part of one.

    Yields:
        The tokens, in the order of the text.
    """
    position = 0
    unbalanced_end = 0  # The words before this index have unclosed parentheses.
    while match := _TOKEN_PATTERN.search(text, position):
        start, position = match.span()
        if match.lastgroup == "comment":
            continue
        if match.lastgroup == "directive":
            position = _skip_arguments(text, position)
        elif (
            match.lastgroup == "word"
            and text.startswith("(", position)
            and position >= unbalanced_end
            and _WORD_START_PATTERN.match(text, start)
        ):
            word_end, is_balanced = _find_word_end(text, position)
            if is_balanced:
                position = word_end
            else:
                unbalanced_end = word_end
        yield DictionaryToken(text[start:position], start, position, match.lastgroup == "directive")


def parse_name_list(text: str) -> list[str]:
    """Return the words and the quoted strings of a list, with their quotes and without comments.

    Args:
        text: A single name, or a list such as ``2(inlet "wall.*")``.
    """
    return [token.text for token in scan_tokens(text) if token.text[0] == '"' or is_foam_word(token.text)]


def _find_word_end(text: str, position: int) -> tuple[int, bool]:
    """Return the end of the word that continues at `position`, and whether all of its parentheses are closed."""
    depth = 0
    for delimiter in _WORD_DELIMITER_PATTERN.finditer(text, position):
        if delimiter[0] != "(" and (delimiter[0] != ")" or depth == 0):
            break
        depth += _DEPTH_CHANGES[delimiter[0]]
    return delimiter.start(), depth == 0


def _skip_arguments(text: str, position: int) -> int:
    """Return the end of the parenthesized arguments that follow `position`, or `position` if there are none."""
    if not _ARGUMENTS_START_PATTERN.match(text, position):
        return position
    depth = 0
    for parenthesis in _PARENTHESIS_PATTERN.finditer(text, position):
        depth += _DEPTH_CHANGES[parenthesis[0]]
        if depth == 0:
            return parenthesis.end()
    return len(text)


def scan_entries(text: str) -> Iterator[EntryLocation | None]:
    """Find the entries of a dictionary, other than subdictionaries, without resolving macros or directives.

    Args:
        text: The text of the dictionary.

    Yields:
        In the order of the text, the location of each entry, and None for each top-level directive, such as #include.

    Raises:
        InputError: If subdictionaries are nested too deeply.
    """
    scope: list[str] = []
    statement: list[DictionaryToken] = []
    bracket_depth = 0  # The number of open brackets inside the current statement.
    for token in scan_tokens(text):
        if token.is_directive and not statement:
            if not scope:
                yield None
        elif bracket_depth == 0 and token.text == "{" and len(statement) == 1:
            scope.append(statement.pop().text)
            if len(scope) > _MAX_NESTING_DEPTH:
                raise InputError(f"subdictionaries are nested more than {_MAX_NESTING_DEPTH} levels deep.")
        elif bracket_depth == 0 and token.text == "}":
            scope = scope[:-1]
            statement = []
        elif bracket_depth == 0 and token.text == ";":
            if len(statement) > 1:
                yield EntryLocation((*scope, statement[0].text), statement[1].start, statement[-1].end)
            statement = []
        else:
            bracket_depth += _DEPTH_CHANGES.get(token.text, 0)
            statement.append(token)


def scan_list_dictionaries(text: str) -> Iterator[EntryLocation]:
    """Find the outermost dictionaries in a list, such as ``( inlet { ... } outlet { ... } )``.

    Args:
        text: The text of the list.

    Yields:
        The location of the text between each pair of braces. Its key is the token before the opening brace.
    """
    depth = 0
    name = ""
    start = 0
    for token in scan_tokens(text):
        if token.text == "{":
            if depth == 0:
                start = token.end
            depth += 1
        elif token.text == "}" and depth > 0:
            depth -= 1
            if depth == 0:
                yield EntryLocation((name,), start, token.start)
        elif depth == 0:
            name = token.text
