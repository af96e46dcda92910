"""Benchmark cases of any size: OpenFOAM's lid-driven cavity at Re 1,000, with the lid split into actuators."""

from itertools import pairwise

import numpy as np

from drlinfluids.common.filesystem import copy_writable, get_data_directory
from drlinfluids.openfoam.dictionary_writer import set_entries
from drlinfluids.openfoam.installation import get_installation

SIDE_LENGTH = 0.1
CONTROL_TEMPLATE = """\
[flow]
velocity = 1
length = 0.1
warm_up = {warm_up}

[control]
period = {period}

[[sensors]]
field = "U"
file = "probes.csv"

[forces]
patches = ["fixedWalls"]
"""
ACTUATOR_TEMPLATE = """
[[actuators]]
type = "value"
field = "U"
wall = "movingWall"
box = [[{left}, 0.09], [{right}, 0.11]]
direction = [1, 0]
range = [0, 2]
"""


def copy_cavity_tutorial(case_directory, column_count, row_count):
    """Copy OpenFOAM's cavity tutorial, with a mesh of `column_count` by `row_count` cells."""
    copy_writable(get_installation().root_directory / "tutorials/incompressible/icoFoam/cavity/cavity", case_directory)
    block_mesh_path = case_directory / "system/blockMeshDict"
    block_mesh_path.write_text(block_mesh_path.read_text().replace("(20 20 1)", f"({column_count} {row_count} 1)"))


def create_cavity_case(
    case_directory, cell_count=5000, probe_count=10, actuator_count=1, time_steps_per_period=10, column_count=100
):
    """Write a cavity case with a control.toml, and return `case_directory`."""
    copy_cavity_tutorial(case_directory, column_count, cell_count // column_count)
    # The built-in cases' linear solver settings are fast, and a fast solver exposes the overhead of drlinfluids.
    solver_settings = (get_data_directory("cases") / "square/system/fvSolution").read_text()
    (case_directory / "system/fvSolution").write_text(solver_settings + "PISO { pRefCell 0; pRefValue 0; }\n")
    time_step = SIDE_LENGTH / column_count / 2
    set_entries(case_directory / "system/controlDict", {"deltaT": time_step})
    set_entries(case_directory / "constant/transportProperties", {"nu": 1e-4})

    probe_points = np.random.default_rng(0).uniform(0.02 * SIDE_LENGTH, 0.98 * SIDE_LENGTH, (probe_count, 2))
    np.savetxt(case_directory / "probes.csv", probe_points, delimiter=",")

    period = time_steps_per_period * time_step
    warm_up_period_count = 40 if cell_count < 100_000 else 1
    control_toml = CONTROL_TEMPLATE.format(period=period, warm_up=period * warm_up_period_count)
    for left, right in pairwise(np.linspace(0, SIDE_LENGTH, actuator_count + 1)):
        control_toml += ACTUATOR_TEMPLATE.format(left=left, right=right)
    (case_directory / "control.toml").write_text(control_toml)
    return case_directory
