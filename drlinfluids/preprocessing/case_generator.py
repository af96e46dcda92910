"""Write a laminar OpenFOAM case and its control.toml for a meshed body. The inflow speed is 1."""

import math
from pathlib import Path

import numpy as np
import shapely

from drlinfluids.common.filesystem import get_data_directory, write_csv
from drlinfluids.config.mesh_recipe import MeshRecipe
from drlinfluids.mesher.domain.builder import DomainMesh
from drlinfluids.mesher.geometry.front import to_complex, to_points
from drlinfluids.openfoam.dictionary_writer import render_dictionary

# Lengths are in chords, speeds in inflow speeds, and times in chords per inflow speed.
_MAX_JET_SPEED = 1.0
# On a lifting body, the lift that strong jets produce directly would mask the weak vortex shedding.
_MAX_JET_SPEED_WITH_LIFT = 0.5
# The computed Strouhal number decreases as the time step increases.
_MAX_TIME_STEP = 0.05
_MAX_COURANT_NUMBER = 4.0
_MIN_BODY_HEIGHT = 0.3
_PERIOD_PER_BODY_HEIGHT = 0.4
_SYMMETRY_TOLERANCE = 1e-4
_MAX_SYMMETRY_SAMPLE_COUNT = 300
# Each of these non-orthogonality angles, in degrees, that the mesh exceeds adds one non-orthogonal corrector.
_CORRECTOR_THRESHOLDS = (60, 75)
# In body heights. They reach the end of the controlled recirculation bubble, which otherwise continues to shed.
_WAKE_PROBE_DISTANCES = (1, 1.5, 2, 2.5, 3, 3.5, 4, 5, 6, 7, 8, 9)
_PROBES_PER_RING = 24
_PROBE_RAY_LENGTH = 9


def write_case(
    case_directory: Path,
    domain: DomainMesh,
    recipe: MeshRecipe,
    reynolds: float,
    has_paired_jets: bool,
    max_non_orthogonality: float,
) -> None:
    """Write the fields, dictionaries, outline, probes and control.toml of a case.

    Args:
        case_directory: An existing directory. The caller writes the mesh.
        domain: The mesh around the body.
        recipe: The recipe from which `domain` was built.
        reynolds: The Reynolds number, based on the chord.
        has_paired_jets: Whether the jets are the default pair, which has the same symmetry as the body.
        max_non_orthogonality: The maximum non-orthogonality of the mesh, in degrees.
    """
    chord = recipe.chord
    wall = shapely.Polygon(domain.layers.points[0])
    outline = to_points(domain.body.spline.front.nodes * domain.body.rotation)
    is_symmetric = _is_symmetric_about_x_axis(outline)

    # The shedding period is proportional to the height of the body across the flow.
    _, y_min, _, y_max = wall.bounds
    body_height = round(max(y_max - y_min, _MIN_BODY_HEIGHT), 2)
    period = float(f"{_PERIOD_PER_BODY_HEIGHT * body_height:.1g}")
    steps_per_period = _round_up_step_count(period / _estimate_max_time_step(domain, recipe, reynolds) - 1e-9)

    np.savetxt(case_directory / "outline.dat", domain.body.to_outline_coordinates(outline), "%.12g")
    probe_points = _compute_probe_points(wall, body_height)
    probe_points = probe_points[probe_points[:, 0] < recipe.extent[1]]
    probe_points = chord * probe_points.round(6) + 0.0  # Adding 0.0 converts -0.0 to 0.0.
    write_csv(case_directory / "probes.csv", "xy", probe_points.tolist())

    variables = {
        "recipe": recipe,
        "reynolds": reynolds,
        "chord": chord,
        "body_height": body_height * chord,
        "period": period * chord,
        "time_step": period * chord / steps_per_period,
        "max_courant_number": _MAX_COURANT_NUMBER,
        "use_mirror": is_symmetric and has_paired_jets,
        "is_symmetric": is_symmetric,
        "corrector_count": sum(1 for threshold in _CORRECTOR_THRESHOLDS if max_non_orthogonality > threshold),
        "jet_limit": _MAX_JET_SPEED if is_symmetric else _MAX_JET_SPEED_WITH_LIFT,
        # Scales the initial wall rotation that triggers shedding: none up to Re 30, and in full from Re 100.
        "trigger_rotation_rate": float(np.clip((reynolds - 30) / 70, 0, 1)) / chord,
        "recipe_entries": recipe.model_dump(exclude_defaults=True, exclude={"shape", "jets"}),
    }
    template_directory = get_data_directory("templates") / "case"
    for template_path in template_directory.rglob("*.j2"):
        relative_path = template_path.relative_to(template_directory).with_suffix("")
        output_path = case_directory / relative_path
        output_path.parent.mkdir(exist_ok=True)
        output_path.write_text(render_dictionary(f"case/{relative_path}", **variables), encoding="utf-8")


