"""Jets, rotating walls, patch values and dictionary entries, measured with OpenFOAM's function objects."""

import numpy as np
import pytest
from cavity_variants import coarsen_cavity, set_lid_condition
from helpers import COARSE_MESH_OVERRIDES, REPOSITORY_ROOT, SHORT_CASE_OVERRIDES, replace_in_file
from tutorials import CAVITY_CONTROL_TOML, copy_tutorial

from drlinfluids import InputError, RLOpenFOAM, check
from drlinfluids.common.array_file import load_arrays
from drlinfluids.common.filesystem import copy_writable
from drlinfluids.mesher.geometry.outline import load_outline
from drlinfluids.openfoam.dictionary_writer import append_entries
from drlinfluids.openfoam.polymesh import PolyMesh
from drlinfluids.openfoam.postprocessing import read_internal_field
from drlinfluids.simulation.field_recorder import SUMMARY_FILE_NAME
from drlinfluids.simulation.time_series import DEFAULT_FORCE_GROUP

FLOOR_SLOTS = {
    "left": {"wall": "fixedWalls", "box": [[0.01, -1], [0.03, 0.001]]},
    "right": {"wall": "fixedWalls", "box": [[0.06, -1], [0.09, 0.001]]},
}
JET_PAIR = {"type": "jet", "patches": {"left": 1, "right": -1}, "limit": 0.5}
VISCOSITY_ACTUATOR = {"type": "entry", "file": "constant/transportProperties", "entry": "nu", "range": [0.01, 0.03]}
LID_ENTRY = {"type": "entry", "file": "0/U", "entry": "boundaryField/movingWall/value"}

ROTATING_CYLINDER_OVERRIDES = COARSE_MESH_OVERRIDES | {
    "mesh.default.recipe.jets": {},
    "forces.patches": ["cylinder"],
    "flow.mirror": None,
    "flow.warm_up": 0,
    "control.smoothing": 1,
    "evaluation.actions": 2,
    "actuators": [{"type": "rotation", "patches": {"cylinder": 1}, "limit": 20}],
}
ROTATING_WALL_CONDITION = """
boundaryField
{
    cylinder { type rotatingWallVelocity; origin (0 0 0); axis (0 0 1); omega table ((0.025 0) (0.05 10)); }
}
"""
CONVECTION_CONTROL_TOML = """
[flow]
velocity = 0.05
length = 1
[control]
period = 2
[[sensors]]
field = "T"
points = [[2, 0.2]]
[[reward.terms]]
sensor = 0
weight = 1
"""


def make_surface_function(patch_name, field_name="phi", operation="sum"):
    return {
        "type": "surfaceFieldValue",
        "regionType": "patch",
        "name": patch_name,
        "operation": operation,
        "fields": [field_name],
        "writeFields": False,
        "writeControl": "timeStep",
    }


def read_surface_values(env, function_name):
    """Return the value at each time step of the last period."""
    return list(env.output(function_name).values())[1]


def set_tight_tolerances(case_directory):
    tolerances = "{ tolerance 1e-12; relTol 0; }"
    velocity_solver = "{ $p; solver PBiCGStab; preconditioner DILU; }"
    append_entries(
        case_directory / "system/fvSolution",
        f"solvers {{ p {tolerances} pFinal {tolerances} U {velocity_solver} UFinal {velocity_solver} }}",
    )


def collect_observations(case_directory, actions, overrides=None):
    """Return the sensor values after each action, without the actuation that ends each observation."""
    with RLOpenFOAM(case_directory, overrides=overrides) as env:
        env.reset()
        observations = np.array([env.step(action)[0] for action in actions])
        return observations[:, : -len(env.actuation)]


def remove_jet_conditions(cylinder_directory):
    for field_name in ("U", "p"):
        replace_in_file(cylinder_directory / "0" / field_name, "|jet_.*", "")


def write_extruded_surface(path, outline):
    """Write an OBJ surface that extrudes `outline` from z = -1 to z = 1."""
    node_count = len(outline)
    lines = [f"v {x} {y} {z}" for z in (-1, 1) for x, y in outline]
    for vertex in range(1, node_count + 1):
        next_vertex = vertex % node_count + 1
        lines.append(f"f {vertex} {next_vertex} {next_vertex + node_count} {vertex + node_count}")
    path.parent.mkdir()
    path.write_text("\n".join(lines))


