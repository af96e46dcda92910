"""Meshes of a whole domain, compared with blockMesh and validated by checkMesh."""

import numpy as np
import pytest
from helpers import SHORT_CASE_OVERRIDES
from scipy.spatial import KDTree

from drlinfluids import InputError, RLOpenFOAM, SolverError, mesh
from drlinfluids.config.mesh_recipe import MeshRecipe
from drlinfluids.mesher import load_outline
from drlinfluids.mesher.domain.builder import build_domain
from drlinfluids.mesher.domain.mesh_check import write_checked_mesh
from drlinfluids.mesher.geometry.front import cross_product
from drlinfluids.mesher.geometry.outline import SPLINE_SAMPLE_COUNT, generate_naca_outline
from drlinfluids.openfoam.dictionary_writer import write_minimal_system
from drlinfluids.openfoam.polymesh import PolyMesh
from drlinfluids.openfoam.process import run_program
from drlinfluids.preprocessing.case import ControlCase
from drlinfluids.preprocessing.mesh_builder import build_meshed_case


def run_block_mesh(case_directory, dictionary_text):
    write_minimal_system(case_directory)
    (case_directory / "system/blockMeshDict").write_text(dictionary_text)
    run_program(case_directory, "blockMesh")
    return PolyMesh.from_case(case_directory)


def build_builtin_domain(case_name):
    recipe = ControlCase.load(case_name).source.mesh_config.recipe
    return build_domain(load_outline(recipe.shape, detail=SPLINE_SAMPLE_COUNT), recipe)


def compute_max_nearest_distance(points, query_points):
    distances, _ = KDTree(points).query(query_points)
    return distances.max()


@pytest.mark.parametrize("case_name", ["cylinder", "square"])
def test_domain_mesh_matches_block_mesh(case_name, tmp_path):
    actual = PolyMesh.from_case(build_meshed_case(ControlCase.load(case_name)))
    expected = run_block_mesh(tmp_path, build_builtin_domain(case_name).grid.render_block_mesh_dict())
    assert actual.cell_count == expected.cell_count
    assert len(actual.points) == len(expected.points)
    assert compute_max_nearest_distance(actual.points, expected.points) < 1e-8
    for patch_name in actual.boundary:
        assert actual.boundary[patch_name]["type"] == expected.boundary[patch_name]["type"]
        assert actual.get_patch(patch_name).areas.sum() == pytest.approx(expected.get_patch(patch_name).areas.sum())


def test_layers_match_block_mesh(tmp_path):
    mesh("heart", out=tmp_path)
    block_mesh = run_block_mesh(tmp_path, (tmp_path / "layers.blockMeshDict").read_text())
    layer_points = np.load(tmp_path / "layers.npy").reshape(-1, 2)
    assert block_mesh.cell_count == 20 * 34
    assert compute_max_nearest_distance(layer_points, block_mesh.points[:, :2]) < 1e-8


@pytest.mark.parametrize("case_name", ["cylinder", "square"])
def test_adjacent_cell_areas_differ_by_less_than_factor_two(case_name):
    domain = build_builtin_domain(case_name)
    a, b, c, d = domain.grid.nodes[domain.grid.cells].T
    cell_areas = cross_product(c - a, d - b) / 2
    # The first five layers are excluded, because their cells fan out at the corners of the body.
    first_checked_node_index = 5 * len(domain.layers.points[0])
    first_cell_by_edge = {}
    max_area_ratio = 1
    for cell_index, node_indices in enumerate(domain.grid.cells.tolist()):
        for edge in zip(node_indices, node_indices[1:] + node_indices[:1], strict=True):
            neighbor_index = first_cell_by_edge.setdefault(frozenset(edge), cell_index)
            if min(edge) >= first_checked_node_index:
                area_ratio = cell_areas[cell_index] / cell_areas[neighbor_index]
                max_area_ratio = max(max_area_ratio, area_ratio, 1 / area_ratio)
    assert max_area_ratio < 2


# At Re 2e7, checkMesh rejects the first layer unless the wall gets more nodes. A high growth ratio only saves cells.
@pytest.mark.parametrize(
    ("blunt_trailing_edge", "reynolds", "growth"), [(True, 1e6, None), (False, 1e6, None), (True, 2e7, 1.3)]
)
def test_mesh_only_sizes_first_layer_by_y_plus(blunt_trailing_edge, reynolds, growth, tmp_path):
    outline = generate_naca_outline(0, 0, 0.12, 160, blunt_trailing_edge)
    mesh(outline, mesh_only=True, reynolds=reynolds, y_plus=1, growth=growth, out=tmp_path)
    layer_points = np.load(tmp_path / "layers.npy")
    first_layer_heights = np.linalg.norm(layer_points[1] - layer_points[0], axis=-1)
    friction_velocity = np.sqrt(0.013 / reynolds ** (1 / 7))
    np.testing.assert_allclose(first_layer_heights / 2 * reynolds * friction_velocity, 1, rtol=1e-3)
    assert "Mesh OK" in run_program(tmp_path, "checkMesh").read_text()
    assert not (tmp_path / "control.toml").exists()


def test_recipe_rejects_body_outside_channel():
    with pytest.raises(InputError, match=r"mesh\.default: The body does not fit"):
        RLOpenFOAM("cylinder", overrides=SHORT_CASE_OVERRIDES | {"mesh.default.recipe.extent": [-2, 20, -0.4, 2]})


def test_write_checked_mesh_rejects_invalid_mesh_without_writing_files(tmp_path):
    grid = build_domain(load_outline("circle"), MeshRecipe(shape="circle")).grid
    grid.nodes[200] += 0.5
    with pytest.raises(SolverError, match="checkMesh rejected the mesh"):
        write_checked_mesh(grid, tmp_path)
    assert not list(tmp_path.iterdir())
