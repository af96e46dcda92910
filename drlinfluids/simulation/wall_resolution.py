"""An estimate, from the reference values and without a solver, of whether a mesh resolves its boundary layers."""

import math
import re
from pathlib import Path
from typing import Any

import numpy as np

from drlinfluids.mesher.domain.resolution import estimate_friction_velocity
from drlinfluids.openfoam.dictionary_reader import parse_numbers, read_expanded_entries
from drlinfluids.openfoam.fields import FieldFile
from drlinfluids.openfoam.polymesh import PolyMesh
from drlinfluids.openfoam.postprocessing import read_internal_field
from drlinfluids.preprocessing.boundary_conditions import BoundaryConditions
from drlinfluids.simulation.prepared_case import PreparedCase

# The height of the first cell over L / sqrt(Re), which is about the boundary layer's thickness on a bluff body's front.
_MAX_LAMINAR_HEIGHT_RATIO = 0.5
_MAX_RESOLVED_Y_PLUS = 5  # the edge of the viscous sublayer
_MAX_WALL_FUNCTION_Y_PLUS = 300  # the edge of the logarithmic layer
_NO_SLIP_TYPE_PATTERN = re.compile(r"noSlip|(uniformF|f)ixedValue|\w+WallVelocity")
_WALL_FUNCTION_PATTERN = re.compile(r"(?!nutLowRe).*WallFunction")
_GAS_CONSTANT = 8314.46  # J / (kmol K)


def describe_unresolved_walls(prepared_case: PreparedCase) -> list[str]:
    """Return a warning if the cells at a no-slip wall are too coarse for the Reynolds number.

    Only the walls of ``[forces]`` are examined, if the case has that table.

    Args:
        prepared_case: The case, whose ``flow.velocity`` and ``flow.length`` define the Reynolds number.

    Returns:
        One message, for the coarsest wall, or none if all are resolved or the viscosity is not known.
    """
    directory = prepared_case.meshed_directory
    flow = prepared_case.case.config.flow
    conditions = BoundaryConditions(directory, PolyMesh.from_case(directory), flow.warm_up)
    viscosity = _read_kinematic_viscosity(conditions)
    if not viscosity or not (conditions.time_directory / "U").exists():
        return []
    reynolds = flow.velocity * flow.length / viscosity
    simulation_type = _read_properties(directory, "turbulenceProperties").get("simulationType", "laminar")
    is_turbulent = simulation_type != "laminar" and (conditions.time_directory / "nut").exists()

    excesses_and_messages = []
    for wall_name in _find_no_slip_walls(prepared_case, conditions):
        height = _compute_first_cell_height(conditions.mesh, wall_name)
        if is_turbulent:
            y_plus = height / 2 * estimate_friction_velocity(reynolds) * flow.velocity / viscosity
            excess, measure = _assess_y_plus(y_plus, conditions.get_field("nut").get_boundary_condition(wall_name))
        else:
            excess, measure = _assess_laminar_height(height, flow.length / math.sqrt(reynolds))
        message = (
            f"The wall {wall_name} is unresolved at Re = {reynolds:.4g}: {measure}. Forces and separation are not "
            f"reliable. Reduce the height of the cells at the wall to {height / excess:.2g} or less."
        )
        excesses_and_messages.append((excess, message))
    largest_excess, message = max(excesses_and_messages, default=(0, ""))
    return [message] if round(largest_excess, 6) > 1 else []


def _assess_laminar_height(height: float, thickness: float) -> tuple[float, str]:
    """Return the measure over its limit, and its description."""
    ratio = height / thickness
    description = (
        f"its first cell is {height:.3g} high, which is {ratio:.2g} times the boundary layer thickness "
        f"flow.length / sqrt(Re); expected at most {_MAX_LAMINAR_HEIGHT_RATIO}"
    )
    return ratio / _MAX_LAMINAR_HEIGHT_RATIO, description


