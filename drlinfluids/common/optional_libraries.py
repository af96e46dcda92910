"""Optional libraries. Each is an extra in setup.cfg, which holds the version requirements."""

import importlib
import logging
import subprocess
import sys
from importlib.metadata import requires
from importlib.util import find_spec
from typing import Any

from drlinfluids.common.errors import InputError, SolverError, format_suggestion
from drlinfluids.common.filesystem import atomic_path, get_cache_directory

logger = logging.getLogger(__name__)

_MODULES_BY_EXTRA = {
    "cluster": ("distributed", "dask_jobqueue", "cryptography"),
    "onnx": ("onnx",),
    "tensorforce": ("tensorflow", "tf_keras", "msgpack", "msgpack_numpy"),
}

# Tensorforce pins TensorFlow 2.6 and NumPy 1.19. An extra cannot override those pins, so it is installed separately.
_TENSORFORCE_VERSION = "0.6.5"
_TENSORFORCE_ARGUMENTS = ("--no-deps", f"tensorforce=={_TENSORFORCE_VERSION}")


def install(library: str) -> dict[str, Any]:
    """Install an optional library into the running Python environment, with pip or, if there is none, with uv.

    Args:
        library: The name of an extra: ``cluster``, ``onnx`` or ``tensorforce``.

    Returns:
        What ``install --json`` prints.

    Raises:
        InputError: If `library` is not an extra.
        SolverError: If the installer fails.
    """
    if library not in _MODULES_BY_EXTRA:
        raise InputError(f"There is no optional library {library!r}. {format_suggestion(library, _MODULES_BY_EXTRA)}")
    _run_installer(*_get_requirements(library))
    if library == "tensorforce":
        _run_installer(*_TENSORFORCE_ARGUMENTS)
    return {"installed": library}


def require_extra(extra: str) -> None:
    """Make the libraries of an extra importable.

    Args:
        extra: ``cluster``, ``onnx`` or ``tensorforce``.

    Raises:
        InputError: If the extra is not installed.
    """
    if not all(find_spec(module) for module in _MODULES_BY_EXTRA[extra]):
        raise InputError(f"The optional library {extra} is not installed. Run: drlinfluids install {extra}")
    if extra == "tensorforce" and not find_spec("tensorforce"):
        _add_cached_tensorforce()


def _add_cached_tensorforce() -> None:
    """Complete ``pip install drlinfluids[tensorforce]`` without modifying the user's environment."""
    from filelock import FileLock

    directory = get_cache_directory() / f"tensorforce-{_TENSORFORCE_VERSION}"
    with FileLock(f"{directory}.lock"):
        if not directory.exists():
            logger.info("Installing Tensorforce %s into %s (once).", _TENSORFORCE_VERSION, directory)
            with atomic_path(directory) as temporary_directory:
                _run_installer("--target", str(temporary_directory), *_TENSORFORCE_ARGUMENTS)
    sys.path.append(str(directory))


def _get_requirements(extra: str) -> list[str]:
    """Return the requirements of an extra, and the base requirements, whose bounds the installer must keep."""
    from packaging.requirements import Requirement

    requirements = [Requirement(line) for line in requires("drlinfluids") or []]
    return [
        f"{requirement.name}{requirement.specifier}"
        for requirement in requirements
        if requirement.marker is None or requirement.marker.evaluate({"extra": extra})
    ]


def _run_installer(*arguments: str) -> None:
    # pip comes first because it reads the user's pip.conf, which may name a mirror.
    if find_spec("pip"):
        installer = ["pip", "install"]
    else:
        installer = ["uv", "pip", "install", "--system-certs", "--compile-bytecode", "--python", sys.executable]
    # -P keeps the working directory off sys.path. The installer's stdout goes to stderr, as stdout is for results.
    exit_status = subprocess.run([sys.executable, "-P", "-m", *installer, "--quiet", *arguments], stdout=2).returncode
    if exit_status:
        raise SolverError(f"{installer[0]} exited with status {exit_status} while installing {' '.join(arguments)}.")
    importlib.invalidate_caches()
