"""Helpers that the benchmarks share: timing commands and functions, and printing Markdown tables."""

import json
import os
import subprocess
import sys
import time

EVALUATION_COLUMN_NAMES = ("Cd", "Drag reduction", "Cl std", "Mean Cl", "Peak jet / U")


def run_command(*arguments, overrides=None):
    """Run a drlinfluids command, and return its JSON result with three more keys.

    They are `wall_seconds`, `cpu_seconds` (which includes the solvers) and `peak_memory_mb`.
    """
    command_line = [str(argument) for argument in arguments]
    for key, value in (overrides or {}).items():
        command_line += ["--set", f"{key}={value}"]
    start_time = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "drlinfluids", *command_line, "--json"], stdout=subprocess.PIPE)
    output = process.stdout.read()
    _, wait_status, usage = os.wait4(process.pid, 0)
    wall_seconds = time.perf_counter() - start_time
    if wait_status != 0:
        exit_code = os.waitstatus_to_exitcode(wait_status)
        raise SystemExit(f"drlinfluids {' '.join(command_line)} failed with exit code {exit_code}.")
    return json.loads(output) | {
        "wall_seconds": wall_seconds,
        "cpu_seconds": usage.ru_utime + usage.ru_stime,
        "peak_memory_mb": usage.ru_maxrss / 1024,
    }


def measure_seconds(function, *arguments, **options):
    """Return the wall time of one call of `function`."""
    start_time = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - start_time


def print_row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def print_header(*column_names):
    print_row(*column_names)
    print_row(*["---"] * len(column_names))


def format_evaluation_cells(result):
    """Return the cells under `EVALUATION_COLUMN_NAMES` for a result of `train` or `evaluate`."""
    return (
        f"{result['cd_mean']:.4f}",
        f"{result['drag_reduction']:.2%}",
        f"{result['cl_std']:.4f}",
        f"{result['cl_mean']:.3f}",
        f"{result['action_peak']:.2%}",
    )
