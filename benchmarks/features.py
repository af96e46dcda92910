"""Time every feature on small and large inputs, through the command line and through the Python API.

    python benchmarks/features.py [start] [stepping] [cases] [mesher] [reports] [--only TEXT]

The cache starts empty. The first call on a case stores its mesh and its developed flow, and later calls reuse them.
"""

import argparse
import copy
import os
import subprocess
import sys
import tempfile
import timeit
from functools import cache
from pathlib import Path

import numpy as np
from cavities import create_cavity_case
from measure import measure_seconds, print_header, print_row, run_command
from stepping import sample_actions, time_bare_solver, time_episode

import drlinfluids
from drlinfluids.mesher import load_outline
from drlinfluids.mesher.geometry.outline import SPLINE_SAMPLE_COUNT
from drlinfluids.mesher.geometry.resampling import resample_outline
from drlinfluids.openfoam.installation import get_installation

SMALL_CASE = "5,000 cells, 10 probes, 1 actuator"
LARGE_CASE = "500,000 cells"
CAVITY_OPTIONS = {
    SMALL_CASE: {},
    "10,000 probes": {"probe_count": 10_000},
    "100 actuators": {"actuator_count": 100},
    LARGE_CASE: {"cell_count": 500_000, "column_count": 1000, "time_steps_per_period": 1},
}
FEATURE_COLUMN_NAMES = ("Feature", "Input", "Command (s)", "Python (s)")
REFERENCE_EPISODE_LENGTH = 400


def allocate_path(scratch_directory, name="out"):
    """Return a path that does not exist, in a new subdirectory of `scratch_directory`."""
    return Path(tempfile.mkdtemp(dir=scratch_directory)) / name


@cache
def get_cavity_directory(scratch_directory, case_name):
    return create_cavity_case(allocate_path(scratch_directory, "cavity"), **CAVITY_OPTIONS[case_name])


def time_feature(scratch_directory, command_name, description, source, overrides=None, suffix="", **options):
    """Time a command and its Python function, print their row, and return the command's output path."""
    flags = []
    for key, value in options.items():
        flags.append(f"--{key}")
        if value is not True:
            flags.append(value)
    output_path = allocate_path(scratch_directory, f"out{suffix}")
    result = run_command(command_name, source, "--out", output_path, *flags, overrides=overrides)

    function = drlinfluids.make_report if command_name == "report" else getattr(drlinfluids, command_name)
    if overrides:
        options["overrides"] = overrides
    python_seconds = measure_seconds(function, source, out=allocate_path(scratch_directory, f"out{suffix}"), **options)
    print_row(f"`{command_name}`", description, f"{result['wall_seconds']:.2f}", f"{python_seconds:.2f}")
    return output_path


def time_init(scratch_directory, case_name):
    case_directory = create_cavity_case(allocate_path(scratch_directory, "cavity"), **CAVITY_OPTIONS[case_name])
    control_path = case_directory / "control.toml"
    control_path.unlink()
    result = run_command("init", case_directory)
    control_path.unlink()
    python_seconds = measure_seconds(drlinfluids.init, case_directory)
    print_row("`init`", case_name, f"{result['wall_seconds']:.2f}", f"{python_seconds:.2f}")


def benchmark_startup():
    help_command = [Path(sys.executable).with_name("drlinfluids"), "--help"]
    help_seconds = [measure_seconds(subprocess.run, help_command, capture_output=True, check=True) for _ in range(5)]
    print(f"`drlinfluids --help`: {np.median(help_seconds):.3f} s")
    call_count = 1000
    for policy_name in ("cylinder", "square", "rotating-cylinder", "convection"):
        policy = drlinfluids.Policy.load(policy_name)
        observation = np.ones(policy.control_spec.observation_size, np.float32)
        timer = timeit.Timer("policy(observation)", globals={"policy": policy, "observation": observation})
        call_seconds = np.median(timer.repeat(5, call_count)) / call_count
        print(f"An action of the {policy_name} policy: {1e6 * call_seconds:.1f} µs")


def benchmark_stepping(scratch_directory, case_names):
    """The time per action excludes the solver's startup, which is part of the reset."""
    reset_column_name = f"Reset / episode of {REFERENCE_EPISODE_LENGTH} actions"
    print_header("Input", "Bare solver (ms per action)", "`held` / bare solver", "Reset (s)", reset_column_name)
    for case_name in case_names:
        is_large = case_name == LARGE_CASE
        case_directory = get_cavity_directory(scratch_directory, case_name)
        env = drlinfluids.RLOpenFOAM(case_directory, overrides={"evaluation.actions": 1})
        _ = env.baseline  # cached before any timing
        actions = sample_actions(env, 30 if is_large else 100)
        measurements = []
        for _ in range(1 if is_large else 3):
            bare_seconds = time_bare_solver(env, actions) - time_bare_solver(env, actions[:0])
            timing = time_episode(env, actions)
            measurements.append((bare_seconds, timing.total_seconds - timing.reset_seconds, timing.reset_seconds))
        bare_seconds, coupled_seconds, reset_seconds = np.median(measurements, axis=0)
        if not is_large:
            # Use the full episode length, because at startup the solver lists one directory per control period.
            with copy.deepcopy(env) as env_copy:
                reset_seconds = min(measure_seconds(env_copy.reset) for _ in range(3))
        episode_seconds = reset_seconds + REFERENCE_EPISODE_LENGTH * coupled_seconds / len(actions)
        print_row(
            case_name,
            f"{1e3 * bare_seconds / len(actions):,.1f}",
            f"{coupled_seconds / bare_seconds:.3f}",
            f"{reset_seconds:.2f}",
            f"{reset_seconds / episode_seconds:.1%}",
        )


