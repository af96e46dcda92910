"""Cases of openfoam.org's OpenFOAM: version 8, with the conditions of the original DRLinFluids, and 11 to 13."""

import shutil

import numpy as np
import pytest
from helpers import REPOSITORY_ROOT, replace_in_file
from tutorials import CAVITY_CONTROL_TOML, copy_tutorial

from drlinfluids import InputError, Policy, RLOpenFOAM, check, init
from drlinfluids.common.filesystem import copy_writable, get_data_directory
from drlinfluids.openfoam.dictionary_reader import read_function_objects
from drlinfluids.openfoam.dictionary_writer import append_entries, set_entries
from drlinfluids.openfoam.fields import FieldFile, parse_face_values
from drlinfluids.openfoam.polymesh import PolyMesh
from drlinfluids.openfoam.postprocessing import find_time_directories

PAPER_CASE_DIRECTORY = REPOSITORY_ROOT.parent / "shared/cases/foundation8-cylinder"


def read_inlet_velocities(case_directory):
    mesh = PolyMesh.from_case(case_directory)
    (time_directory,) = find_time_directories(case_directory).values()
    condition = FieldFile(time_directory, "U", mesh).get_boundary_condition("inlet")
    return parse_face_values(condition["value"], len(mesh.get_patch("inlet").areas))


@pytest.fixture(scope="module")
def foundation_directory(tmp_path_factory):
    """The built-in cylinder, with the file names and custom conditions of the original DRLinFluids."""
    directory = tmp_path_factory.mktemp("foundation") / "my case"
    copy_writable(get_data_directory("cases") / "cylinder", directory)
    (directory / "constant/turbulenceProperties").rename(directory / "constant/momentumTransport")
    append_entries(
        directory / "system/controlDict", 'libs ("libjetParabolicVelocity.so");\nfunctions {\n#includeFunc residuals\n}'
    )
    (directory / "system/residuals").write_text('#includeEtc "caseDicts/postProcessing/numerical/nowhere.cfg"\n')
    append_entries(
        directory / "0/U",
        """boundaryField { inlet { type inletParabolicVelocity; maxValue 1.5; n (1 0 0); y (0 1 0); }
        jet_top { type incrementalJetParabolicVelocity; q0 0; q1 0; } }""",
    )
    shutil.copyfile(directory / "0/U", directory / "0/U_0")
    return directory


def test_check_reports_each_translated_entry(foundation_directory):
    notes = "\n".join(check(foundation_directory)["notes"])
    for expected_word in ("momentumTransport", "residuals", "inletParabolicVelocity", "jet_top", "0/U_0"):
        assert expected_word in notes


def test_translated_parabolic_inlet_matches_builtin_cylinder(foundation_directory):
    expected = read_inlet_velocities(RLOpenFOAM("cylinder").control_problem.prepared_case.get_developed_directory())
    actual = read_inlet_velocities(RLOpenFOAM(foundation_directory).control_problem.prepared_case.meshed_directory)
    np.testing.assert_allclose(actual, expected, atol=1e-6)


@pytest.mark.skipif(not PAPER_CASE_DIRECTORY.exists(), reason="the case of the paper is not available")
def test_paper_case_is_compatible_with_shipped_policy(tmp_path, monkeypatch):
    monkeypatch.setattr("drlinfluids.envs.verification._ACTUATION_FRACTIONS", (1,))  # A period takes seconds.
    directory = shutil.copytree(PAPER_CASE_DIRECTORY, tmp_path / "case", copy_function=shutil.copyfile)
    directory.chmod(0o755)
    assert len(init(directory)["notes"]) >= 5
    with RLOpenFOAM(directory) as env:
        policy = Policy.load("cylinder").fitted(env)
        observation, _ = env.reset()
        assert policy(observation).shape == (1,)
        assert env.force_coeffs_sliding_average(0.025)[0] == pytest.approx(3.205, rel=0.02)


def write_dictionary(path, text):
    path.write_text(f"FoamFile {{ format ascii; class dictionary; object {path.name}; }}\n{text}\n")


def create_pimple_cavity(parent_directory):
    directory = copy_tutorial("cavity", parent_directory, CAVITY_CONTROL_TOML)
    set_entries(directory / "system/controlDict", {"application": "pimpleFoam"})
    set_entries(directory / "constant/transportProperties", {"transportModel": "Newtonian"})
    write_dictionary(directory / "constant/turbulenceProperties", "simulationType laminar;")
    append_entries(directory / "system/fvSchemes", "divSchemes { default Gauss linear; }")
    append_entries(directory / "system/fvSolution", "PIMPLE { $PISO; }")
    replace_in_file(directory / "system/fvSolution", "    U\n", '    "U.*"\n')
    return directory