def _is_symmetric_about_x_axis(outline: np.ndarray) -> bool:
    stride = math.ceil(len(outline) / _MAX_SYMMETRY_SAMPLE_COUNT)
    reflected_points = shapely.points(outline[::stride] * (1, -1))
    return bool(shapely.distance(reflected_points, shapely.linearrings(outline)).max() < _SYMMETRY_TOLERANCE)


def _round_up_step_count(min_step_count: float) -> int:
    """Round up to a number of the form 2^i 5^j, so that the time step is a terminating decimal."""
    candidates = [2**i * 5**j for i in range(16) for j in range(5)]
    return min(candidate for candidate in candidates if candidate >= min_step_count)


def _estimate_max_time_step(domain: DomainMesh, recipe: MeshRecipe, reynolds: float) -> float:
    """Return the time step limit that follows from upper bounds on the speed along and across each layer."""
    rings = to_complex(domain.layers.points)
    cell_heights = np.abs(np.diff(rings, axis=0))
    edge_lengths = np.abs(np.roll(rings, -1, axis=1) - rings)
    wall_distances = np.cumsum(cell_heights, axis=0) - cell_heights / 2
    tangential_speeds = 1.6 * np.minimum(1, wall_distances * math.sqrt(reynolds) / 0.8)
    normal_speeds = tangential_speeds * np.minimum(1, 4 * wall_distances)
    cell_crossing_rates = tangential_speeds / (edge_lengths[1:] + edge_lengths[:-1]) * 2 + normal_speeds / cell_heights
    max_crossing_rate = max(float(cell_crossing_rates.max()), _MAX_JET_SPEED / recipe.first_height)
    return min(_MAX_TIME_STEP, _MAX_COURANT_NUMBER / max_crossing_rate)


def _compute_probe_points(wall: shapely.Polygon, body_height: float) -> np.ndarray:
    """Return two rings of points around the body and a grid of points in its wake, of shape (point_count, 2)."""
    ray_directions = np.exp(2j * np.pi * np.arange(_PROBES_PER_RING) / _PROBES_PER_RING)
    rays = shapely.linestrings([[(0, 0), ray_end] for ray_end in to_points(_PROBE_RAY_LENGTH * ray_directions)])
    rings = []
    for wall_distance in (0.2 * body_height, 0.45 * body_height):
        clipped_rays = shapely.intersection(rays, wall.convex_hull.buffer(wall_distance, 64))
        rings.append(shapely.get_coordinates(shapely.get_point(clipped_rays, -1)))

    _, y_min, x_max, y_max = wall.bounds
    wake_x = x_max + body_height * np.array(_WAKE_PROBE_DISTANCES)
    wake_y = (y_min + y_max) / 2 + body_height * np.linspace(-1.5, 1.5, 7)
    grid_x, grid_y = np.meshgrid(wake_x, wake_y)
    return np.vstack([*rings, np.column_stack([grid_x.ravel(), grid_y.ravel()])])