@pytest.fixture(scope="module")
def synthetic_jet_env(tmp_path_factory):
    case_directory = copy_tutorial("cavity", tmp_path_factory.mktemp("synthetic_jet"), CAVITY_CONTROL_TOML)
    overrides = {
        "slots": FLOOR_SLOTS,
        "actuators": [JET_PAIR | {"frequency": 17.0, "range": [0, 0.5]}],
        "functions": {"flux": make_surface_function("left")},
        "control.period": 0.05,
        "control.smoothing": 1,
    }
    with RLOpenFOAM(case_directory, overrides=overrides) as env:
        yield env


def test_synthetic_jet_has_no_flux_after_reset(synthetic_jet_env):
    synthetic_jet_env.reset()
    assert synthetic_jet_env.actuation == [-1]
    assert not read_surface_values(synthetic_jet_env, "flux").any()


def test_synthetic_jet_has_commanded_flux_at_every_time_step(synthetic_jet_env):
    max_flux = 0.5 * 0.02 * 0.01  # the peak speed times the area of the narrower slot
    synthetic_jet_env.reset()
    for action in (1, 0):
        synthetic_jet_env.step([action])
        carrier = np.sin(2 * np.pi * 17 * synthetic_jet_env.output("flux")["Time"])
        expected = max_flux * (action + 1) / 2 * carrier
        np.testing.assert_allclose(-read_surface_values(synthetic_jet_env, "flux"), expected, atol=2e-3 * max_flux)


def test_synthetic_jets_on_snappy_airfoil_have_commanded_flux(tmp_path):
    copy_writable(REPOSITORY_ROOT / "tests/data/airfoil", tmp_path)
    write_extruded_surface(tmp_path / "constant/triSurface/wing.obj", load_outline("naca0018", detail=60))
    patch_names = [f"drl_actuator{index}" for index in range(3)]
    functions = {f"flux{index}": make_surface_function(name) for index, name in enumerate(patch_names)}
    with RLOpenFOAM(tmp_path, overrides={"functions": functions}) as env:
        assert env.control_problem.prepared_case.coupling_name == "held"
        assert set(patch_names) < set(env.control_problem.prepared_case.default_force_group.patches)
        mesh = PolyMesh.from_case(env.control_problem.prepared_case.meshed_directory)
        env.reset()
        for action in ([1, 0, 0.5], [-0.5, 1, 0]):
            env.step(action)
            for index, jet in enumerate(env.settings.actuators):
                max_flux = 0.5 * mesh.get_patch(patch_names[index]).areas.sum() * np.cos(np.radians(jet.angle))
                carrier = np.sin(2 * np.pi * jet.frequency * (env.output(f"flux{index}")["Time"] - 0.02))
                assert len(carrier) == 10
                expected = max_flux * (action[index] + 1) / 2 * carrier
                np.testing.assert_allclose(-read_surface_values(env, f"flux{index}"), expected, atol=1e-3 * max_flux)


def test_tilted_jet_adds_to_wall_velocity(cavity_directory):
    overrides = {
        "slots": {
            "left": {"wall": "movingWall", "box": [[0.01, 0], [0.03, 1]]},
            "right": {"wall": "movingWall", "box": [[0.06, 0], [0.08, 1]]},
        },
        "actuators": [JET_PAIR | {"angle": 30}],
        "functions": {"velocity": make_surface_function("left", "U", "areaAverage")},
        "control.smoothing": 1,
    }
    with RLOpenFOAM(cavity_directory, overrides=overrides) as env:
        env.reset()
        env.step([1])
        expected = [1 + 0.25, -0.5 * np.cos(np.pi / 6), 0]
        np.testing.assert_allclose(read_surface_values(env, "velocity")[-1], expected, atol=1e-3)


