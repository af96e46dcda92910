"""Kill a training process with SIGKILL after seeded random delays, and resume the run each time.

    python benchmarks/kills.py [--kills 50]

The delays are log-uniformly distributed, so that some kills occur during the command's startup.
"""

import argparse
import csv
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
from measure import print_header, print_row, run_command
from safetensors.numpy import load_file

MIN_DELAY_SECONDS = 1.5
CLEANUP_TIMEOUT_SECONDS = 5
POLL_INTERVAL_SECONDS = 0.1


def build_train_arguments(run_directory, seed):
    arguments = ["train", "cylinder", "--seed", str(seed), "--out", str(run_directory)]
    if (run_directory / "run.json").exists():
        arguments.append("--resume")
    return arguments


def train_until_killed(run_directory, seed, delay_seconds):
    """Return whether the process was killed, as opposed to finishing within `delay_seconds`."""
    command_line = [sys.executable, "-m", "drlinfluids", *build_train_arguments(run_directory, seed)]
    with subprocess.Popen(command_line, stdout=sys.stderr) as process:
        time.sleep(delay_seconds)
        exit_code = process.poll()
        assert exit_code in (None, 0), f"Training failed with exit code {exit_code}."
        process.kill()
    return exit_code is None


def check_files_are_complete(run_directory):
    for path in run_directory.rglob("*"):
        if ".partial-" in str(path):
            continue
        if path.suffix == ".safetensors":
            load_file(path)
        elif path.suffix == ".json":
            json.loads(path.read_text())
        elif path.suffix == ".csv":
            column_counts = {len(row) for row in csv.reader(path.read_text().splitlines())}
            assert len(column_counts) == 1, f"The rows of {path} have {column_counts} columns."


def count_leaked_resources(scratch_directory):
    """Count the solver processes and working directories that remain after the cleanup processes have had time."""
    deadline = time.monotonic() + CLEANUP_TIMEOUT_SECONDS
    while True:
        working_directories = [process.info["cwd"] or "" for process in psutil.process_iter(["cwd"])]
        solver_count = sum(directory.startswith(str(scratch_directory)) for directory in working_directories)
        leak_count = solver_count + len(list(scratch_directory.glob("drlinfluids-*")))
        if leak_count == 0 or time.monotonic() > deadline:
            return leak_count
        time.sleep(POLL_INTERVAL_SECONDS)


def read_action_count(run_directory):
    rows = list(csv.DictReader((run_directory / "learning_curve.csv").read_text().splitlines()))
    return int(rows[-1]["actions"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--longest", type=float, default=25, help="the longest delay before a kill, in seconds")
    parser.add_argument("--seed", type=int, default=6)
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as parent_directory:
        run_directory = Path(parent_directory) / "run"
        checkpoint_path = run_directory / "checkpoint.safetensors"
        scratch_directory = Path(parent_directory) / "scratch"
        scratch_directory.mkdir()
        os.environ["TMPDIR"] = str(scratch_directory)

        rng = np.random.default_rng(arguments.seed)
        kill_count = 0
        leak_count = 0
        max_lost_seconds = 0.0
        while kill_count < arguments.kills:
            delay_seconds = MIN_DELAY_SECONDS * (arguments.longest / MIN_DELAY_SECONDS) ** rng.uniform()
            start_time = time.time()
            if train_until_killed(run_directory, arguments.seed, delay_seconds):
                kill_count += 1
            checkpoint_time = checkpoint_path.stat().st_mtime if checkpoint_path.exists() else start_time
            max_lost_seconds = max(max_lost_seconds, time.time() - max(checkpoint_time, start_time))
            check_files_are_complete(run_directory)
            leak_count += count_leaked_resources(scratch_directory)
        action_count = read_action_count(run_directory)
        result = run_command(*build_train_arguments(run_directory, arguments.seed))

    kill_columns = ("Kills", "Actions at the last kill", "Max work lost (s)", "Leaked resources")
    print_header(*kill_columns, "Actions", "Cd", "Cl std", "Mean Cl")
    kill_cells = (kill_count, f"{action_count:,}", f"{max_lost_seconds:.0f}", leak_count)
    force_cells = [f"{result[key]:.4f}" for key in ("cd_mean", "cl_std", "cl_mean")]
    print_row(*kill_cells, f"{result['actions']:,}", *force_cells)


if __name__ == "__main__":
    main()
