"""The ``doctor`` command, which verifies that this machine can run and step OpenFOAM."""

from importlib.util import find_spec
from typing import Any

from drlinfluids.common.errors import InputError, SolverError
from drlinfluids.common.filesystem import get_cache_directory
from drlinfluids.envs.gymnasium_env import RLOpenFOAM
from drlinfluids.openfoam.installation import get_installation

_TRAINING_LIBRARIES = ("torch", "tianshou")


def doctor() -> dict[str, Any]:
    """Find or install OpenFOAM, and solve one step of the cylinder case with each coupling.

    Returns:
        What ``doctor --json`` prints. Failures are listed under ``problems`` and are not raised.
    """
    problems = [f"{name} is missing: pip install {name}" for name in _TRAINING_LIBRARIES if not find_spec(name)]
    installation_summary = None
    try:
        installation = get_installation()
        installation_summary = {
            "version": installation.version,
            "root": str(installation.root_directory),
            "bin": str(installation.bin_directory),
        }
        for coupling in ("held", "restart"):
            with RLOpenFOAM("cylinder", overrides={"flow.warm_up": 0, "control.coupling": coupling}) as env:
                env.reset(options={"wait": 1})
    except (InputError, SolverError, OSError) as error:
        problems.append(str(error))
    return {
        "ok": not problems,
        "problems": problems,
        "openfoam": installation_summary,
        "cache": str(get_cache_directory()),
    }