def test_jet_inflow_temperature_applies_only_during_blowing(tmp_path):
    case_directory = copy_tutorial("BenardCells", tmp_path, CONVECTION_CONTROL_TOML)
    slots = {
        "left": {"wall": "floor", "box": [[2, -1], [2.3, 1]]},
        "right": {"wall": "floor", "box": [[6, -1], [6.3, 1]]},
    }
    overrides = {
        "slots": slots,
        "actuators": [JET_PAIR | {"limit": 0.01, "inflow": {"T": 310}}],
        "functions": {name: make_surface_function(name, "T", "areaAverage") for name in slots},
    }
    with RLOpenFOAM(case_directory, overrides=overrides) as env:
        env.reset()
        env.step([0])
        assert read_surface_values(env, "right")[-1] == pytest.approx(301)  # an idle jet leaves the floor heated
        env.step([1])
        assert read_surface_values(env, "left")[-1] == pytest.approx(310)
        assert read_surface_values(env, "right")[-1] < 301


def test_jet_with_net_flux_is_rejected_in_closed_domain(cavity_directory):
    with pytest.raises(InputError, match="domain is closed"):
        RLOpenFOAM(cavity_directory, overrides={"actuators": [{"type": "jet", "limit": 1, **FLOOR_SLOTS["left"]}]})


def test_reflection_swaps_jets_adjacent_to_symmetry_plane(cavity_directory):
    jets = [
        {"type": "jet", "limit": 0.5, "wall": "fixedWalls", "box": [[-1, y - 0.001], [0.001, y + 0.001]]}
        for y in (0.0475, 0.0525)
    ]
    overrides = {
        "actuators": jets,
        "reward.symmetric": True,
        "sensors.0.points": [[0.02, 0.03], [0.02, 0.07]],
        "flow.mirror": "y",
        "control.zero_mean": True,
    }
    symmetry = RLOpenFOAM(cavity_directory, overrides=overrides).control_problem.reflection_symmetry
    assert symmetry.reflect_action(np.array([0.25, -1])).tolist() == [-1, 0.25]


def test_rotation_matches_rotating_wall_velocity_condition(cylinder_directory):
    remove_jet_conditions(cylinder_directory)
    set_tight_tolerances(cylinder_directory)
    actual = collect_observations(cylinder_directory, [[0.5], [0.5]], ROTATING_CYLINDER_OVERRIDES)

    append_entries(cylinder_directory / "0/U", ROTATING_WALL_CONDITION)
    inactive_jet = {"type": "jet", "wall": "sides", "box": [[1.5, 0], [2, 1]], "limit": 1}
    overrides = ROTATING_CYLINDER_OVERRIDES | {"actuators": [inactive_jet]}
    expected = collect_observations(cylinder_directory, [[0], [0]], overrides)
    np.testing.assert_allclose(actual, expected, atol=1e-3)


def test_rotation_rejects_wall_with_time_dependent_motion(cylinder_directory):
    remove_jet_conditions(cylinder_directory)
    append_entries(cylinder_directory / "0/U", ROTATING_WALL_CONDITION)
    with pytest.raises(InputError, match="cancel the wall's own motion"):
        RLOpenFOAM(cylinder_directory, overrides=ROTATING_CYLINDER_OVERRIDES)


def test_neutral_action_matches_unactuated_flow(cavity_directory):
    actions = [None, None]
    expected = collect_observations(cavity_directory, actions, {"slots": FLOOR_SLOTS, "actuators": [JET_PAIR]})
    one_patch_overrides = {"actuators.0.range": [2, 5]}
    two_patch_overrides = one_patch_overrides | {"actuators.0.patches": {"movingWall": 1, "fixedWalls": -1}}
    for overrides in (one_patch_overrides, two_patch_overrides):
        np.testing.assert_allclose(collect_observations(cavity_directory, actions, overrides), expected, atol=1e-5)


@pytest.fixture(scope="module")
def tight_cavity_directory(tmp_path_factory):
    case_directory = copy_tutorial("cavity", tmp_path_factory.mktemp("tight_tolerances"), CAVITY_CONTROL_TOML)
    set_tight_tolerances(case_directory)
    return case_directory


