"""Writers of mesh layers in VTK and Plot3D format. Both repeat the first node to close each ring."""

from pathlib import Path

import numpy as np

from drlinfluids.mesher.geometry.front import compute_signed_area, to_complex
from drlinfluids.mesher.layers.marching import Layers


def write_vtk(path: Path, layers: Layers) -> None:
    """Write a legacy binary VTK structured grid, with the quality metrics as cell data.

    Args:
        path: Output file.
        layers: Layers to write.
    """
    node_order = _get_clockwise_order(layers)
    points = _build_closed_rings(layers, node_order)
    row_count, column_count, _ = points.shape
    metrics = layers.quality.to_dict() | {"reward": layers.quality.reward}
    with path.open("wb") as file:
        file.write(b"# vtk DataFile Version 3.0\ndrlinfluids layers\nBINARY\nDATASET STRUCTURED_GRID\n")
        file.write(f"DIMENSIONS {column_count} {row_count} 1\nPOINTS {row_count * column_count} double\n".encode())
        file.write(points.astype(">f8").tobytes())
        file.write(f"\nCELL_DATA {(row_count - 1) * (column_count - 1)}\n".encode())
        for metric_name, node_values in metrics.items():
            cell_values = (node_values + np.roll(node_values, -1, axis=0)) / 2
            file.write(f"SCALARS {metric_name} float\nLOOKUP_TABLE default\n".encode())
            file.write(cell_values[node_order].T.astype(">f4").tobytes() + b"\n")


def write_plot3d(path: Path, layers: Layers) -> None:
    """Write a formatted, multi-block, three-dimensional Plot3D grid that has one block of one plane.

    Args:
        path: Output file.
        layers: Layers to write.
    """
    points = _build_closed_rings(layers, _get_clockwise_order(layers))
    row_count, column_count, _ = points.shape
    row_format = "%.15g\n" * column_count
    with path.open("w") as file:
        file.write(f"1\n{column_count} {row_count} 1\n")
        for row in np.moveaxis(points, -1, 0).reshape(-1, column_count):
            file.write(row_format % tuple(row.tolist()))


def _get_clockwise_order(layers: Layers) -> slice:
    """Return the slice that orders the nodes clockwise, so that (tangential, outward, z) is right-handed."""
    is_counterclockwise = compute_signed_area(to_complex(layers.points[0])) > 0
    return slice(None, None, -1 if is_counterclockwise else 1)


def _build_closed_rings(layers: Layers, node_order: slice) -> np.ndarray:
    """Return points of shape (layer_count + 1, node_count + 1, 3), with z = 0."""
    rings = np.append(layers.points, layers.points[:, :1], axis=1)[:, node_order]
    return np.pad(rings, ((0, 0), (0, 0), (0, 1)))
