"""Seeded random outlines, in separate families for training and for testing the general agent."""

from collections.abc import Callable

import numpy as np
import shapely
from shapely import affinity

from drlinfluids.common.errors import InputError
from drlinfluids.mesher.geometry.front import MarchingFront, compute_signed_area, to_complex, to_points
from drlinfluids.mesher.geometry.outline import compute_outline_diameter, generate_naca_outline, load_outline
from drlinfluids.mesher.geometry.resampling import OutlineSpline, SpacingOptions, distribute_nodes

type OutlineGenerator = Callable[[np.random.Generator], np.ndarray]

_POLAR_ANGLES = np.linspace(0, 2 * np.pi, 240, endpoint=False)
_CLUSTERING_CHOICES = np.array([1.0, 2.0, 4.0, 8.0])
_SLIT_FILL_RADIUS = 0.14


def _generate_blob(rng: np.random.Generator) -> np.ndarray:
    """Generate a smooth shape whose log radius is a random Fourier series."""
    wavenumbers = np.arange(2, rng.integers(3, 8))[:, None]
    amplitudes = rng.uniform(0, 0.45, wavenumbers.shape) / np.sqrt(wavenumbers)
    phases = rng.uniform(0, 7, wavenumbers.shape)
    radii = np.exp((amplitudes * np.cos(wavenumbers * _POLAR_ANGLES + phases)).sum(0))
    aspect_ratio = rng.uniform(0.3, 1)
    return to_points(radii * np.exp(1j * _POLAR_ANGLES)) * (1, aspect_ratio)


def _generate_trefftz_section(rng: np.random.Generator) -> np.ndarray:
    """Generate a Kármán-Trefftz section, with a trailing edge angle between a cusp and a right angle."""
    center_x = -np.exp(rng.uniform(-3.7, -0.5))
    center_y = rng.uniform(0, 0.2)
    center = complex(center_x, center_y)
    circle = center + (1 - center) * np.exp(1j * _POLAR_ANGLES[::2])
    exponent = 2 - rng.uniform(0.03, 0.7) ** 2
    power = ((circle - 1) / (circle + 1)) ** exponent
    return to_points((1 + power) / (1 - power))


def _generate_convex_polygon(rng: np.random.Generator) -> shapely.Polygon:
    """Generate an ellipse of 96 sides, or a polygon of 3 to 6 sides that is inscribed in an ellipse."""
    side_count = rng.choice([3, 4, 4, 5, 6, 96, 96])
    polygon = shapely.Polygon(to_points(np.exp(2j * np.pi * (np.arange(side_count) + 0.5) / side_count)))
    polygon = affinity.scale(polygon, 1, rng.uniform(0.15, 1))
    return affinity.rotate(polygon, rng.uniform(0, 360))


def _generate_slab(rng: np.random.Generator) -> np.ndarray:
    """Generate a convex shape that is compressed along y."""
    polygon = _generate_convex_polygon(rng)
    aspect_ratio = np.exp(rng.uniform(-3.5, 0))
    return shapely.get_coordinates(affinity.scale(polygon, 1, aspect_ratio))


def _generate_compound_shape(rng: np.random.Generator) -> np.ndarray:
    """Generate a shape by unions and differences of convex polygons."""
    body = _generate_convex_polygon(rng)
    for _ in range(rng.integers(1, 4)):
        location = body.exterior.interpolate(rng.random(), normalized=True)
        is_difference = rng.random() < 0.7
        scale = rng.uniform(0.2, 0.6) if is_difference else rng.uniform(0.3, 1)
        operand = affinity.scale(_generate_convex_polygon(rng), scale, scale)
        operand = affinity.translate(operand, location.x, location.y)
        body = _select_largest_part(body - operand if is_difference else body | operand)
    # Dilation followed by erosion fills the slits that are too narrow to mesh.
    body = body.buffer(_SLIT_FILL_RADIUS, join_style="mitre").buffer(-_SLIT_FILL_RADIUS, join_style="mitre")
    return shapely.get_coordinates(_select_largest_part(body).exterior.simplify(1e-3))


def _select_largest_part(geometry: shapely.Geometry) -> shapely.Polygon:
    return max(shapely.get_parts(geometry), key=lambda part: part.area)


def _generate_gear(rng: np.random.Generator) -> np.ndarray:
    tooth_count = rng.integers(3, 8)
    root_radius = rng.uniform(0.45, 0.85)
    radii = np.tile([1, root_radius], tooth_count)
    return to_points(radii * np.exp(1j * np.pi * np.arange(2 * tooth_count) / tooth_count))


