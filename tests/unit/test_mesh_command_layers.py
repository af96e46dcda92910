import io
import json
from contextlib import redirect_stdout

import numpy as np
import pytest
from helpers import REPOSITORY_ROOT

from drlinfluids import InputError, mesh
from drlinfluids.cli import main
from drlinfluids.mesher import load_outline


@pytest.fixture(scope="module")
def output_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("heart")


@pytest.fixture(scope="module")
def json_result(output_directory):
    """Mesh the heart, which has 34 nodes, with 5 layers."""
    outline_path = REPOSITORY_ROOT / "cases/shapes/heart.dat"
    with redirect_stdout(io.StringIO()) as stdout:
        exit_code = main(["mesh", str(outline_path), "--layers", "5", "--out", str(output_directory), "--json"])
    assert exit_code == 0
    return json.loads(stdout.getvalue())


def read_plot3d_points(path):
    """Return the points of the heart's layers, of shape (6, 35, 3)."""
    values = np.array(path.read_text().split(), float)
    assert values[:4].tolist() == [1, 35, 6, 1]
    return np.moveaxis(values[4:].reshape(3, 6, 35), 0, -1)


def test_mesh_prints_json_result(json_result):
    assert json_result["layers"] == 5
    assert {"score", "repaired_nodes", "seconds"} <= set(json_result)


@pytest.mark.usefixtures("json_result")
def test_mesh_writes_outline_as_first_ring(output_directory):
    points = np.load(output_directory / "layers.npy")
    np.testing.assert_array_equal(points[0], load_outline("heart"))


@pytest.mark.usefixtures("json_result")
def test_mesh_writes_clockwise_plot3d_grid(output_directory):
    expected = np.load(output_directory / "layers.npy")
    np.testing.assert_allclose(read_plot3d_points(output_directory / "layers.xyz")[:, :0:-1, :2], expected, atol=1e-12)


@pytest.mark.usefixtures("json_result")
def test_mesh_writes_same_points_to_vtk_and_plot3d(output_directory):
    point_bytes = (output_directory / "layers.vtk").read_bytes().split(b"POINTS 210 double\n")[1]
    vtk_points = np.frombuffer(point_bytes, ">f8", 630).reshape(6, 35, 3)
    np.testing.assert_allclose(vtk_points, read_plot3d_points(output_directory / "layers.xyz"), atol=1e-12)


@pytest.mark.usefixtures("json_result")
def test_mesh_writes_quality_plot(output_directory):
    assert (output_directory / "quality.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.usefixtures("json_result")
def test_mesh_rejects_non_empty_output_directory(output_directory):
    assert main(["mesh", "heart", "--out", str(output_directory)]) == 2


def test_mesh_reports_location_of_narrow_gap_and_writes_nothing(tmp_path):
    cavity = [(1.51, 3), (1.51, 2), (2, 2), (2, 1), (1, 1), (1, 2), (1.49, 2), (1.49, 3)]
    outline = [(0, 0), (3, 0), (3, 3), *cavity, (0, 3)]
    with pytest.raises(InputError, match=r"Layer \d+ does not fit near \(1\.\d+, [123]\S*\).*--first-height"):
        mesh(outline, nodes=200, out=tmp_path / "mesh")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "option", ["--layers=0", "--growth=0.5", "--first-height=-1", "--first-height=nan", "--nodes=2"]
)
def test_mesh_names_invalid_option(option, tmp_path, capsys):
    assert main(["mesh", "circle", option, "--out", str(tmp_path)]) == 2
    assert option.split("=")[0] in capsys.readouterr().err
