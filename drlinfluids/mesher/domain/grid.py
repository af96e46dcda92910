"""A plane block-structured grid, and its export as an OpenFOAM polyMesh or blockMeshDict that is one cell deep."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path

import numpy as np

from drlinfluids.mesher.geometry.front import cross_product, to_points
from drlinfluids.openfoam.dictionary_writer import render_dictionary

_EDGES_PER_CELL = 4


@dataclass(frozen=True)
class BoundaryPatch:
    """A boundary patch of a plane grid.

    Attributes:
        patch_type: OpenFOAM patch type, such as ``wall``.
        edges: Node indices of shape (edge_count, 2).
    """

    patch_type: str
    edges: np.ndarray


@dataclass(frozen=True)
class BlockGrid:
    """A plane grid of structured blocks.

    Each block is either one cell thick or a tensor product of two spacings, so that blockMesh can reconstruct it from
    its four sides.

    Attributes:
        nodes: Complex node positions, of shape (node_count,).
        blocks: Two-dimensional arrays of node indices, whose axes (i, j) are right-handed.
        patches: Boundary patches by name.
        depth: Extent of the exported mesh along z.
    """

    nodes: np.ndarray
    blocks: list[np.ndarray]
    patches: dict[str, BoundaryPatch]
    depth: float

    @cached_property
    def cells(self) -> np.ndarray:
        """The node indices of each cell in counterclockwise order, of shape (cell_count, 4)."""
        block_cells = []
        for block in self.blocks:
            corners = np.stack([block[:-1, :-1], block[1:, :-1], block[1:, 1:], block[:-1, 1:]], axis=-1)
            block_cells.append(corners.reshape(-1, 4))
        return np.concatenate(block_cells)

    def write_poly_mesh(self, directory: Path) -> None:
        """Write the grid as an ASCII polyMesh.

        Args:
            directory: The ``constant/polyMesh`` directory, which must not exist.
        """
        # Each cell contributes its four edges, so an internal edge appears twice.
        cell_edges = np.stack([self.cells, np.roll(self.cells, -1, axis=1)], axis=-1).reshape(-1, 2)
        owner_edges, neighbor_edges, patch_edges = self._classify_edges(cell_edges)
        face_edges = np.concatenate([owner_edges, *patch_edges])

        node_count = len(self.nodes)
        start_nodes, end_nodes = cell_edges[face_edges].T
        side_faces = np.column_stack([start_nodes, end_nodes, end_nodes + node_count, start_nodes + node_count])
        faces = np.vstack([side_faces, self.cells[:, ::-1], self.cells + node_count])
        cell_indices = np.arange(len(self.cells))
        owners = np.concatenate([face_edges // _EDGES_PER_CELL, cell_indices, cell_indices])

        directory.mkdir(parents=True)
        (directory / "boundary").write_text(self._render_boundary(internal_face_count=len(owner_edges)))
        _write_list_file(directory / "points", "vectorField", self._extrude_nodes(self.nodes))
        _write_list_file(directory / "faces", "faceList", faces)
        _write_list_file(directory / "owner", "labelList", owners)
        _write_list_file(directory / "neighbour", "labelList", neighbor_edges // _EDGES_PER_CELL)

    def render_block_mesh_dict(self) -> str:
        """Return the text of a blockMeshDict from which blockMesh generates the same mesh."""
        corner_nodes = np.unique([_get_block_corners(block) for block in self.blocks])
        vertex_by_node = {node: vertex for vertex, node in enumerate(corner_nodes.tolist())}
        vertex_count = len(corner_nodes)  # per z plane
        patch_name_by_edge = {}
        for patch_name, patch in self.patches.items():
            patch_name_by_edge.update(dict.fromkeys(_compute_edge_keys(patch.edges).tolist(), patch_name))

        block_entries = []
        polylines = {}
        patch_faces: dict[str, list[list[int]]] = {patch_name: [] for patch_name in self.patches}
        for block in self.blocks:
            sides = (block[:, 0], block[:, -1], block[0], block[-1])
            lower_vertices = [vertex_by_node[node] for node in _get_block_corners(block)]
            upper_vertices = [vertex + vertex_count for vertex in lower_vertices]
            gradings = [_compute_grading(self.nodes[side]) for side in sides]
            block_entries.append((lower_vertices + upper_vertices, np.subtract(block.shape, 1), *gradings))
            for side in sides:
                start = vertex_by_node[side[0]]
                end = vertex_by_node[side[-1]]
                side_nodes = self.nodes[side]
                if _is_curved(side_nodes):
                    lower_points, upper_points = np.split(self._extrude_nodes(side_nodes[1:-1]), 2)
                    polylines[start, end] = lower_points
                    polylines[start + vertex_count, end + vertex_count] = upper_points
                edge_key = int(_compute_edge_keys(side[:2]))
                if edge_key in patch_name_by_edge:
                    face = [start, end, end + vertex_count, start + vertex_count]
                    patch_faces[patch_name_by_edge[edge_key]].append(face)

        return render_dictionary(
            "mesh/blockMeshDict",
            vertices=self._extrude_nodes(self.nodes[corner_nodes]),
            blocks=block_entries,
            curves=polylines,
            patches=[(name, patch.patch_type, patch_faces[name]) for name, patch in self.patches.items()],
        )

    def _classify_edges(self, cell_edges: np.ndarray) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
        """Return indices into `cell_edges`: the owner and neighbor sides of internal faces, and each patch's edges."""
        edge_keys = _compute_edge_keys(cell_edges)
        key_order = np.argsort(edge_keys, kind="stable")
        sorted_keys = edge_keys[key_order]
        duplicate_indices = np.flatnonzero(np.diff(sorted_keys) == 0)
        owner_edges = key_order[duplicate_indices]
        neighbor_edges = key_order[duplicate_indices + 1]
        # OpenFOAM requires internal faces to be sorted by owner cell, and then by neighbor cell.
        face_order = np.lexsort((neighbor_edges // _EDGES_PER_CELL, owner_edges // _EDGES_PER_CELL))
        patch_edges = [
            key_order[np.searchsorted(sorted_keys, _compute_edge_keys(patch.edges))] for patch in self.patches.values()
        ]
        return owner_edges[face_order], neighbor_edges[face_order], patch_edges

    def _render_boundary(self, internal_face_count: int) -> str:
        patch_entries = []
        start_face = internal_face_count
        for patch_name, patch in self.patches.items():
            patch_entries.append(((patch_name, patch.patch_type), len(patch.edges), start_face))
            start_face += len(patch.edges)
        patch_entries.append((("frontAndBack", "empty"), 2 * len(self.cells), start_face))
        return render_dictionary("mesh/boundary", patches=patch_entries)

    def _extrude_nodes(self, nodes: np.ndarray) -> np.ndarray:
        """Return points of shape (2 * len(nodes), 3): the nodes at z = -depth / 2, and then at z = depth / 2."""
        points = to_points(nodes)
        lower_points = np.column_stack([points, np.full(len(nodes), -0.5 * self.depth)])
        upper_points = np.column_stack([points, np.full(len(nodes), 0.5 * self.depth)])
        return np.vstack([lower_points, upper_points])


def build_layer_grid(rings: np.ndarray, depth: float) -> BlockGrid:
    """Build a grid of the wall layers alone, between the patches ``body`` and ``outer``.

    Args:
        rings: Complex counterclockwise nodes of shape (layer_count + 1, node_count).
        depth: Extent of the exported mesh along z.
    """
    node_count = rings.shape[1]
    ring_indices = np.arange(rings.size).reshape(rings.shape)
    quarter_indices = np.unique(np.arange(4) * node_count // 4)
    split_indices = find_block_boundaries(rings, quarter_indices, np.arange(node_count))
    patches = {
        "body": BoundaryPatch("wall", build_ring_edges(ring_indices[0])),
        "outer": BoundaryPatch("patch", build_ring_edges(ring_indices[-1])),
    }
    return BlockGrid(rings.ravel(), build_ring_blocks(ring_indices, split_indices), patches, depth)


def find_block_boundaries(rings: np.ndarray, required_indices: np.ndarray, opposite_indices: np.ndarray) -> np.ndarray:
    """Return the ascending node indices at which rings are split into blocks.

    blockMesh validates a block by its corners alone, so blocks are bisected until their corners are convex.

    Args:
        rings: Complex counterclockwise nodes of shape (ring_count, node_count).
        required_indices: Node indices that must be block boundaries.
        opposite_indices: For each node, the index of the node that must be a block boundary whenever it is one.
    """
    node_count = rings.shape[1]
    starts = required_indices
    while True:
        starts = np.union1d(starts, opposite_indices[starts])
        ends = np.append(starts[1:], starts[0] + node_count)
        wrapped_ends = ends % node_count
        corners = np.array([rings[:-1, starts], rings[1:, starts], rings[1:, wrapped_ends], rings[:-1, wrapped_ends]])
        sides = np.roll(corners, -1, axis=0) - corners
        is_concave = (cross_product(sides, np.roll(sides, -1, axis=0)) <= 0).any((0, 1))
        needs_bisection = is_concave & (ends - starts > 1)
        if not needs_bisection.any():
            return starts
        starts = np.union1d(starts, (starts + ends)[needs_bisection] // 2 % node_count)


def build_ring_blocks(ring_indices: np.ndarray, split_indices: np.ndarray) -> list[np.ndarray]:
    """Return one block for each layer and each sector between consecutive split indices.

    Args:
        ring_indices: Node indices of counterclockwise rings, of shape (ring_count, node_count).
        split_indices: Ascending column indices of the block boundaries.
    """
    ring_count, node_count = ring_indices.shape
    sector_bounds = [*split_indices, split_indices[0] + node_count]
    sectors = [np.arange(start, end + 1) % node_count for start, end in pairwise(sector_bounds)]
    blocks: list[np.ndarray] = []
    for layer_index in range(ring_count - 1):
        blocks.extend(ring_indices[layer_index : layer_index + 2, sector] for sector in sectors)
    return blocks


def build_ring_edges(node_indices: np.ndarray) -> np.ndarray:
    """Return the edges of a closed ring, of shape (node_count, 2).

    Args:
        node_indices: Indices of the ring's nodes in order, of shape (node_count,).
    """
    return np.column_stack([node_indices, np.roll(node_indices, -1)])


def _compute_edge_keys(edges: np.ndarray) -> np.ndarray:
    """Return an integer for each pair of node indices that is independent of their order."""
    return edges.min(-1).astype(np.int64) << 32 | edges.max(-1)


def _get_block_corners(block: np.ndarray) -> np.ndarray:
    return block[[0, -1, -1, 0], [0, 0, -1, -1]]


def _compute_grading(side_nodes: np.ndarray) -> np.ndarray:
    """Return a blockMesh multi-grading with one section per cell, which reproduces each node position."""
    edge_lengths = np.abs(np.diff(side_nodes))
    return np.column_stack([edge_lengths / edge_lengths.sum(), np.ones((len(edge_lengths), 2))])


def _is_curved(side_nodes: np.ndarray) -> bool:
    chord = side_nodes[-1] - side_nodes[0]
    return bool(np.abs(cross_product(chord, side_nodes - side_nodes[0])).max() > 1e-12 * abs(chord) ** 2)


def _write_list_file(path: Path, class_name: str, values: np.ndarray) -> None:
    path.write_text(render_dictionary("mesh/list", name=path.name, kind=class_name, values=values))
