"""The values that `init` reads from a case, the actuator and reward that it selects, and its refusals."""

import tomllib

import numpy as np
import pytest
from channel_case import COMPRESSIBLE_ENTRIES, THREE_BODIES, create_channel_case
from helpers import replace_in_file
from tutorials import copy_tutorial

from drlinfluids import InputError, RLOpenFOAM, SolverError, check, init, train
from drlinfluids.config.control import MeshConfig
from drlinfluids.openfoam.dictionary_writer import append_entries
from drlinfluids.preprocessing.inference.actuators import propose_actuators
from drlinfluids.preprocessing.inference.case_inspector import CaseInspector
from drlinfluids.preprocessing.inference.reference import infer_flow_reference
from drlinfluids.preprocessing.mesh_builder import build_base_mesh
from drlinfluids.preprocessing.source_case import SourceCase
from drlinfluids.simulation.time_series import DEFAULT_FORCE_GROUP

FORCE_COEFFS = """functions { coeffs {
  type forceCoeffs; libs (forces); patches ("bl.*"); rho rhoInf; rhoInf 1; CofR (0 0 0);
  dragDir (4 3 0); liftDir (-3 4 0); magUInf 1.2345; lRef 1; Aref 0.025;
} }"""
SINE_VELOCITY = "type uniformFixedValue; uniformValue { type sine; frequency 1; scale (1e-3 0 0); level (0 0 0); }"
OSCILLATING_MESH = """dynamicFvMesh dynamicMotionSolverFvMesh; motionSolver solidBody;
solidBodyMotionFunction oscillatingLinearMotion; amplitude (0 0.3 0); omega 0.5;"""


def run_init(case_directory, **options):
    init(case_directory, **options)
    return tomllib.loads((case_directory / "control.toml").read_text())


def inspect_case(case_directory):
    source = SourceCase(case_directory, MeshConfig())
    return CaseInspector(source, build_base_mesh(source))


def test_drag_coefficient_equals_that_of_case_force_coeffs(tmp_path):
    config = run_init(create_channel_case(tmp_path, {"system/controlDict": FORCE_COEFFS}))
    assert (config["flow"]["velocity"], config["flow"]["length"], config["forces"]["area"]) == (1.2345, 1, 0.025)
    assert config["reward"]["lift_target"] == "baseline"  # The body is inclined to dragDir.
    with RLOpenFOAM(tmp_path, overrides={"flow.warm_up": 0, "evaluation.actions": 1, "functions.coeffs": {}}) as env:
        env.reset()
        env.step([0.5])
        own_table = env.output("coeffs", "coefficient")
        forces = env.get_episode_history().forces[DEFAULT_FORCE_GROUP]
    assert [forces.cd[-1], forces.cl[-1]] == pytest.approx([own_table["Cd"][-1], own_table["Cl"][-1]], rel=1e-6)


def test_reference_values_are_read_from_included_function(tmp_path):
    entries_by_file = {
        "system/controlDict": "functions {\n#includeFunc coeffs\n}",
        "system/coeffs": """type forceCoeffs; libs (forces); patches (block); rho rhoInf; rhoInf 1;
coordinateSystem { origin (0 0 0); e1 (-1 0 0); e3 (0 1 0); } magUInf 2; lRef 0.7; Aref 0.025;""",
    }
    inspector = inspect_case(create_channel_case(tmp_path, entries_by_file))
    reference = infer_flow_reference(inspector)
    assert (reference.velocity, reference.length, inspector.stated_forces.area) == (2, 0.7, 0.025)
    assert reference.drag_direction == [-1, 0, 0]


def test_density_and_speed_follow_from_equation_of_state_and_mass_flow_rate(tmp_path):
    inlet = "boundaryField { inlet { type flowRateInletVelocity; massFlowRate 0.04634; value uniform (0 0 0); } }"
    config = run_init(create_channel_case(tmp_path, COMPRESSIBLE_ENTRIES | {"0/U": inlet}))
    assert config["forces"]["density"] == pytest.approx(0.2317, rel=1e-3)
    assert config["flow"]["velocity"] == pytest.approx(2, rel=1e-2)


def test_speed_of_total_pressure_inlet_follows_from_bernoulli_equation(tmp_path):
    entries_by_file = {
        "0/U": "boundaryField { inlet { type pressureInletOutletVelocity; value uniform (0 0 0); } }",
        "0/p": "boundaryField { inlet { type totalPressure; p0 uniform 0.5; } }",
    }
    reference = infer_flow_reference(inspect_case(create_channel_case(tmp_path, entries_by_file)))
    assert reference.velocity == pytest.approx(1, rel=0.01)


