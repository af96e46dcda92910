"""Measure the time per action of the bare solver, the `held` and `restart` couplings, and two concurrent environments.

    python benchmarks/stepping.py [CASE] [--actions 400] [--repeats 3]

All get the same actions, and each time includes the solver's startup. The bare solver has every action on disk before
it starts, and never pauses. It is timed with and without the probes and forces that every coupling requires.
"""

import argparse
import copy
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass

import numpy as np
from measure import measure_seconds, print_header, print_row

from drlinfluids import RLOpenFOAM
from drlinfluids.openfoam.dictionary_writer import set_entries
from drlinfluids.openfoam.process import run_program
from drlinfluids.simulation.coupling.restart import RestartCoupling

RESTART_SAMPLE_DIVISOR = 20  # `restart` is slow, so it is timed on fewer actions and extrapolated


@dataclass(frozen=True)
class EpisodeTiming:
    total_seconds: float  # includes the reset
    reset_seconds: float


def sample_actions(env, action_count):
    return np.random.default_rng(0).uniform(-0.3, 0.3, (action_count, len(env.actuation)))


def time_bare_solver(env, actions, *solver_options):
    """Return the seconds that an uncoupled solver takes for the control periods that `time_episode` solves."""
    prepared_case = env.control_problem.prepared_case
    actuators = prepared_case.actuators
    period_count = len(actions) + 1  # a reset solves one period with the neutral action
    with closing(RestartCoupling(prepared_case)) as coupling:
        coupling.start_episode(period_count)
        actuation = actuators.neutral_action
        for knot_index, action in enumerate([actuators.neutral_action, *actions], start=1):
            actuation = actuation + env.settings.control.smoothing * (action - actuation)
            coupling.boundary_data.write_knot(knot_index, actuation + actuators.signal_offsets)
        start_time = prepared_case.get_start_time()
        end_time = start_time + period_count * env.settings.control.period
        time_entries = {"startTime": start_time, "endTime": end_time, "writeInterval": 1e30}
        set_entries(coupling.working_directory / "system/controlDict", time_entries)
        return measure_seconds(
            run_program, coupling.working_directory, prepared_case.case.source.solver, *solver_options
        )


def time_episode(env, actions):
    """Time a reset and `actions` on a copy of `env`."""
    reset_options = {"actions": len(actions)}
    with copy.deepcopy(env) as env_copy:
        # The first reset creates the working directory, which `time_bare_solver` does not time either.
        env_copy.reset(options=reset_options)
        start_time = time.perf_counter()
        env_copy.reset(options=reset_options)
        reset_seconds = time.perf_counter() - start_time
        for action in actions:
            env_copy.step(action)
        return EpisodeTiming(time.perf_counter() - start_time, reset_seconds)


def estimate_restart_seconds(env, actions):
    timed_actions = actions[: len(actions) // RESTART_SAMPLE_DIVISOR]
    return time_episode(env, timed_actions).total_seconds * (len(actions) + 1) / (len(timed_actions) + 1)


def time_concurrent_episodes(env, actions):
    """Return the wall time per episode when two run concurrently."""
    with ThreadPoolExecutor(2) as pool:
        futures = [pool.submit(time_episode, env, actions) for _ in range(2)]
        return max(future.result().total_seconds for future in futures) / 2


def create_env(case_name, coupling_name):
    env = RLOpenFOAM(case_name, overrides={"control.coupling": coupling_name, "control.knots": 1})
    _ = env.baseline  # cached before any timing
    return env


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", nargs="?", default="cylinder")
    parser.add_argument("--actions", type=int, default=400)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()

    env = create_env(arguments.case, "held")
    restart_env = create_env(arguments.case, "restart")
    actions = sample_actions(env, arguments.actions)
    timing_functions = {
        "Bare solver": lambda: time_bare_solver(env, actions),
        "Bare solver without probes and forces": lambda: time_bare_solver(env, actions, "-noFunctionObjects"),
        "`held`": lambda: time_episode(env, actions).total_seconds,
        "`restart`": lambda: estimate_restart_seconds(restart_env, actions),
        "`held`, two environments": lambda: time_concurrent_episodes(env, actions),
    }
    measurements = {name: [] for name in timing_functions}
    for _ in range(arguments.repeats):
        for name, timing_function in timing_functions.items():
            measurements[name].append(timing_function())
    median_seconds = {name: np.median(seconds) for name, seconds in measurements.items()}

    case_description = f"{env.control_problem.case.name}, {env.control_problem.prepared_case.cell_count:,} cells"
    print_header(case_description, "ms per action", "Relative to the bare solver")
    for name, seconds in median_seconds.items():
        print_row(name, f"{1e3 * seconds / len(actions):.2f}", f"{seconds / median_seconds['Bare solver']:.3f}")
    speedup = median_seconds["`held`"] / median_seconds["`held`, two environments"]
    print(f"\nTwo environments have {speedup:.2f} times the throughput of one.")


if __name__ == "__main__":
    main()