def _assess_y_plus(y_plus: float, nut_condition: dict[str, Any]) -> tuple[float, str]:
    """Return the measure over its limit, and its description."""
    condition_type = nut_condition["type"]
    limit = _MAX_WALL_FUNCTION_Y_PLUS if _WALL_FUNCTION_PATTERN.fullmatch(condition_type) else _MAX_RESOLVED_Y_PLUS
    description = f"y+ is about {y_plus:.3g}; expected at most {limit} with the condition {condition_type} for nut"
    return y_plus / limit, description


def _find_no_slip_walls(prepared_case: PreparedCase, conditions: BoundaryConditions) -> list[str]:
    """Return the walls to examine. A slot has the resolution of its wall, so it is left out."""
    force_group = prepared_case.default_force_group
    slots = prepared_case.case.config.slots
    patch_names = conditions.mesh.find_patches_by_type("wall")
    if force_group:
        patch_names = force_group.patches
    velocity = conditions.get_field("U")
    return [
        name
        for name in patch_names
        if name not in slots and _NO_SLIP_TYPE_PATTERN.fullmatch(velocity.get_boundary_condition(name)["type"])
    ]


def _compute_first_cell_height(mesh: PolyMesh, patch_name: str) -> float:
    """Return the mean over the area of a patch of twice the distance to the adjacent cell center."""
    patch = mesh.get_patch(patch_name)
    offsets = patch.centers - mesh.cell_centers[mesh.get_adjacent_cells(patch_name)]
    return 2 * float(np.average(np.abs(np.vecdot(offsets, patch.normals)), weights=patch.areas))


def _read_properties(case_directory: Path, file_name: str) -> dict[str, Any]:
    path = case_directory / "constant" / file_name
    return read_expanded_entries(case_directory, path) if path.exists() else {}


def _read_kinematic_viscosity(conditions: BoundaryConditions) -> float | None:
    """Return the viscosity of a Newtonian fluid or a perfect gas, or of the most viscous phase. Otherwise None."""
    transport = _read_properties(conditions.case_directory, "transportProperties")
    phases = [scope for scope in transport.values() if isinstance(scope, dict) and "transportModel" in scope]
    fluids = phases or [transport]
    if all(fluid.get("transportModel", "Newtonian") == "Newtonian" and "nu" in fluid for fluid in fluids):
        return max(_get_number(fluid, "nu") for fluid in fluids)
    mixture = _read_properties(conditions.case_directory, "thermophysicalProperties").get("mixture")
    if isinstance(mixture, dict) and all((conditions.time_directory / name).exists() for name in ("T", "p")):
        return _compute_mixture_viscosity(mixture, conditions)
    return None


def _compute_mixture_viscosity(mixture: dict[str, Any], conditions: BoundaryConditions) -> float | None:
    temperature = _read_median_value(conditions.get_field("T"))
    transport = mixture.get("transport", {})
    if "mu" in transport:
        dynamic_viscosity = _get_number(transport, "mu")
    elif "As" in transport:  # Sutherland's law
        coefficient = _get_number(transport, "As")
        dynamic_viscosity = coefficient * math.sqrt(temperature) / (1 + _get_number(transport, "Ts") / temperature)
    else:
        return None

    equation_of_state = mixture.get("equationOfState", {})
    if "rho" in equation_of_state:
        return dynamic_viscosity / _get_number(equation_of_state, "rho")
    pressure = _read_median_value(conditions.get_field("p"))
    if equation_of_state or pressure <= 0:
        return None
    density = pressure * _get_number(mixture["specie"], "molWeight") / (_GAS_CONSTANT * temperature)
    return dynamic_viscosity / density


def _read_median_value(field: FieldFile) -> float:
    """Return the median over the cells. A uniform value may be a macro, which only `FieldFile` expands."""
    values = field.uniform_value
    if values is None:
        values = read_internal_field(field.path)
    return float(np.median(values))


def _get_number(scope: dict[str, Any], key: str) -> float:
    """Return the value of an entry, which may follow a name and dimensions."""
    return float(parse_numbers(scope[key])[-1])
