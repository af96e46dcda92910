"""Read and write the dictionaries that the translation edits as text."""

import re
from pathlib import Path

from drlinfluids.openfoam.dictionary_syntax import decode_text, encode_text


def read_dictionary_text(path: Path) -> str:
    """Return the text of a dictionary with Unix line endings, on which the hashes in stored runs depend.

    Args:
        path: An ASCII-format dictionary, in any encoding.
    """
    return re.sub(r"\r\n?", "\n", decode_text(path.read_bytes()))


def write_dictionary_text(path: Path, text: str) -> None:
    """Write a dictionary, with the original bytes of any text that was not UTF-8.

    Args:
        path: The file to create or replace.
        text: The text, as from `read_dictionary_text`.
    """
    path.write_bytes(encode_text(text))
