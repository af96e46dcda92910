"""Compute the drag of the square without vortex shedding.

    python benchmarks/floor.py [--mesh fine]

It solves the steady flow on the upper half of the case's mesh, with the case's solver.
"""

import argparse

import numpy as np

from drlinfluids import RLOpenFOAM
from drlinfluids.common.filesystem import copy_writable
from drlinfluids.openfoam.dictionary_writer import append_entries, set_entries
from drlinfluids.openfoam.polymesh import PolyMesh
from drlinfluids.openfoam.postprocessing import IncrementalTableReader
from drlinfluids.openfoam.process import ScratchDirectory, run_program
from drlinfluids.simulation.sensors.function_objects import render_function_objects
from drlinfluids.simulation.time_series import DEFAULT_FORCE_GROUP

UPPER_HALF_TOPO_SET_DICT = """FoamFile { version 2.0; format ascii; class dictionary; object topoSetDict; }
actions ({ name upper; type cellSet; action new; source boxToCell; box (-1e9 0 -1e9) (1e9 1e9 1e9); });
"""
DURATION = 120  # in convective time units
CONVERGENCE_INTERVAL = 20  # in convective time units


def remove_lower_half(case_directory, reference_length):
    (case_directory / "system/topoSetDict").write_text(UPPER_HALF_TOPO_SET_DICT)
    run_program(case_directory, "topoSet")
    run_program(case_directory, "subsetMesh", "upper", "-patch", "sides", "-overwrite")
    side_patch = PolyMesh(case_directory / "constant/polyMesh").get_patch("sides")
    axis_distances = np.abs(side_patch.corners[..., 1]) / reference_length
    if ((axis_distances > 1e-4) & (axis_distances < 1)).any():
        raise SystemExit("Cannot halve the mesh: it has no grid line along y = 0.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mesh")
    arguments = parser.parse_args()

    env = RLOpenFOAM("square", arguments.mesh)
    prepared_case = env.control_problem.prepared_case
    flow = env.settings.flow
    full_forces = prepared_case.default_force_group
    # The upper half does not contain the lower jet.
    half_forces = full_forces.model_copy(update={"patches": ["square", "jet_top"], "area": full_forces.area / 2})

    with ScratchDirectory() as case_directory:
        copy_writable(prepared_case.meshed_directory, case_directory)
        remove_lower_half(case_directory, flow.length)
        control_dict_path = case_directory / "system/controlDict"
        set_entries(control_dict_path, {"endTime": DURATION * flow.length / flow.velocity, "writeInterval": 1e9})
        function_objects = render_function_objects({}, force_groups={DEFAULT_FORCE_GROUP: half_forces}, flow=flow)
        append_entries(control_dict_path, function_objects)
        run_program(case_directory, prepared_case.case.source.solver)
        force_reader = IncrementalTableReader(case_directory / "postProcessing/drl_forces/0/coefficient.dat")
        cd = force_reader.read_new_columns("Cd")[:, 0]
    earlier_index = len(cd) * (DURATION - CONVERGENCE_INTERVAL) // DURATION
    print(f"Steady Cd: {cd[-1]:.4f} ({cd[earlier_index]:.4f} at {CONVERGENCE_INTERVAL} convective times earlier)")


if __name__ == "__main__":
    main()
