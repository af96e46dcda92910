"""The body of a domain: its outline in chords, the distribution of wall nodes, and the slots of its jets."""

from dataclasses import dataclass
from itertools import combinations
from typing import Self

import numpy as np

from drlinfluids.common.errors import InputError
from drlinfluids.config.mesh_recipe import MAX_WALL_NODES, JetSlotConfig, MeshRecipe
from drlinfluids.mesher.geometry.front import MarchingFront, compute_signed_area, shift_cyclic, to_complex, to_points
from drlinfluids.mesher.geometry.resampling import OutlineSpline, SlotInterval, SpacingOptions, distribute_nodes

_RESERVED_PATCH_NAMES = ("inlet", "outlet", "sides", "frontAndBack")

# Fractions of the perimeter.
_MAX_TOTAL_JET_WIDTH = 0.95
_JET_OVERLAP_TOLERANCE = 1e-7


@dataclass(frozen=True)
class BodyGeometry:
    """An outline that is centered at the origin and scaled to a chord of 1.

    Attributes:
        spline: The normalized outline, counterclockwise and without the rotation.
        center: Center of the bounding box, in the coordinates of the original outline.
        chord: Longer side of the bounding box, in the units of the original outline.
        rotation: Complex unit factor that applies the angle of attack.
    """

    spline: OutlineSpline
    center: complex
    chord: float
    rotation: complex

    @classmethod
    def from_outline(cls, outline: np.ndarray, angle_of_attack: float) -> Self:
        """Normalize an outline.

        Args:
            outline: Coordinates of shape (point_count, 2), in either orientation.
            angle_of_attack: Angle in degrees. A positive angle raises the leading edge.
        """
        lower_bounds = outline.min(0)
        upper_bounds = outline.max(0)
        center = complex(*(lower_bounds + upper_bounds) / 2)
        chord = float((upper_bounds - lower_bounds).max())
        nodes = (to_complex(outline) - center) / chord
        if compute_signed_area(nodes) <= 0:
            nodes = nodes[::-1]
        return cls(OutlineSpline(to_points(nodes)), center, chord, np.exp(-1j * np.radians(angle_of_attack)))

    def to_outline_coordinates(self, points: np.ndarray) -> np.ndarray:
        """Transform points to the coordinate system of the original outline.

        Args:
            points: Rotated coordinates in chords, of shape (..., 2).
        """
        return to_points(to_complex(points) / self.rotation * self.chord + self.center)

    def discretize_wall(self, recipe: MeshRecipe) -> tuple[np.ndarray, np.ndarray]:
        """Distribute an even number of nodes along the wall, and assign each edge to a patch.

        Args:
            recipe: Resolution, patch name and jets of the body.

        Returns:
            The rotated nodes of shape (node_count, 2), and the patch name of each edge, of shape (node_count,).

        Raises:
            InputError: If patch names collide, jets overlap or cover the wall, or too many nodes are required.
        """
        _check_patch_names(recipe)
        slots = self._locate_slots(recipe.jets)
        corner_count = len(self.spline.corner_positions)
        node_count = max(recipe.nodes, 3 * corner_count + (recipe.jet_faces + 2) * len(slots))
        if node_count > MAX_WALL_NODES:
            raise InputError(
                f"A wall has at most {MAX_WALL_NODES:,} nodes, but this outline with {corner_count:,} corners and "
                f"{len(slots):,} jets requires {node_count:,}."
            )
        node_count += node_count % 2  # Opposite sides of the inner box have equal numbers of edges.
        options = SpacingOptions(
            clustering=recipe.clustering,
            slots=list(slots.values()),
            min_slot_edge_count=recipe.jet_faces,
            first_height=recipe.first_height,
            coarsen_concavities=True,
        )
        node_positions = distribute_nodes(self.spline, node_count, options, start_position=self._find_arc_position(0))

        perimeter = self.spline.perimeter
        edge_midpoints = node_positions + np.diff(node_positions, append=node_positions[0] + perimeter) / 2
        patch_names = np.full(len(node_positions), recipe.body, dtype=object)
        for jet_name, slot in slots.items():
            patch_names[(edge_midpoints - slot.start) % perimeter < slot.width] = jet_name
        wall_points = to_points(to_complex(self.spline.sample_outline(node_positions)) * self.rotation)
        return wall_points, patch_names

    def create_default_jets(self, width: float) -> dict[str, JetSlotConfig]:
        """Create jets at the top and bottom of the rotated body, where the flow separates. Neither spans a corner.

        Args:
            width: Width of each jet, in chords.
        """
        perimeter = self.spline.perimeter
        front = MarchingFront(self.spline.front.nodes * self.rotation)
        jets = {}
        for jet_name, y_sign in (("jet_top", 1), ("jet_bottom", -1)):
            # The small x term selects the most downstream of equally distant nodes.
            midpoint = front.arc_positions[np.argmax(y_sign * front.nodes.imag + 1e-6 * front.nodes.real)]
            corner_offsets = (self.spline.corner_positions - midpoint + perimeter / 2) % perimeter - perimeter / 2
            nearby_offsets = corner_offsets[np.abs(corner_offsets) < 0.75 * width]
            if len(nearby_offsets):
                # Move the jet to the side of the corner whose normal is more nearly perpendicular to the flow.
                corner_position = midpoint + nearby_offsets[np.abs(nearby_offsets).argmin()]
                side_nodes = front.interpolate_values(corner_position + np.array([-width, 0, width]), front.nodes)
                alignment_before, alignment_after = -y_sign * np.diff(side_nodes).real
                midpoint = corner_position + (width / 2 if alignment_after > alignment_before else -width / 2)
            position = (midpoint - self._find_arc_position(0)) / perimeter % 1
            jets[jet_name] = JetSlotConfig(position=position, width=width)
        return jets

    def _find_arc_position(self, polar_angle: float) -> float:
        """Return where a ray from the center last exits the body or, if it misses, the node nearest in angle."""
        front = self.spline.front
        nodes = front.nodes * np.exp(-1j * np.radians(polar_angle))  # The ray becomes the positive x axis.
        start_y = np.round(nodes.imag, 12)
        end_y = shift_cyclic(start_y, 1)
        exit_edges = np.flatnonzero((start_y <= 0) & (end_y > 0))
        edge_fractions = start_y[exit_edges] / (start_y[exit_edges] - end_y[exit_edges])
        distances = nodes.real[exit_edges] + edge_fractions * (shift_cyclic(nodes, 1) - nodes).real[exit_edges]
        if not (distances > 0).any():
            return float(front.arc_positions[np.abs(np.angle(nodes)).argmin()])
        last_exit = distances.argmax()
        edge_index = exit_edges[last_exit]
        return float(front.arc_positions[edge_index] + edge_fractions[last_exit] * front.edge_lengths[edge_index])

    def _locate_slots(self, jets: dict[str, JetSlotConfig]) -> dict[str, SlotInterval]:
        perimeter = self.spline.perimeter
        slots = {}
        for jet_name, jet in jets.items():
            midpoint = self._find_arc_position(jet.angle or 0) + (jet.position or 0) * perimeter
            slots[jet_name] = SlotInterval((midpoint - jet.width / 2) % perimeter, jet.width)

        total_width = sum(jet.width for jet in jets.values())
        if total_width >= _MAX_TOTAL_JET_WIDTH * perimeter:
            raise InputError(
                f"The jets leave no wall: their total width is {total_width:.3g} chords, expected less than "
                f"{_MAX_TOTAL_JET_WIDTH:.0%} of the perimeter of {perimeter:.3g} chords. Reduce their widths."
            )
        for first_name, second_name in combinations(slots, 2):
            first_slot = slots[first_name]
            second_slot = slots[second_name]
            if _starts_within(first_slot, second_slot, perimeter) or _starts_within(second_slot, first_slot, perimeter):
                raise InputError(
                    f"The jets {first_name} and {second_name} overlap. Move them apart or reduce their widths."
                )
        return slots


def _starts_within(slot: SlotInterval, other_slot: SlotInterval, perimeter: float) -> bool:
    return (slot.start - other_slot.start) % perimeter < other_slot.width - _JET_OVERLAP_TOLERANCE * perimeter


def _check_patch_names(recipe: MeshRecipe) -> None:
    used_names = set(_RESERVED_PATCH_NAMES)
    for patch_name in (*recipe.jets, recipe.body):
        if patch_name in used_names:
            raise InputError(f"Two patches would be named {patch_name!r}. Rename the body or the jet.")
        used_names.add(patch_name)
