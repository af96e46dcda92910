"""The warning about walls whose cells are too coarse for the Reynolds number."""

import pytest
from cavity_variants import HEADER, coarsen_cavity
from helpers import replace_in_file
from tutorials import CAVITY_CONTROL_TOML, copy_tutorial

from drlinfluids import RLOpenFOAM, check
from drlinfluids.openfoam.dictionary_writer import append_entries
from drlinfluids.preprocessing.case import get_builtin_cases
from drlinfluids.simulation.wall_resolution import describe_unresolved_walls


def describe_walls(case, overrides=None):
    return describe_unresolved_walls(RLOpenFOAM(case, overrides=overrides).control_problem.prepared_case)


def test_check_reports_height_of_first_cell_against_boundary_layer(cavity_directory):
    append_entries(cavity_directory / "constant/transportProperties", "nu 2.5e-5;")
    (note,) = [note for note in check(cavity_directory)["notes"] if "unresolved" in note]
    assert "Re = 4000: its first cell is 0.005 high, which is 3.2 times the boundary layer thickness" in note


def test_gas_viscosity_is_computed_from_fields_that_use_macros(tmp_path):
    case_directory = copy_tutorial("compressibleCavity", tmp_path, CAVITY_CONTROL_TOML)
    replace_in_file(case_directory / "0/p", "internalField   uniform 100000;", "pOut 1e5; internalField uniform $pOut;")
    (message,) = describe_walls(case_directory, {"flow.velocity": 100})
    density = 1e5 * 28.9 / (8314.46 * 300)
    assert f"Re = {density * 100 * 0.1 / 1.84e-5:.4g}:" in message


@pytest.mark.parametrize("case_name", get_builtin_cases())
def test_builtin_case_is_resolved(case_name):
    assert describe_walls(case_name) == []


@pytest.mark.parametrize(("nut_type", "expected_count"), [("nutkWallFunction", 0), ("nutLowReWallFunction", 1)])
def test_y_plus_limit_depends_on_wall_treatment(nut_type, expected_count, cavity_directory):
    coarsen_cavity(cavity_directory)
    append_entries(cavity_directory / "constant/transportProperties", "nu 1e-5;")
    (cavity_directory / "constant/turbulenceProperties").write_text(f"{HEADER}simulationType RAS;")
    (cavity_directory / "0/nut").write_text(
        f"{HEADER.replace('class dictionary', 'class volScalarField')}dimensions [0 2 -1 0 0]; internalField uniform 0;"
        f"boundaryField {{ wall {{ type {nut_type}; }} frontAndBack {{ type empty; }} }}"
    )
    messages = describe_walls(cavity_directory)
    assert len(messages) == expected_count
    assert all("y+ is about 49.2; expected at most 5" in message for message in messages)