def _generate_airfoil(rng: np.random.Generator) -> np.ndarray:
    camber, camber_position, thickness = rng.uniform((0, 0.2, 0.06), (0.07, 0.6, 0.24))
    node_count = 2 * int(rng.integers(35, 101))
    return generate_naca_outline(camber, camber_position, thickness, node_count)


def _generate_concave_polygon(rng: np.random.Generator) -> np.ndarray:
    """Generate a polygon with 5 to 10 corners, of which at least one is concave."""
    while True:
        corner_count = rng.integers(5, 11)
        angles = 2 * np.pi * (np.arange(corner_count) + rng.uniform(-0.3, 0.3, corner_count)) / corner_count
        corners = rng.uniform(0.45, 1, corner_count) * np.exp(1j * angles)
        if MarchingFront(corners).turning_angles.min() < -0.2:
            return to_points(corners)


def _generate_notched_rectangle(rng: np.random.Generator) -> np.ndarray:
    """Generate a rectangle with a triangular, trapezoidal or rectangular notch that is at most as deep as wide."""
    height = rng.uniform(0.4, 1)
    notch_width = rng.uniform(0.15, 0.45)
    left = rng.uniform(0.1, 0.9 - notch_width)
    right = left + notch_width
    bottom = height - min(notch_width * rng.uniform(0.3, 1), 0.7 * height)
    inset = notch_width * rng.choice([0, 0.25, 0.5])
    notch = [(right, height), (right - inset, bottom), (left + inset, bottom), (left, height)]
    return np.array([(0, 0), (1, 0), (1, height), *notch, (0, height)])


def _generate_plate(rng: np.random.Generator) -> np.ndarray:
    """Generate a plate with an aspect ratio from 10 to 100, and square or round ends."""
    half_thickness = np.exp(rng.uniform(np.log(0.005), np.log(0.05)))
    cap_style = rng.choice(["flat", "round"])
    centerline = shapely.LineString([(0, 0), (1, 0)])
    return shapely.get_coordinates(centerline.buffer(half_thickness, cap_style=cap_style))


TRAINING_OUTLINE_GENERATORS: dict[str, OutlineGenerator] = {
    "blob": _generate_blob,
    "trefftz": _generate_trefftz_section,
    "slab": _generate_slab,
    "compound": _generate_compound_shape,
    "gear": _generate_gear,
}
TEST_OUTLINE_GENERATORS: dict[str, OutlineGenerator] = {
    "airfoil": _generate_airfoil,
    "polygon": _generate_concave_polygon,
    "notch": _generate_notched_rectangle,
    "plate": _generate_plate,
}


def generate_random_outline(
    kind: str, rng: np.random.Generator, node_count_range: tuple[int, int] = (60, 200)
) -> np.ndarray:
    """Generate a counterclockwise outline of diameter 1, with a random node count and clustering.

    Args:
        kind: A key of `TRAINING_OUTLINE_GENERATORS` or `TEST_OUTLINE_GENERATORS`.
        rng: Random number generator.
        node_count_range: Bounds of the log-uniform node count. Airfoils and half of the Kármán-Trefftz sections keep
            the nodes of their generator.

    Returns:
        Coordinates of shape (node_count, 2), with their mean at the origin.
    """
    generate_outline = (TRAINING_OUTLINE_GENERATORS | TEST_OUTLINE_GENERATORS)[kind]
    while True:
        try:
            outline = load_outline(generate_outline(rng))
            keeps_nodes = kind == "airfoil" or (kind == "trefftz" and rng.random() >= 0.5)
            if not keeps_nodes:
                outline = _resample_randomly(outline, rng, node_count_range)
        except InputError:  # The outline intersects itself.
            continue
        if compute_signed_area(to_complex(outline)) <= 0:
            outline = outline[::-1]
        return (outline - outline.mean(0)) / compute_outline_diameter(outline)


def _resample_randomly(outline: np.ndarray, rng: np.random.Generator, node_count_range: tuple[int, int]) -> np.ndarray:
    spline = OutlineSpline(outline)
    node_count = round(np.exp(rng.uniform(*np.log(node_count_range))))
    options = SpacingOptions(clustering=rng.choice(_CLUSTERING_CHOICES))
    return spline.sample_outline(distribute_nodes(spline, node_count, options))
