"""Run `init` and `check`, with no edit and no override, on the stock tutorials that tutorial_selection.py selects.

python benchmarks/tutorials.py OUTPUT_DIRECTORY [--rerun {failed,all}] [--select-only] [PATTERN...]

The result and the log of each tutorial are kept in OUTPUT_DIRECTORY, so an interrupted benchmark continues.
"""

import argparse
import json
import multiprocessing
import os
import re
import resource
import shutil
import tomllib
import traceback
from collections import Counter
from dataclasses import asdict, dataclass
from importlib import import_module
from pathlib import Path

from measure import print_header, print_row
from tutorial_selection import TutorialSelection, create_stubs, find_tutorial_names, select_tutorial

from drlinfluids import InputError, SolverError, check, init
from drlinfluids.common.filesystem import write_text
from drlinfluids.openfoam.installation import get_installation
from drlinfluids.preprocessing.scripts.runner import ScriptRequiredError

TIMEOUT_SECONDS = 3600
# drlinfluids imports these on first use. Importing them before the fork saves a second or two for each tutorial.
PRELOADED_MODULES = (
    "foamlib",
    "matplotlib.backends.backend_agg",
    "matplotlib.figure",
    "scipy.sparse.csgraph",
    "scipy.spatial",
)


@dataclass(frozen=True)
class TutorialOutcome:
    """The result of `init` and `check` on one tutorial.

    Attributes:
        status: "passed", "refused by init", "refused by check", "traceback" or "timeout".
        script: The argument of --run-script, if `init` advised one.
        actuator: The type and the field of the inferred actuator.
        message: The error message.
        cpu_seconds: The CPU time of both commands, including OpenFOAM's.
    """

    status: str
    script: str = ""
    actuator: str = ""
    message: str = ""
    cpu_seconds: float = 0.0


def run_tutorial(case_directory):
    """Run `init`, again with --run-script if it advises that, and `check`. Return the fields of a `TutorialOutcome`."""
    control_path = case_directory / "control.toml"
    control_path.unlink(missing_ok=True)
    fields = {"status": "refused by init"}
    try:
        try:
            print(init(case_directory))
        except ScriptRequiredError as error:
            print(error)
            fields["script"] = error.script_name
            print(init(case_directory, run_script=error.script_name))
        actuator = tomllib.loads(control_path.read_text())["actuators"][0]
        fields["actuator"] = f"{actuator['type']} {actuator.get('field', '')}".strip()
        fields["status"] = "refused by check"
        print(check(case_directory))
    except Exception as error:
        traceback.print_exc()
        print(getattr(error, "log_tail", ""))
        if not isinstance(error, InputError | SolverError):
            fields["status"] = "traceback"
        return fields | {"message": str(error)}
    return fields | {"status": "passed"}


def record_outcome(case_directory, outcome_path):
    """Run one tutorial in a child process, with its output in a log, and store its `TutorialOutcome`."""
    with outcome_path.with_suffix(".log").open("w") as log_file:
        os.dup2(log_file.fileno(), 1)
        os.dup2(log_file.fileno(), 2)
    fields = run_tutorial(case_directory)
    usages = [resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)]
    save_record(
        outcome_path, TutorialOutcome(**fields, cpu_seconds=sum(usage.ru_utime + usage.ru_stime for usage in usages))
    )


def run_in_child_process(case_directory, outcome_path):
    """Call `record_outcome` in a forked process, which does not have to import the library again."""
    outcome_path.unlink(missing_ok=True)
    process = multiprocessing.get_context("fork").Process(target=record_outcome, args=(case_directory, outcome_path))
    process.start()
    process.join(TIMEOUT_SECONDS)
    if process.is_alive():
        process.kill()
        process.join()
        save_record(outcome_path, TutorialOutcome("timeout", message=f"No result in {TIMEOUT_SECONDS} s."))
    elif not outcome_path.exists():
        save_record(
            outcome_path, TutorialOutcome("traceback", message=f"The process ended with code {process.exitcode}.")
        )


