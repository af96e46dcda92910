"""Evaluate a shipped controller on the fine mesh, starting from five new phases of the vortex shedding.

    python benchmarks/holding.py cylinder [--actions 400]

The first episode has 2,000 actions, to test long-term stability.
"""

import argparse
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from measure import EVALUATION_COLUMN_NAMES, format_evaluation_cells, print_header, print_row, run_command

LONG_EPISODE_LENGTH = 2000


def evaluate_on_fine_mesh(case_name, wait_period_count, action_count):
    overrides = {
        "evaluation.wait": wait_period_count,
        "evaluation.actions": action_count,
        "evaluation.uncontrolled_actions": 400,
    }
    return run_command("evaluate", case_name, "--mesh", "fine", overrides=overrides)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case")
    parser.add_argument("--waits", type=int, nargs="+", default=[2, 4, 7, 9, 11], help="periods before control starts")
    parser.add_argument("--actions", type=int, default=400)
    arguments = parser.parse_args()
    action_counts = [arguments.actions] * len(arguments.waits)
    action_counts[0] = LONG_EPISODE_LENGTH

    print_header("Periods waited", "Actions", *EVALUATION_COLUMN_NAMES)
    with ThreadPoolExecutor(2) as pool:
        results = pool.map(partial(evaluate_on_fine_mesh, arguments.case), arguments.waits, action_counts)
        for wait_period_count, action_count, result in zip(arguments.waits, action_counts, results, strict=True):
            print_row(wait_period_count, f"{action_count:,}", *format_evaluation_cells(result))


if __name__ == "__main__":
    main()
