"""The cases that `mesh --case` generates."""

import tomllib

import numpy as np
import pytest
from helpers import REPOSITORY_ROOT, SHORT_ROUND_OVERRIDES

from drlinfluids import InputError, RLOpenFOAM, mesh
from drlinfluids.mesher import load_outline
from drlinfluids.mesher.geometry.random_outlines import TEST_OUTLINE_GENERATORS, generate_random_outline
from drlinfluids.openfoam.dictionary_writer import set_entries
from drlinfluids.openfoam.polymesh import PolyMesh
from drlinfluids.openfoam.process import run_program

SYMMETRIC_SHAPES = ("circle", "square", "naca0012")
ASYMMETRIC_SHAPES = ("heart", "naca4412")


def load_scaled_airfoil():
    return 50 * load_outline("naca4412") + (300, 7)


@pytest.fixture(scope="module")
def custom_jets_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("custom-jets")
    mesh("square", case=True, chord=2, jets=["angle=90,width=0.13", {"position": 0.52, "width": 0.05}], out=directory)
    return directory


@pytest.fixture(scope="module")
def airfoil_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("airfoil")
    mesh(load_scaled_airfoil(), case=True, angle=20, chord=1, out=directory)
    return directory


@pytest.mark.parametrize("shape", [*SYMMETRIC_SHAPES, *ASYMMETRIC_SHAPES, *TEST_OUTLINE_GENERATORS])
def test_generated_case_passes_check_mesh_and_runs_unmodified(shape, tmp_path):
    is_random = shape in TEST_OUTLINE_GENERATORS
    outline = generate_random_outline(shape, np.random.default_rng(0)) if is_random else shape
    mesh(outline, case=True, angle=15 if shape == "naca4412" else 0, out=tmp_path)
    assert "Mesh OK" in run_program(tmp_path, "checkMesh").read_text()

    with RLOpenFOAM(tmp_path, overrides={"flow.warm_up": 0, "evaluation.actions": 1}) as env:
        env.reset()
        info = env.step([1])[4]
        assert abs(info["cd"]) < 10
        if not is_random:
            assert (env.control_problem.reflection_symmetry is not None) == (shape in SYMMETRIC_SHAPES)

    source = env.control_problem.case.source
    set_entries(tmp_path / "system/controlDict", {"endTime": 3 * source.time_step})
    assert "End" in run_program(tmp_path, source.solver).read_text()


@pytest.mark.parametrize(
    ("patch_name", "expected_bounds"), [("jet_0", [(-0.13, 1), (0.13, 1)]), ("jet_1", [(-1, -0.21), (-1, -0.11)])]
)
def test_jet_patch_ends_exactly_at_requested_edges(patch_name, expected_bounds, custom_jets_directory):
    corners = PolyMesh.from_case(custom_jets_directory).get_patch(patch_name).corners.reshape(-1, 3)[:, :2]
    np.testing.assert_allclose([corners.min(axis=0), corners.max(axis=0)], expected_bounds, atol=1e-9)


def test_fine_mesh_has_about_four_times_as_many_cells(custom_jets_directory):
    fine_cell_count = RLOpenFOAM(custom_jets_directory, "fine").control_problem.prepared_case.cell_count
    assert fine_cell_count > 3.5 * PolyMesh.from_case(custom_jets_directory).cell_count


def test_lifting_body_reward_targets_baseline_lift(airfoil_directory):
    config = tomllib.loads((airfoil_directory / "control.toml").read_text())
    assert config["reward"]["lift_target"] == "baseline"


def test_layers_use_coordinates_of_input_outline(airfoil_directory):
    outline = load_scaled_airfoil()
    wall = np.load(airfoil_directory / "layers.npy")[0]
    np.testing.assert_allclose(wall.min(axis=0), outline.min(axis=0), atol=0.1)
    np.testing.assert_allclose(wall.max(axis=0), outline.max(axis=0), atol=0.1)


def test_body_is_rotated_by_angle_of_attack(airfoil_directory):
    face_centers = PolyMesh.from_case(airfoil_directory).get_patch("body").centers.tolist()
    leading_edge = min(face_centers)
    trailing_edge = max(face_centers)
    angle = np.arctan2(leading_edge[1] - trailing_edge[1], trailing_edge[0] - leading_edge[0])
    assert np.degrees(angle) == pytest.approx(20, abs=1.5)


def test_case_at_highest_reynolds_number_survives_full_actuation(tmp_path):
    mesh("circle", case=True, reynolds=1000, out=tmp_path)
    with RLOpenFOAM(tmp_path, overrides={"flow.warm_up": 0, "evaluation.actions": 1, "control.smoothing": 1}) as env:
        env.reset()
        drag_coefficients = [env.step([1])[4]["cd"] for _ in range(2)]
    assert drag_coefficients == pytest.approx([1.5, 1.5], abs=1)


def test_cell_count_increases_with_reynolds_number(tmp_path):
    low_reynolds_result = mesh("circle", case=True, reynolds=100, out=tmp_path / "100")
    high_reynolds_result = mesh("circle", case=True, reynolds=800, out=tmp_path / "800")
    assert high_reynolds_result["cells"] > 2 * low_reynolds_result["cells"]


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"jets": ["angle=90,width=0.3", "angle=100"]}, "jet_0 and jet_1 overlap"),
        ({"jets": ["angel=90"]}, "Did you mean 'angle'"),
        ({"reynolds": 5000}, "the limit is 1000.*--mesh-only"),
        ({"layers": 70}, "The layers do not fit the domain"),
        ({"y_plus": 1}, "--mesh-only"),
        ({"case": False, "angle": 5}, "add --case"),
    ],
)
def test_mesh_rejects_invalid_options_without_writing_files(options, expected_message, tmp_path):
    options = {"case": True} | options
    with pytest.raises(InputError, match=expected_message):
        mesh("circle", out=tmp_path / "case", **options)
    assert not list(tmp_path.iterdir())


@pytest.mark.usefixtures("disable_report")
def test_outline_to_controller_example_prints_results(tmp_path, monkeypatch, capsys):
    script = (REPOSITORY_ROOT / "examples/outline_to_controller.py").read_text()
    overrides = {"flow.warm_up": 0, "evaluation.actions": 4, "agent.random_actions": 4, "agent.actions": 8}
    assert 'out="runs/triangle"' in script
    script = script.replace('out="runs/triangle"', f"overrides={overrides | SHORT_ROUND_OVERRIDES}")
    monkeypatch.chdir(tmp_path)
    exec(script, {"__name__": "__main__"})
    assert "Cl std" in capsys.readouterr().out
