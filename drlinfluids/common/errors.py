"""The exceptions whose messages are shown to the user."""

from collections.abc import Iterable
from difflib import get_close_matches

_MAX_LISTED_NAMES = 30


class InputError(ValueError):
    """An argument, a setting or an input file is invalid. The command exits with status 2."""


class RewardError(InputError):
    """A reward is not a finite number."""


class SolverError(RuntimeError):
    """OpenFOAM failed or produced unusable values. The command exits with status 1.

    Attributes:
        log_tail: The end of the solver's log, or an empty string if there is no log.
    """

    log_tail = ""


class SolverTerminatedError(SolverError):
    """A solver was killed, stopped responding or lost its worker. The actions did not cause the failure."""


def format_suggestion(name: str, known_names: Iterable[str]) -> str:
    """Return a sentence that suggests the most similar known name, or lists the known names if none is similar.

    Args:
        name: The unknown name. The comparison ignores case.
        known_names: The valid names.
    """
    names_by_casefold = {known_name.casefold(): known_name for known_name in known_names}
    close_matches = get_close_matches(name.casefold(), names_by_casefold, n=1)
    if close_matches:
        return f"Did you mean {names_by_casefold[close_matches[0]]!r}?"
    listed_names = sorted(names_by_casefold.values())[:_MAX_LISTED_NAMES]
    return f"Known: {', '.join(listed_names) or 'none'}."