def test_slots_on_3d_body_cover_same_span(tmp_path):
    inspector = inspect_case(create_channel_case(tmp_path, span_cell_count=4))
    jets = next(propose_actuators(inspector, infer_flow_reference(inspector)))
    centers = inspector.patches["block"].centers
    for slot, expected_y in zip(jets.slots.values(), (0.625, 0.375), strict=True):
        slot_centers = centers[((centers >= slot.box[0]) & (centers <= slot.box[1])).all(axis=1)]
        assert slot_centers[:, 1] == pytest.approx(expected_y)
        assert np.sort(slot_centers[:, 2]) == pytest.approx([0.0125, 0.0375, 0.0625, 0.0875])


def test_reference_length_of_several_bodies_is_size_of_one(tmp_path):
    reference = infer_flow_reference(inspect_case(create_channel_case(tmp_path, bodies=THREE_BODIES)))
    assert reference.length == pytest.approx(1 / 3, rel=1e-3)


@pytest.mark.parametrize(
    ("baffle_x", "expected_patches"), [(1, []), (2.5, ["block"])], ids=["in duct", "in wide section"]
)
def test_baffle_is_body_only_if_stream_passes_its_edges(tmp_path, baffle_x, expected_patches):
    baffles = [
        f"plate{index} {{ type searchableSurface; surface plate; origin ({baffle_x} {y} -1); span (0 0.125 2); "
        "patches { master { name block; type wall; } slave { name block; type wall; } } }"
        for index, y in enumerate((0.25, 0.625))
    ]
    entries_by_file = {"system/createBafflesDict": f"internalFacesOnly true; baffles {{ {' '.join(baffles)} }}"}
    # The duct spans 0.25 < y < 0.75, and ends at x = 2.
    create_channel_case(tmp_path, entries_by_file, bodies=[((0, 0), (2, 0.25)), ((0, 0.75), (2, 1))])
    replace_in_file(tmp_path / "Allrun", "block -overwrite", "walls -overwrite\ncreateBaffles -overwrite\nrestore0Dir")
    assert inspect_case(tmp_path).body_patches == expected_patches


def test_each_of_several_circular_cylinders_gets_rotation_actuator(tmp_path):
    case_directory = copy_tutorial("offsetCylinder", tmp_path)
    header = "FoamFile { version 2.0; format ascii; class dictionary; object dictionary; }"
    entries_by_utility = {
        "mirrorMesh": "planeType pointAndNormal; pointAndNormalDict { point (0 2.5 0); normal (0 1 0); } "
        "planeTolerance 1e-6;",
        "topoSet": "actions ({ name upper; type faceSet; action new; source patchToFace; patch cylinder; } "
        "{ name upper; type faceSet; action subset; source boxToFace; box (-9 2.5 -9) (9 9 9); });",
        "createPatch": "pointSync false; "
        "patches ({ name upper; patchInfo { type wall; } constructFrom set; set upper; });",
    }
    for name, entries in entries_by_utility.items():
        (case_directory / f"system/{name}Dict").write_text(f"{header}\n{entries}\n")
    append_entries(case_directory / "0/U", "boundaryField { upper { type noSlip; } }")
    append_entries(case_directory / "0/p", "boundaryField { upper { type zeroGradient; } }")
    (case_directory / "Allrun").write_text("blockMesh\nmirrorMesh -overwrite\ntopoSet\ncreatePatch -overwrite\n")
    inspector = inspect_case(case_directory)
    actuators = next(propose_actuators(inspector, infer_flow_reference(inspector)))
    assert actuators.tables == [
        {"type": "rotation", "patches": {name: 1}, "limit": 0.5} for name in ("cylinder", "upper")
    ]


def test_inlet_speed_actuator_gets_no_drag_reward_and_train_refuses(tmp_path):
    entries_by_file = {"0/U": f"boundaryField {{ block {{ {SINE_VELOCITY} }} }}"}
    case_directory = create_channel_case(tmp_path / "case", entries_by_file, bodies=THREE_BODIES)
    notes = init(case_directory)["notes"]
    config = tomllib.loads((case_directory / "control.toml").read_text())
    assert config["actuators"][0]["patches"] == {"inlet": 1}
    assert config.keys() == {"flow", "control", "actuators", "sensors"}
    assert "has no reward" in notes[-1]
    with pytest.raises(InputError, match="defines no reward"):
        train(case_directory, out=tmp_path / "run")