@pytest.fixture
def modular_directory(tmp_path):
    """The cavity of `create_pimple_cavity`, as version 13 describes it."""
    directory = create_pimple_cavity(tmp_path / "modular")
    replace_in_file(directory / "system/controlDict", "application     pimpleFoam;", "solver incompressibleFluid;")
    (directory / "constant/turbulenceProperties").rename(directory / "constant/momentumTransport")
    (directory / "constant/transportProperties").unlink()
    write_dictionary(directory / "constant/physicalProperties", "viscosityModel constant; nu 100 [cm^2/s];")
    replace_in_file(directory / "system/blockMeshDict", "scale   0.1;", "units [mm];")
    block_mesh_text = (directory / "system/blockMeshDict").read_text()
    head, separator, tail = block_mesh_text.partition("blocks")
    head = head.replace("(1 ", "(100 ").replace(" 1 ", " 100 ").replace(" 0.1)", " 10)")
    (directory / "system/blockMeshDict").write_text(head + separator + tail)
    replace_in_file(directory / "0/U", "[0 1 -1 0 0 0 0]", "[velocity]")
    replace_in_file(directory / "0/p", "[0 2 -2 0 0 0 0]", "[kinematicPressure]")
    append_entries(directory / "system/fvSolution", "PIMPLE { residualControl { p 1e-9; } }")
    return directory


def solve_two_periods(directory):
    with RLOpenFOAM(directory) as env:
        env.reset()
        env.step([0.5])
        return env.step([-0.5])[0]


@pytest.mark.parametrize("application_entry", ["", "application foamRun;"])
def test_incompressible_fluid_module_gives_flow_of_pimple_foam(modular_directory, application_entry, tmp_path):
    append_entries(modular_directory / "system/controlDict", application_entry)
    expected = solve_two_periods(create_pimple_cavity(tmp_path))
    np.testing.assert_allclose(solve_two_periods(modular_directory), expected, rtol=1e-5)


def test_mean_velocity_constraint_and_viscosity_model_give_flow_of_pimple_foam(modular_directory, tmp_path):
    force = "force { type meanVelocityForce; Ubar (0.1 0 0); relaxation 0.01; %s }"
    viscosity = "viscosityModel powerLaw; nuMin 0.001; nuMax 1; n 0.5;"
    laminar = "simulationType laminar; laminar { %s " + viscosity + " }"
    reference_directory = create_pimple_cavity(tmp_path)
    write_dictionary(reference_directory / "constant/fvOptions", force % "selectionMode all; fields (U);")
    write_dictionary(reference_directory / "constant/turbulenceProperties", laminar % "model generalizedNewtonian;")
    write_dictionary(modular_directory / "system/fvConstraints", force % "cellZone all;")
    write_dictionary(modular_directory / "constant/momentumTransport", laminar % "model generalisedNewtonian;")
    np.testing.assert_allclose(solve_two_periods(modular_directory), solve_two_periods(reference_directory), rtol=1e-5)


def test_functions_file_with_named_arguments_is_translated(modular_directory):
    functions = """
        #includeFunc residuals(p, U)
        #includeFunc patchFlowRate(patch=movingWall)
        #includeFunc forceCoeffsIncompressible
        (
            name = lid,
            patches = (movingWall), magUInf = 2, lRef = 0.1, Aref = 0.001,  // The area of the lid.
            CofR = (0 0 0), liftDir = (0 1 0), dragDir = (1 0 0), pitchAxis = (0 0 1)
        )"""
    write_dictionary(modular_directory / "system/functions", functions)
    meshed_directory = RLOpenFOAM(modular_directory).control_problem.prepared_case.meshed_directory
    function_objects = read_function_objects(meshed_directory)
    assert list(function_objects) == ["patchFlowRate_movingWall", "lid"]
    assert function_objects["patchFlowRate_movingWall"]["name"] == "movingWall"
    assert [function_objects["lid"][key] for key in ("type", "magUInf", "Aref")] == ["forceCoeffs", "2", "0.001"]


@pytest.mark.parametrize(
    ("file_name", "text", "expected_message"),
    [
        ("system/controlDict", "solver incompressibleVoF; deltaT 1;", "solver: incompressibleVoF is a solver module"),
        ("constant/fvModels", "disk { type actuationDisk; }", "fvModels, disk: actuationDisk is not translated"),
        ("constant/dynamicMeshDict", "mover { type motionSolver; }", "dynamicMeshDict .* is not translated"),
        ("constant/physicalProperties", "nu 1 [ft^2/s];", r"physicalProperties: the unit \[ft\^2/s\]"),
    ],
)
def test_untranslated_model_is_refused_by_name(modular_directory, file_name, text, expected_message):
    write_dictionary(modular_directory / file_name, text)
    with pytest.raises(InputError, match=expected_message):
        RLOpenFOAM(modular_directory)
