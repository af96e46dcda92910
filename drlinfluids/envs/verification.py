"""Verification that an environment's actuators change the flow, and that its solver is stable at their limits."""

import json
import re
import time
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from drlinfluids.common.disk_cache import get_or_build_entry, hash_values
from drlinfluids.common.errors import SolverError
from drlinfluids.config.control import ControlConfig
from drlinfluids.envs.gymnasium_env import RLOpenFOAM
from drlinfluids.simulation.actuator_check import attribute_solver_error, verify_actuators

# The fraction of full actuation in each control period.
_ACTUATION_FRACTIONS = (1, 1, 0, -1, -1)
_RESULT_FILE_NAME = "verification.json"
_LOG_OVERLAP_LENGTH = 1000  # the number of characters that identify the end of an earlier part of the log
_MAX_COURANT_PATTERN = re.compile(r"(?m)^(?:Courant Number mean: \S+ max:|Mean and max Courant Numbers = \S+) (\S+)")


@dataclass(frozen=True)
class VerificationResult:
    """The measurements of `verify_environment`.

    Attributes:
        max_courant_number: The maximum at full actuation, or None if the solver does not log it.
        initial_courant_number: The maximum before the first action, or None likewise.
        seconds_per_action: The median wall-clock duration of a step.
        undetected_actuator_indices: The actuators whose action changes no probe reading within one period.
        constant_sensor_indices: The sensors whose readings are equal in all periods.
    """

    max_courant_number: float | None
    initial_courant_number: float | None
    seconds_per_action: float
    undetected_actuator_indices: list[int]
    constant_sensor_indices: list[int]


def is_warm_up_pending(env: RLOpenFOAM) -> bool:
    """Return whether the case has a warm-up that is not cached, which `verify_environment` then skips.

    Args:
        env: The environment.
    """
    return bool(env.settings.flow.warm_up) and not env.control_problem.prepared_case.has_cached_developed_flow()


def verify_environment(env: RLOpenFOAM) -> VerificationResult:
    """Test each actuator for one period, and solve a few periods at full actuation, in a copy of `env`.

    The result is cached, unless the environment has code of the user's, which is then run each time.

    Args:
        env: The environment.

    Raises:
        ActuatorError: If an action does not reach the flow.
        ActuationSolverError: If the solver fails only under actuation.
        ProbeOutsideMeshError: If a moving mesh leaves a probe.
        SolverError: If the solver fails without actuation too.
        InputError: If the reward cannot be computed.
    """
    with env.with_config(_create_short_config(env)).with_default_reward() as short_env:
        problem = short_env.control_problem
        if problem.env_class_name or problem.wrapper_names:
            return _measure_environment(short_env)

        def build_entry(entry_directory: Path) -> None:
            (entry_directory / _RESULT_FILE_NAME).write_text(json.dumps(asdict(_measure_environment(short_env))))

        key = hash_values(problem.prepared_case.compute_episode_key(), problem.config.model_dump())
        result_path = get_or_build_entry("verification", key, build_entry) / _RESULT_FILE_NAME
    return VerificationResult(**json.loads(result_path.read_text()))


def _create_short_config(env: RLOpenFOAM) -> ControlConfig:
    """Return the configuration with a baseline of one period, without action smoothing and with no pending warm-up."""
    config = env.settings
    updates: dict[str, Any] = {
        "evaluation": config.evaluation.model_copy(update={"uncontrolled_actions": 1}),
        "control": config.control.model_copy(update={"smoothing": 1.0}),
    }
    if is_warm_up_pending(env):
        updates["flow"] = config.flow.model_copy(update={"warm_up": 0.0})
    return config.model_copy(update=updates)


def _parse_courant_numbers(log_text: str) -> list[float]:
    return [float(text) for text in _MAX_COURANT_PATTERN.findall(log_text)]


def _measure_environment(env: RLOpenFOAM) -> VerificationResult:
    problem = env.control_problem
    is_detected = verify_actuators(problem.prepared_case)
    # With zero_mean, equal actions would cancel, so the signs alternate.
    signs = [1.0, -1.0] if env.settings.control.zero_mean else [1.0]
    full_action = np.resize(signs, len(env.actuation))
    env.reset(seed=0, options={"actions": len(_ACTUATION_FRACTIONS)})
    readings_by_period = [env.readings]
    reset_log = env.solver_log
    courant_numbers: list[float] = []
    step_durations: list[float] = []
    for step_number, fraction in enumerate(_ACTUATION_FRACTIONS, start=1):
        start_time = time.perf_counter()
        try:
            env.step(fraction * full_action)
        except SolverError as error:
            period_count = problem.observation_buffer_spec.fill_period_count + step_number
            raise attribute_solver_error(error, problem.prepared_case, period_count, "At full actuation") from None
        step_durations.append(time.perf_counter() - start_time)
        readings_by_period.append(env.readings)
        _, _, actuated_log = env.solver_log.rpartition(reset_log[-_LOG_OVERLAP_LENGTH:])
        courant_numbers += _parse_courant_numbers(actuated_log)

    readings_by_sensor = zip(*readings_by_period, strict=True)
    constant_indices = [index for index, values in enumerate(readings_by_sensor) if not np.ptp(values, axis=0).any()]
    return VerificationResult(
        max_courant_number=max(courant_numbers, default=None),
        initial_courant_number=max(_parse_courant_numbers(reset_log), default=None),
        seconds_per_action=float(np.median(step_durations)),
        undetected_actuator_indices=[index for index, detected in enumerate(is_detected) if not detected],
        constant_sensor_indices=constant_indices,
    )
