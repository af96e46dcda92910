"""Compare the uncontrolled flow of a built-in case on three meshes.

    python benchmarks/convergence.py cylinder

The middle mesh is refined by a factor of 1.5. It uses the fine mesh's solver, with a proportional time step.
"""

import argparse

from measure import print_header, print_row

from drlinfluids import simulate
from drlinfluids.preprocessing.case import ControlCase

MIDDLE_REFINEMENT = 1.5


def build_middle_mesh_overrides(case_name):
    fine_case = ControlCase.load(case_name, "fine")
    fine_source = fine_case.source
    period = fine_case.config.control.period
    time_step_count = round(period / fine_source.time_step * MIDDLE_REFINEMENT / fine_source.mesh_config.refinement)
    mesh_config = {"refinement": MIDDLE_REFINEMENT, "solver": fine_source.solver, "time_step": period / time_step_count}
    return {"mesh.middle": mesh_config, "evaluation.uncontrolled_actions": 120}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case")
    arguments = parser.parse_args()

    overrides_by_mesh = {"default": {}, "middle": build_middle_mesh_overrides(arguments.case), "fine": {}}
    print_header("Mesh", "Cells", "Solver", "Time steps per period", "Cd mean", "Cd max", "Cl max", "Cl std", "St")
    for mesh_name, overrides in overrides_by_mesh.items():
        case = ControlCase.load(arguments.case, mesh_name, overrides)
        result = simulate(arguments.case, mesh=mesh_name, overrides=overrides)
        time_step_count = round(case.config.control.period / case.source.time_step)
        statistics = [f"{result[key]:.4f}" for key in ("cd_mean", "cd_max", "cl_max", "cl_std", "strouhal")]
        print_row(mesh_name, f"{result['cells']:,}", case.source.solver, time_step_count, *statistics)


if __name__ == "__main__":
    main()
