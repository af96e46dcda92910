"""Mesh a NACA 0012 with a blunt trailing edge from a .dat file for Re 1e6 and y+ 1, and solve it with kOmegaSST.

    python benchmarks/airfoil_rans.py [--angles 4 8] [--out DIRECTORY]

The published lift is McCroskey's fit to wind-tunnel data (NASA TM 100019), as quoted by NASA's Turbulence Modeling
Resource: a slope of 0.1025 + 0.00485 log10(Re / 1e6) per degree.
"""

import argparse
import re
import tempfile
from pathlib import Path

import numpy as np
from measure import print_header, print_row, run_command

from drlinfluids.common.filesystem import copy_writable
from drlinfluids.mesher.geometry.outline import generate_naca_outline
from drlinfluids.openfoam.postprocessing import IncrementalTableReader
from drlinfluids.openfoam.process import run_program

LIFT_SLOPE_PER_DEGREE = 0.1025


def solve_airfoil(outline_path, angle, case_directory):
    """Mesh and solve the airfoil at `angle` degrees, and print its row."""
    mesh_options = ["--mesh-only", "--reynolds", 1e6, "--y-plus", 1, "--angle", angle, "--out", case_directory]
    mesh_result = run_command("mesh", outline_path, *mesh_options)
    copy_writable(Path(__file__).parent / "airfoil_rans", case_directory)
    log_text = run_program(case_directory, "simpleFoam").read_text()
    convergence_match = re.search(r"SIMPLE solution converged in (\d+)", log_text)
    mean_y_plus = float(re.findall(r"y\+ : .* average = (\S+)", log_text)[-1])
    force_reader = IncrementalTableReader(case_directory / "postProcessing/forces/0/coefficient.dat")
    cd, cl = force_reader.read_new_columns("Cd", "Cl")[-1]
    print_row(
        f"{angle:g}°",
        f"{mesh_result['cells']:,}",
        f"{mesh_result['max_non_orthogonality']:.1f}",
        f"{mesh_result['max_skewness']:.1f}",
        f"{mesh_result['max_aspect_ratio']:.1f}",
        convergence_match[1] if convergence_match else "not converged",
        f"{mean_y_plus:.2f}",
        f"{cd:.4f}",
        f"{cl:.3f}",
        f"{LIFT_SLOPE_PER_DEGREE * angle:.3f}",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--angles", type=float, nargs="+", default=[4, 8])
    parser.add_argument("--out", type=Path)
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch_directory:
        outline_path = Path(scratch_directory) / "n0012.dat"
        outline = generate_naca_outline(0, 0, thickness=0.12, node_count=131, blunt_trailing_edge=True)
        np.savetxt(outline_path, outline, "%.7f", header="NACA 0012", comments="")
        output_directory = arguments.out or Path(scratch_directory)
        mesh_columns = ("Cells", "Non-orthogonality", "Skewness", "Aspect ratio")
        print_header("Angle", *mesh_columns, "Iterations", "Mean y+", "Cd", "Cl", "Published Cl")
        for angle in arguments.angles:
            solve_airfoil(outline_path, angle, output_directory / f"angle{angle:g}")


if __name__ == "__main__":
    main()