@pytest.fixture(scope="module")
def unactuated_observations(tight_cavity_directory):
    return collect_observations(tight_cavity_directory, [[0]] * 3)


def test_entry_actuator_selects_restart_coupling(tight_cavity_directory):
    result = check(tight_cavity_directory, overrides={"actuators": [VISCOSITY_ACTUATOR]})
    assert result["coupling"] == "restart"


def test_entry_actuator_changes_flow(tight_cavity_directory, unactuated_observations):
    overrides = {"actuators": [VISCOSITY_ACTUATOR], "control.smoothing": 1}
    observations = collect_observations(tight_cavity_directory, [[0]] * 3, overrides)
    assert np.abs(observations - unactuated_observations).max() > 0.01


def test_entry_actuator_neutral_action_matches_unactuated_flow(tight_cavity_directory, unactuated_observations):
    observations = collect_observations(tight_cavity_directory, [None] * 3, {"actuators": [VISCOSITY_ACTUATOR]})
    np.testing.assert_allclose(observations, unactuated_observations, atol=1e-8)


def test_entry_actuator_rejects_persistent_coupling(tight_cavity_directory):
    with pytest.raises(InputError, match=r"'held' does not support actuators\.0"):
        RLOpenFOAM(tight_cavity_directory, overrides={"actuators": [VISCOSITY_ACTUATOR], "control.coupling": "held"})


def test_entry_actuator_sets_patch_value_in_field_file(cavity_directory):
    overrides = {
        "actuators": [LID_ENTRY | {"direction": [1, 0], "range": [0, 4]}],
        "functions": {"velocity": make_surface_function("movingWall", "U", "areaAverage")},
        "control.smoothing": 1,
    }
    with RLOpenFOAM(cavity_directory, overrides=overrides) as env:
        env.reset()
        assert env.actuation == [-0.5]
        for action in (1, 0):
            env.step([action])
            np.testing.assert_allclose(read_surface_values(env, "velocity")[-1], [2 + 2 * action, 0, 0])


def test_entry_actuators_cannot_share_entry(cavity_directory):
    actuators = [LID_ENTRY | {"direction": direction, "range": [0, 2]} for direction in ([1, 0], [0, 1])]
    with pytest.raises(InputError, match=r"actuators\.1: another actuator"):
        RLOpenFOAM(cavity_directory, overrides={"actuators": actuators})


@pytest.mark.parametrize("coupling_name", ["held", "restart"])
def test_parallel_run_matches_serial_run(coupling_name, cylinder_directory, tmp_path):
    set_tight_tolerances(cylinder_directory)
    forces = {}
    velocities = {}
    for rank_count in (1, 2):
        overrides = COARSE_MESH_OVERRIDES | {
            "control.ranks": rank_count,
            "control.coupling": coupling_name,
            "flow.warm_up": 0.025,
            "evaluation.actions": 2,
        }
        recording_directory = tmp_path / str(rank_count)
        with RLOpenFOAM(cylinder_directory, overrides=overrides) as env:
            env.reset(options={"actions": 2, "record": recording_directory})
            for action in (0.5, -0.5):
                env.step([action])
            forces[rank_count] = env.get_episode_history().forces[DEFAULT_FORCE_GROUP].to_table()
        velocities[rank_count] = read_internal_field(recording_directory / "0.1/U")
    np.testing.assert_allclose(forces[2], forces[1], atol=1e-6)
    np.testing.assert_allclose(velocities[2], velocities[1], atol=1e-6)


