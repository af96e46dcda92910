"""Generate cases from named shapes and seeded random outlines, and solve each for 200 time steps.

python benchmarks/domains.py [--outlines 50]
"""

import argparse
import re
import tempfile
from pathlib import Path

import numpy as np
from measure import print_header, print_row

from drlinfluids import InputError, SolverError, mesh
from drlinfluids.mesher.geometry.random_outlines import TEST_OUTLINE_GENERATORS, generate_random_outline
from drlinfluids.openfoam.dictionary_writer import set_entries
from drlinfluids.openfoam.process import run_program
from drlinfluids.preprocessing.case import ControlCase

MAX_COURANT_NUMBER = 20
COLUMN_NAMES = {
    "cells": "Max cells",
    "max_non_orthogonality": "Non-orthogonality",
    "max_skewness": "Skewness",
    "seconds": "Seconds to mesh",
    "courant": "Final Courant number",
}


def mesh_and_solve(shape, angle, time_step_count):
    """Return the result of `mesh`, with the final Courant number under `courant`."""
    with tempfile.TemporaryDirectory() as scratch_directory:
        case_directory = Path(scratch_directory)
        result = mesh(shape, case=True, angle=angle, out=case_directory)
        source = ControlCase.load(case_directory).source
        set_entries(case_directory / "system/controlDict", {"endTime": time_step_count * source.time_step})
        log_text = run_program(case_directory, source.solver).read_text()
    courant_number = float(re.findall(r"Courant Number mean: \S+ max: (\S+)", log_text)[-1])
    if courant_number > MAX_COURANT_NUMBER:
        raise SolverError(f"The final Courant number is {courant_number}, expected at most {MAX_COURANT_NUMBER}.")
    return result | {"courant": courant_number}


def build_shape_groups(outline_count, seed):
    """Return a list of (shape, angle in degrees) for each row of the table."""
    groups = {name: [(name, 0)] for name in ("circle", "square", "heart", "naca0012")}
    groups["naca4412 at 15°"] = [("naca4412", 15)]
    for index, kind in enumerate(np.resize(list(TEST_OUTLINE_GENERATORS), outline_count)):
        rng = np.random.default_rng((seed, index))
        outline = generate_random_outline(kind, rng)
        angle = rng.uniform(-30, 30)
        groups.setdefault(f"random {kind}", []).append((outline, angle))
    return groups


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--outlines", type=int, default=50)
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--seed", type=int, default=2027)
    arguments = parser.parse_args()

    print_header("Shape", "Meshed and solved", *COLUMN_NAMES.values())
    for group_name, shapes in build_shape_groups(arguments.outlines, arguments.seed).items():
        results = []
        for index, (shape, angle) in enumerate(shapes):
            try:
                results.append(mesh_and_solve(shape, angle, arguments.steps))
            except (InputError, SolverError) as error:
                print(f"{group_name} {index}: {error}")
        cells = []
        for key in COLUMN_NAMES:
            maximum = max((result[key] for result in results), default=np.nan)
            cells.append(f"{maximum:,.0f}" if key == "cells" else f"{maximum:.1f}")
        print_row(group_name, f"{len(results)} of {len(shapes)}", *cells)


if __name__ == "__main__":
    main()
