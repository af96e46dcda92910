import subprocess
import sys

import numpy as np
import pytest
import shapely

from drlinfluids.mesher import grow_layers, load_outline
from drlinfluids.mesher.geometry.quality import MeshQuality
from drlinfluids.mesher.geometry.random_outlines import (
    TEST_OUTLINE_GENERATORS,
    TRAINING_OUTLINE_GENERATORS,
    generate_random_outline,
)
from drlinfluids.mesher.layers.marching import LayerSpec, NormalExtrusion, march_layers

KINDS_AND_SEEDS = [(kind, seed) for kind in TEST_OUTLINE_GENERATORS for seed in range(4)]
STRAIGHT_FRONT = np.arange(12.0)[::-1] + 0j


def generate_seeded_outline(kind, seed):
    return generate_random_outline(kind, np.random.default_rng(seed))


def assert_cells_valid(points):
    """Check with shapely alone that the cells are convex and tile the area between the first and last ring."""
    next_points = np.roll(points, -1, axis=1)
    corners = np.stack([points[:-1], next_points[:-1], next_points[1:], points[1:]], axis=2)
    cells = shapely.polygons(corners.reshape(-1, 4, 2))
    cell_areas = shapely.area(cells)
    np.testing.assert_allclose(cell_areas, shapely.area(shapely.convex_hull(cells)), rtol=1e-6)
    annulus = shapely.Polygon(points[-1], [points[0]])
    assert annulus.is_valid
    assert cell_areas.min() > 0
    assert cell_areas.sum() == pytest.approx(annulus.area, rel=1e-9)


def compute_step_lengths(points):
    return np.linalg.norm(np.diff(points, axis=0), axis=-1)


def test_quality_of_square_cells_gives_maximum_reward():
    assert MeshQuality.from_fronts(STRAIGHT_FRONT, STRAIGHT_FRONT + 1j).reward[6] == pytest.approx(10)


def test_quality_of_cells_sheared_by_45_degrees_has_half_skewness():
    assert MeshQuality.from_fronts(STRAIGHT_FRONT, STRAIGHT_FRONT + 1 + 1j).skewness[6] == pytest.approx(0.5)


def test_quality_of_displaced_node_reflects_unequal_edges():
    outer_nodes = STRAIGHT_FRONT + 1j
    outer_nodes[6] += 0.5
    quality = MeshQuality.from_fronts(STRAIGHT_FRONT, outer_nodes)
    assert quality.jacobian[6] == pytest.approx(1 / 3)
    assert quality.length_ratio[6] == pytest.approx(0.5)


def test_outline_kinds_for_training_and_testing_are_disjoint():
    assert not set(TEST_OUTLINE_GENERATORS) & set(TRAINING_OUTLINE_GENERATORS)


@pytest.mark.parametrize(("shape", "min_score"), [("heart", 172), ("naca0012", 178)])
def test_general_agent_reaches_score_on_unseen_shape_within_paper_step_limits(shape, min_score):
    layers = grow_layers(shape, first_height=0.005, raw=True)
    assert layers.score >= min_score
    assert layers.repaired_nodes == 0
    nominal_heights = 0.005 * 1.2 ** np.arange(20)
    step_ratios = compute_step_lengths(layers.points) / nominal_heights[:, None]
    assert step_ratios.min() > 0.75 - 1e-9
    assert step_ratios.max() < 2.25 + 1e-9


@pytest.mark.parametrize(("kind", "seed"), KINDS_AND_SEEDS)
@pytest.mark.parametrize("options", [{}, {"raw": True}, {"method": "extrude"}], ids=["default", "raw", "extrude"])
def test_grow_layers_generates_valid_cells(kind, seed, options):
    layers = grow_layers(generate_seeded_outline(kind, seed), **options)
    assert len(layers.points) == 21
    assert_cells_valid(layers.points)


@pytest.mark.parametrize(("kind", "seed"), KINDS_AND_SEEDS[::2])
def test_grow_layers_grows_smoothly_from_exact_first_height(kind, seed):
    layers = grow_layers(generate_seeded_outline(kind, seed), first_height=0.002)
    heights = compute_step_lengths(layers.points)
    np.testing.assert_allclose(heights[0], 0.002, rtol=1e-9)
    is_irregular = (heights[1:] < heights[:-1]) | (heights[1:] > 1.51 * heights[:-1])
    assert is_irregular.sum() <= 2 * layers.repaired_nodes


@pytest.mark.parametrize("shape", [*KINDS_AND_SEEDS[::2], "heart", "square", "naca0012"], ids=str)
def test_grow_layers_commutes_with_similarity_transform_and_node_reordering(shape):
    outline = load_outline(shape) if isinstance(shape, str) else generate_seeded_outline(*shape)
    rng = np.random.default_rng(len(outline))
    angle = rng.uniform(0, 7)
    scale = 10 ** rng.uniform(-4, 4)
    index_shift = rng.integers(len(outline))
    matrix = scale * np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    offset = scale * rng.uniform(-100, 100, 2)

    def transform_points(points):
        return np.roll(points @ matrix + offset, index_shift, axis=-2)[..., ::-1, :]

    expected = transform_points(grow_layers(outline).points)
    np.testing.assert_allclose(grow_layers(transform_points(outline)).points, expected, rtol=0, atol=1e-4 * scale)


def test_grow_layers_repairs_notch_that_requires_wide_bridge():
    layers = grow_layers(generate_seeded_outline("notch", (2027, 594)))
    assert len(layers.points) == 21
    assert layers.repaired_nodes > 0
    assert_cells_valid(layers.points)


def test_grow_layers_preserves_symmetry():
    points = grow_layers("naca0012").points
    np.testing.assert_allclose(points[:, :0:-1] * (1, -1), points[:, 1:], atol=1e-4)


def test_grow_layers_does_not_import_torch():
    script = (
        "import sys; from drlinfluids.mesher import grow_layers; grow_layers('heart'); print('torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"


def test_march_layers_repairs_folds_of_unsmoothed_extrusion():
    layers = march_layers(load_outline("heart"), LayerSpec(20, 0.005, 1.2), NormalExtrusion(smoothing_factor=0.01))
    assert 0 < layers.repaired_nodes < 34 * 5
    assert_cells_valid(layers.points)
