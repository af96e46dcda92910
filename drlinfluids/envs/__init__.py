"""Gymnasium and PettingZoo environments.

Importing this package registers each built-in case with Gymnasium, for example as ``drlinfluids/Cylinder-v0``.
"""

import gymnasium

from drlinfluids.preprocessing.case import get_builtin_cases


def _register_builtin_cases() -> None:
    for case_name in get_builtin_cases():
        env_name = case_name.title().replace("-", "")
        gymnasium.register(
            id=f"drlinfluids/{env_name}-v0",
            entry_point="drlinfluids.envs.gymnasium_env:RLOpenFOAM",
            kwargs={"case": case_name},
        )


_register_builtin_cases()
