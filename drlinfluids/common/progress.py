"""Notices and progress bars. They go to stderr, and DRLINFLUIDS_QUIET suppresses them."""

import logging
import os
import sys
from typing import Any, override

_PACKAGE_LOGGER_NAME = "drlinfluids"
_TERMINAL_REFRESH_SECONDS = 0.2
_LOG_FILE_REFRESH_SECONDS = 15


def install_log_handler() -> None:
    """Print the package's INFO records to stderr, unless the application has a log handler that receives them."""
    package_logger = logging.getLogger(_PACKAGE_LOGGER_NAME)
    if package_logger.level == logging.NOTSET:
        package_logger.setLevel(logging.ERROR if _is_quiet() else logging.INFO)
    package_logger.addHandler(_FallbackHandler())


class _FallbackHandler(logging.Handler):
    """Writes through tqdm, which redraws the active progress bars below the message."""

    @override
    def emit(self, record: logging.LogRecord) -> None:
        if _is_quiet() or _has_application_handler(logging.getLogger(record.name)):
            return
        from tqdm import tqdm

        tqdm.write(self.format(record), file=sys.stderr)


def _has_application_handler(logger: logging.Logger) -> bool:
    """Return whether the records of `logger` reach a handler of the application, which may be added at any time."""
    if any(not isinstance(handler, _FallbackHandler) for handler in logger.handlers):
        return True
    return logger.propagate and logger.parent is not None and _has_application_handler(logger.parent)


def _is_quiet() -> bool:
    return bool(os.environ.get("DRLINFLUIDS_QUIET"))


def create_progress_bar(description: str, total: int, unit: str, initial: int = 0) -> Any:
    """Return a tqdm progress bar, which refreshes less often if stderr is not a terminal.

    Args:
        description: The label in front of the bar.
        total: The count at completion.
        unit: The name of the items that are counted.
        initial: The count at the start.
    """
    from tqdm import tqdm

    return tqdm(
        desc=description,
        total=total,
        initial=initial,
        unit=f" {unit}",
        mininterval=_TERMINAL_REFRESH_SECONDS if sys.stderr.isatty() else _LOG_FILE_REFRESH_SECONDS,
        maxinterval=60,
        delay=1,
        smoothing=0.05,
        dynamic_ncols=True,
        disable=_is_quiet(),
    )