@pytest.mark.parametrize(
    ("overrides", "expected_message"),
    [
        (
            {"actuators": [{"type": "jet", "wall": "sides", "box": [[5, 5], [6, 6]], "limit": 1}]},
            "actuators.0: .*no face",
        ),
        ({"actuators.0.frequency": 100}, "8 time steps"),
        ({"actuators.0.range": [0, 2]}, "exceeds limit="),
        ({"control.knots": 1000, "control.episode": 100_000}, "control.knots: .*200,000,000 boundaryData"),
        ({"actuators.0.inflow": {"k": 1}}, "no field 'k'"),
        ({"actuators": [{"type": "rotation", "patches": {"sides": 1}, "limit": 1}]}, "not round"),
        (
            {"actuators": [{"type": "value", "field": "U", "patches": {"sides": 1}, "range": [0, 1]}]},
            "needs a direction",
        ),
        ({"actuators": [{"type": "entry", "file": "../x", "entry": "a", "range": [0, 1]}]}, "actuators.0.file"),
        (
            {"actuators": [{"type": "entry", "file": "0/p", "entry": "a;#include", "range": [0, 1]}]},
            "actuators.0.entry",
        ),
        ({"actuators.0.range": [0, 1]}, "flow.mirror: actuators.0 has no mirror image"),
        ({"functions": {"f": {"type": "multiFieldValue", "functions": {"a": {"type": "systemCall"}}}}}, "runs code"),
        ({"functions": {"f": {"type": "probes", "x": "a; #include"}}}, "not a name"),
        ({"slots": {name: {"wall": "sides", "box": [[1, 0], [2, 1]]} for name in "ab"}}, "slots.b: .*overlaps"),
    ],
)
def test_invalid_actuator_config_is_rejected(overrides, expected_message):
    with pytest.raises(InputError, match=expected_message):
        RLOpenFOAM("cylinder", overrides=SHORT_CASE_OVERRIDES | overrides)


def test_jet_power_is_independent_of_pressure_datum(cavity_directory, tmp_path):
    coarsen_cavity(cavity_directory)
    set_lid_condition(cavity_directory, "type zeroGradient;")
    overrides = {
        "actuators": [{"type": "jet", "limit": 0.5, **FLOOR_SLOTS["left"]}],
        "forces.patches": ["fixedWalls"],
        "evaluation.actions": 2,
    }
    powers = []
    for datum in (0, 100):
        outlet = f"movingWall {{ type fixedValue; value uniform {datum}; }}"
        append_entries(cavity_directory / "0/p", f"internalField uniform {datum}; boundaryField {{ {outlet} }}")
        with RLOpenFOAM(cavity_directory, overrides=overrides) as env:
            env.reset(options={"actions": 1, "record": tmp_path / str(datum)})
            env.step([1])
        powers.append(load_arrays(tmp_path / str(datum) / SUMMARY_FILE_NAME, "flow summary")[0]["power"])
    assert powers[0] > 0
    assert powers[1] == pytest.approx(powers[0], rel=1e-6)


def test_jet_power_of_compressible_solver_uses_density_and_omits_hydrostatic_pressure(tmp_path):
    case_directory = copy_tutorial("compressibleRoom", tmp_path, CAVITY_CONTROL_TOML)
    (case_directory / "Allrun").unlink()
    (case_directory / "system/setFieldsDict").unlink()
    replace_in_file(case_directory / "system/blockMeshDict", "(20 10 20)", "(5 4 5)")
    append_entries(case_directory / "0.orig/U", "boundaryField { ceiling { type zeroGradient; } }")
    append_entries(case_directory / "0.orig/p_rgh", "boundaryField { ceiling { type fixedValue; } }")
    overrides = {
        "actuators": [
            {"type": "jet", "limit": 0.5, "profile": "uniform", "wall": "floor", "box": [[4, -1, 4], [6, 1, 6]]}
        ],
        "forces": {"patches": ["floor"], "density": 1.16},
        "control": {"period": 2, "smoothing": 1},
    }
    with RLOpenFOAM(case_directory, overrides=overrides | {"sensors.0.points": [[5, 2, 5]]}) as env:
        env.reset(options={"actions": 1, "record": tmp_path / "recording"})
        env.step([1])
        pressure_path = env._flow_simulator.coupling.get_latest_time_directory() / "p_rgh"
        pressure = read_internal_field(pressure_path).reshape(5, 4, 5)  # by z, y and x
    flow_rate = 0.5 * 2 * 2
    expected = flow_rate * (0.5**2 / 2 + (pressure[2, 0, 2] - pressure[:, -1].mean()) / 1.16)
    arrays, _ = load_arrays(tmp_path / "recording" / SUMMARY_FILE_NAME, "flow summary")
    assert arrays["power"] == pytest.approx(expected)