def save_record(path, record):
    write_text(path, json.dumps(asdict(record)))


def load_record(path, record_class):
    return record_class(**json.loads(path.read_text())) if path.exists() else None


def copy_tutorials(destination):
    """Return a copy of all tutorials, in which the references between them resolve."""
    if not destination.exists():
        partial_directory = destination.with_suffix(".partial")
        shutil.copytree(get_installation().root_directory / "tutorials", partial_directory, symlinks=True)
        partial_directory.rename(destination)
    return destination


def select_tutorials(output_directory, patterns):
    """Yield the name and the `TutorialSelection` of each tutorial whose name matches one of the regular expressions."""
    installation = get_installation()
    stub_directory = output_directory / "stubs"
    create_stubs(stub_directory, installation.bin_directory)
    environment = installation.get_environment(output_directory)
    environment["PATH"] = f"{stub_directory}{os.pathsep}{environment['PATH']}"
    root_directory = copy_tutorials(output_directory / "meshed")
    for name in find_tutorial_names(installation.root_directory / "tutorials"):
        if patterns and not any(re.search(pattern, name) for pattern in patterns):
            continue
        path = output_directory / "selections" / f"{name.replace('/', '--')}.json"
        if not path.exists():
            save_record(path, select_tutorial(root_directory / name, root_directory, environment))
        yield name, load_record(path, TutorialSelection)


def print_summary(outcomes, exclusion_counts):
    failures = {name: outcome for name, outcome in outcomes.items() if outcome.status != "passed"}
    if outcomes:
        pass_count = len(outcomes) - len(failures)
        script_count = sum(outcome.status == "passed" and bool(outcome.script) for outcome in outcomes.values())
        print(f"\n{pass_count} of {len(outcomes)} passed ({pass_count / len(outcomes):.1%}).")
        print(f"{script_count} of them needed --run-script.")
    for name, outcome in failures.items():
        print(f"\n{name} ({outcome.status}):\n{outcome.message}")
    print()
    print_header("Reason for exclusion", "Tutorials")
    for reason, count in exclusion_counts.most_common():
        print_row(reason, count)


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("patterns", nargs="*", help="regular expressions that select tutorials by their path")
    parser.add_argument("--rerun", choices=["failed", "all"], help="discard these stored results")
    parser.add_argument("--select-only", action="store_true", help="list the tutorials without running them")
    return parser.parse_intermixed_args()


def main():
    arguments = parse_arguments()
    output_directory = arguments.output_directory.resolve()
    for name in ("selections", "outcomes"):
        (output_directory / name).mkdir(parents=True, exist_ok=True)
    root_directory = copy_tutorials(output_directory / "cases")
    for module_name in PRELOADED_MODULES:
        import_module(module_name)
    outcomes = {}
    exclusion_counts = Counter()
    print_header("Tutorial", "Cells", "Result", "Script", "Actuator", "CPU seconds")
    for name, selection in select_tutorials(output_directory, arguments.patterns):
        if selection.exclusion:
            exclusion_counts[selection.exclusion] += 1
            continue
        cells = f"{selection.cell_count:,}" if selection.cell_count else "unknown"
        if arguments.select_only:
            print_row(name, cells, "", "", "", "")
            continue
        path = output_directory / "outcomes" / f"{name.replace('/', '--')}.json"
        outcome = load_record(path, TutorialOutcome)
        if not outcome or arguments.rerun == "all" or (arguments.rerun == "failed" and outcome.status != "passed"):
            run_in_child_process(root_directory / name, path)
            outcome = load_record(path, TutorialOutcome)
        outcomes[name] = outcome
        print_row(name, cells, outcome.status, outcome.script, outcome.actuator, f"{outcome.cpu_seconds:.1f}")
    print_summary(outcomes, exclusion_counts)


if __name__ == "__main__":
    main()
