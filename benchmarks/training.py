"""Train a case with several seeds, and evaluate each policy on the fine mesh without retraining.

    python benchmarks/training.py cylinder --seeds 1 2 3 4 5 --fine

Unrecognized options are passed to `drlinfluids train`. The developed flow is cached before any timing.
"""

import argparse
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from measure import EVALUATION_COLUMN_NAMES, format_evaluation_cells, print_header, print_row, run_command
from stepping import sample_actions, time_bare_solver

from drlinfluids import RLOpenFOAM

REFERENCE_PERIOD_COUNT = 4000


def train_seeds(case_name, run_directories, train_options, bare_period_count):
    env = RLOpenFOAM(case_name)
    cost_columns = ("Wall (s)", "CPU (s)", "Memory (MB)", f"Bare solver, {REFERENCE_PERIOD_COUNT:,} periods (s)")
    print_header("Seed", *EVALUATION_COLUMN_NAMES, "Actions", *cost_columns)
    for seed, run_directory in run_directories.items():
        result = run_command("train", case_name, "--seed", seed, "--out", run_directory, *train_options)
        bare_seconds = time_bare_solver(env, sample_actions(env, bare_period_count))
        print_row(
            seed,
            *format_evaluation_cells(result),
            f"{result['actions']:,}",
            f"{result['wall_seconds']:.0f}",
            f"{result['cpu_seconds']:.0f}",
            f"{result['peak_memory_mb']:.0f}",
            f"{bare_seconds * REFERENCE_PERIOD_COUNT / bare_period_count:.0f}",
        )


def evaluate_on_fine_mesh(run_directories):
    print_header("Seed", *EVALUATION_COLUMN_NAMES)
    with ThreadPoolExecutor(2) as pool:
        results = pool.map(lambda path: run_command("evaluate", path, "--mesh", "fine"), run_directories.values())
        for seed, result in zip(run_directories, results, strict=True):
            print_row(seed, *format_evaluation_cells(result))


def main():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("case")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3, 4, 5])
    parser.add_argument("--fine", action="store_true")
    parser.add_argument("--bare", type=int, default=400, help="periods of the bare solver to time after each seed")
    parser.add_argument("--out", type=Path, default=None, help="the directory in which to keep the runs")
    arguments, train_options = parser.parse_known_args()

    with tempfile.TemporaryDirectory() as scratch_directory:
        output_directory = arguments.out or Path(scratch_directory)
        run_directories = {seed: output_directory / f"seed{seed}" for seed in arguments.seeds}
        baseline = run_command("simulate", arguments.case)
        print(f"Uncontrolled Cd: {baseline['cd_mean']:.4f}\n")
        train_seeds(arguments.case, run_directories, train_options, arguments.bare)
        if arguments.fine:
            print("\nOn the fine mesh:\n")
            evaluate_on_fine_mesh(run_directories)


if __name__ == "__main__":
    main()