def test_probes_stay_inside_oscillating_mesh(tmp_path):
    entries_by_file = {
        "constant/dynamicMeshDict": OSCILLATING_MESH,
        "0/U": 'boundaryField { "walls|block" { type movingWallVelocity; value uniform (0 0 0); } }',
    }
    points = np.array(run_init(create_channel_case(tmp_path, entries_by_file))["sensors"][0]["points"])
    assert np.unique(points[:, 1]) == pytest.approx([0.4375, 0.5625], abs=0.13)
    assert 0.3 < points[:, 1].min() < points[:, 1].max() < 0.7


def test_init_refuses_configured_episode_in_which_mesh_leaves_every_probe(tmp_path):
    entries_by_file = {
        "constant/dynamicMeshDict": f"{OSCILLATING_MESH} solidBodyMotionFunction linearMotion; velocity (0 0.1 0);",
        "0/U": 'boundaryField { "walls|block" { type movingWallVelocity; value uniform (0 0 0); } }',
    }
    create_channel_case(tmp_path, entries_by_file)
    (tmp_path / "control.toml").write_text("flow.warm_up = 0\ncontrol.period = 0.1\ncontrol.episode = 199\n")
    with pytest.raises(InputError, match="every candidate probe within a time of 20,"):
        init(tmp_path)


def test_init_selects_next_actuator_if_solver_ignores_velocity(tmp_path):
    entries_by_file = {
        "system/controlDict": "application scalarTransportFoam;",
        "system/fvSolution": "solvers { T { solver PBiCGStab; preconditioner DILU; tolerance 1e-8; } } SIMPLE { }",
        "constant/transportProperties": "DT 0.01;",
        "0/T": COMPRESSIBLE_ENTRIES["0/T"],
    }
    config = run_init(create_channel_case(tmp_path / "case", entries_by_file))
    assert config["actuators"] == [{"type": "value", "field": "T", "patches": {"inlet": 1}, "range": [299, 301]}]
    assert config["sensors"][0]["field"] == "T"
    assert check(tmp_path / "case", out=tmp_path / "check.png")["actions"] == 1


def test_init_reports_failure_of_uncontrolled_case_and_writes_nothing(tmp_path):
    create_channel_case(tmp_path, {"system/fvSchemes": "gradSchemes { default Gauss lineer; }"})
    with pytest.raises((InputError, SolverError), match="lineer"):
        init(tmp_path)
    assert not (tmp_path / "control.toml").exists()


def test_init_completes_partial_file_and_keeps_its_text(tmp_path):
    create_channel_case(tmp_path)
    steps = ["blockMesh", "topoSet", "subsetMesh keep -patch block -overwrite"]
    user_text = f"# My study\nmesh.default.prepare = {steps}\n\n[flow]  # measured\n"
    (tmp_path / "control.toml").write_text(f"{user_text}velocity = 0.5\n")
    (tmp_path / "Allrun").write_text("#!/bin/sh\nexit 1\n")
    config = run_init(tmp_path)
    assert (tmp_path / "control.toml").read_text().startswith(user_text)
    assert config["flow"] == {"velocity": 0.5, "length": 0.5, "warm_up": 2}
    assert config["control"]["period"] == 0.25
    assert config["reward"]["lift_target"] == 0


def test_run_script_is_recorded_and_patch_names_are_quoted(tmp_path):
    create_channel_case(tmp_path, bodies=[((9, 9), (10, 10))])
    for path in ("0/U", "0/p", "system/blockMeshDict"):
        replace_in_file(tmp_path / path, "inlet", "entrée%1")
    (tmp_path / "Allrun").write_text('#!/bin/sh\nif [ -z "$SKIP" ]; then eval blockMesh; fi\n')
    config = run_init(tmp_path, run_script="Allrun")
    assert config["mesh"] == {"default": {"script": "Allrun"}}
    assert config["actuators"][0]["patches"] == {"entrée%1": 1}


def test_wall_at_rest_in_moving_wedge_mesh_gets_jets(tmp_path):
    config = run_init(copy_tutorial("movingCone", tmp_path))
    assert {slot["wall"] for slot in config["slots"].values()} == {"fixedWall"}