def benchmark_case_commands(scratch_directory, case_names):
    print_header(*FEATURE_COLUMN_NAMES)
    for case_name in case_names:
        is_large = case_name == LARGE_CASE
        episode_length = 2 if is_large else 50
        episode_description = f"{case_name}; {episode_length} actions"
        overrides = {"control.episode": episode_length, "evaluation.actions": episode_length}
        if case_name in (SMALL_CASE, LARGE_CASE):  # `init` does not depend on the probes and actuators
            time_init(scratch_directory, case_name)
        case_directory = get_cavity_directory(scratch_directory, case_name)
        time_feature(scratch_directory, "check", case_name, case_directory, suffix=".png")
        time_feature(scratch_directory, "simulate", episode_description, case_directory, overrides, forcing="0.1")

        action_count = 4 if is_large else 500
        training_description = f"{case_name}; {action_count} actions"
        if is_large:
            overrides["agent.random_actions"] = 2
        run_directory = time_feature(
            scratch_directory, "train", training_description, case_directory, overrides, actions=action_count
        )
        time_feature(scratch_directory, "evaluate", episode_description, run_directory)
        time_feature(scratch_directory, "export", case_name, run_directory, suffix=".onnx")


def benchmark_mesher(scratch_directory):
    print_header(*FEATURE_COLUMN_NAMES)
    for node_count in (30, 30_000):
        outline_path = allocate_path(scratch_directory, "outline.dat")
        np.savetxt(outline_path, resample_outline(load_outline("naca6409", detail=SPLINE_SAMPLE_COUNT), node_count))
        time_feature(scratch_directory, "mesh", f"{node_count:,} nodes", outline_path)
        time_feature(scratch_directory, "mesh", f"{node_count:,} nodes; `--case`", outline_path, case=True)


def benchmark_reports(scratch_directory):
    print_header(*FEATURE_COLUMN_NAMES)
    time_steps_per_period = 20
    case_directory = allocate_path(scratch_directory, "cavity")
    create_cavity_case(case_directory, cell_count=400, column_count=20, time_steps_per_period=time_steps_per_period)
    training_overrides = {"control.episode": 50, "evaluation.actions": 50, "agent.random_actions": 50}
    for episode_length in (50, 5000):
        run_directory = allocate_path(scratch_directory)
        run = drlinfluids.train(case_directory, actions=100, overrides=training_overrides, out=run_directory)
        evaluation_directory = allocate_path(scratch_directory)
        evaluation_overrides = {"evaluation.actions": episode_length, "evaluation.discard": 0.99}
        drlinfluids.evaluate(run, out=evaluation_directory, overrides=evaluation_overrides)
        description = f"{time_steps_per_period * episode_length:,} time steps"
        time_feature(scratch_directory, "report", description, evaluation_directory)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*")
    parser.add_argument("--only", nargs="+", default=[""], help="select the cases whose names contain one of these")
    arguments = parser.parse_args()
    case_names = [name for name in CAVITY_OPTIONS if any(text in name for text in arguments.only)]

    with tempfile.TemporaryDirectory() as scratch_directory:
        # OpenFOAM may be installed in the default cache, so it is located before the cache is replaced.
        installation = get_installation()
        os.environ["WM_PROJECT_DIR"] = str(installation.root_directory)
        os.environ["PATH"] = f"{installation.bin_directory}:{os.environ['PATH']}"
        os.environ["DRLINFLUIDS_CACHE"] = f"{scratch_directory}/cache"
        os.environ["DRLINFLUIDS_QUIET"] = "1"
        benchmarks = {
            "start": benchmark_startup,
            "cases": lambda: benchmark_case_commands(scratch_directory, case_names),
            "stepping": lambda: benchmark_stepping(scratch_directory, case_names),
            "mesher": lambda: benchmark_mesher(scratch_directory),
            "reports": lambda: benchmark_reports(scratch_directory),
        }
        for part_name in arguments.parts or benchmarks:
            benchmarks[part_name]()
            print()


if __name__ == "__main__":
    main()
