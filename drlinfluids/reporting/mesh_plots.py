"""Images of mesh quality, and of the learning curve of a mesher agent."""

import math
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from drlinfluids.common.filesystem import atomic_path
from drlinfluids.mesher.layers.marching import Layers
from drlinfluids.reporting.figures import BLUE, GRAY, PNG_DPI, create_figure

if TYPE_CHECKING:
    from PIL.Image import Image

# Sizes are in pixels.
_PANEL_SIZE = 520
_TITLE_HEIGHT = 44
_COLOR_BAR_WIDTH = 400
_COLOR_BAR_HEIGHT = 14
_FONT_SIZE = 17
_SUPERSAMPLING_FACTOR = 2
_RASTER_SIZE = _PANEL_SIZE * _SUPERSAMPLING_FACTOR

_MESH_FRACTION = 0.96  # Of the panel size.
_MAX_DRAWN_NODES = 1500  # More cannot be resolved in the image.
_MAX_WALL_NORMAL_LINES = 400

_QUALITY_COLORS = np.array([(165, 0, 38), (244, 109, 67), (254, 224, 144), (224, 243, 248), (116, 173, 209)])
_BACKGROUND_RGBA = (255, 255, 255, 255)
_GRID_LINE_RGBA = (50, 50, 50, 255)


def save_quality_plot(path: Path, layers: Layers) -> None:
    """Write an image of a mesh with one panel for each quality metric.

    The image is drawn with Pillow, because importing Matplotlib takes longer than generating the mesh.

    Args:
        path: Path of the PNG file.
        layers: The mesh layers and their quality.
    """
    from PIL import Image, ImageDraw, ImageFont

    node_count = layers.points.shape[1]
    node_indices = np.arange(0, node_count, math.ceil(node_count / _MAX_DRAWN_NODES))
    palette_indices = _rasterize_cells(layers.points[:, node_indices])
    quality = layers.quality
    metrics = {
        "Reward / 10": quality.reward / 10,
        "Skewness": quality.skewness,
        "Jacobian": quality.jacobian,
        "Length ratio": quality.length_ratio,
    }

    row_height = _PANEL_SIZE + _TITLE_HEIGHT
    image = Image.new("RGB", (2 * _PANEL_SIZE, 2 * row_height + _TITLE_HEIGHT), "white")
    canvas = ImageDraw.Draw(image)
    font = ImageFont.load_default(_FONT_SIZE)
    for panel_index, (metric_name, node_values) in enumerate(metrics.items()):
        row, column = divmod(panel_index, 2)
        left = column * _PANEL_SIZE
        top = row * row_height
        image.paste(_render_panel(node_values, node_indices, palette_indices), (left, top + _TITLE_HEIGHT))
        title = f"{metric_name}: mean {node_values.mean():.3f}, worst {node_values.min():.3f}"
        canvas.text((left + _PANEL_SIZE / 2, top + 26), title, "black", font, anchor="mm")
    _draw_color_bar(image)
    with atomic_path(path) as temporary_path:
        image.save(temporary_path, compress_level=1)


def save_mesher_learning_curve(path: Path, learning_curve: list[list[float]]) -> None:
    """Write a plot of a mesher agent's score against the episode number.

    Args:
        path: Path of the image. Its suffix selects the format.
        learning_curve: Rows of five numbers, of which the first is the episode number, the third the training score
            and the fourth the evaluation score.
    """
    episodes, _, training_scores, evaluation_scores, _ = np.array(learning_curve).T
    figure = create_figure(7, 4)
    axes = figure.subplots()
    axes.plot(episodes, training_scores, color=GRAY, linewidth=1, label="training episodes")
    axes.plot(episodes, evaluation_scores, color=BLUE, linewidth=1, label="evaluation episodes")
    axes.set(xlabel="episode", ylabel="score")
    axes.legend(frameon=False)
    with atomic_path(path) as temporary_path:
        figure.savefig(temporary_path, dpi=PNG_DPI)


def _rasterize_cells(points: np.ndarray) -> np.ndarray:
    """Return an image of cell indices, in which the background is cell_count and grid lines are cell_count + 1.

    The cells are drawn only once, so that each panel needs just a palette lookup. `points` has the shape
    (layer_count + 1, node_count, 2).
    """
    from PIL import Image, ImageDraw

    lower_corner = points.min((0, 1))
    upper_corner = points.max((0, 1))
    normalized_points = (points - (lower_corner + upper_corner) / 2) / (upper_corner - lower_corner).max()
    pixels = (normalized_points * (_MESH_FRACTION, -_MESH_FRACTION) + 0.5) * _RASTER_SIZE  # The y axis points down.
    next_pixels = np.roll(pixels, -1, axis=1)
    polygons = np.concatenate([pixels[:-1], next_pixels[:-1], next_pixels[1:], pixels[1:]], axis=-1).reshape(-1, 8)

    cell_count = len(polygons)
    index_image = Image.new("I", (_RASTER_SIZE, _RASTER_SIZE), cell_count)
    canvas = ImageDraw.Draw(index_image)
    for cell_index, polygon in enumerate(polygons.tolist()):
        canvas.polygon(polygon, fill=cell_index)

    closed_fronts = np.append(pixels, pixels[:, :1], axis=1)
    line_stride = math.ceil(points.shape[1] / _MAX_WALL_NORMAL_LINES)
    wall_normal_lines = pixels.swapaxes(0, 1)[::line_stride]
    for line in (*closed_fronts, *wall_normal_lines):
        canvas.line(line.ravel().tolist(), fill=cell_count + 1)
    return np.asarray(index_image)


def _render_panel(node_values: np.ndarray, node_indices: np.ndarray, palette_indices: np.ndarray) -> Image:
    """Color each drawn cell by the worst of the mesh cells that it covers."""
    from PIL import Image

    cell_values = (node_values + np.roll(node_values, -1, axis=0)) / 2
    worst_values = np.minimum.reduceat(cell_values, node_indices).T.ravel()
    palette = np.vstack([_map_quality_to_rgba(worst_values), _BACKGROUND_RGBA, _GRID_LINE_RGBA]).astype(np.uint8)
    packed_pixels = palette.view(np.uint32)[:, 0].take(palette_indices)
    panel = Image.frombuffer("RGBX", (_RASTER_SIZE, _RASTER_SIZE), packed_pixels.tobytes())
    return panel.reduce(_SUPERSAMPLING_FACTOR).convert("RGB")


def _draw_color_bar(image: Image) -> None:
    from PIL import Image, ImageDraw, ImageFont

    colors = _map_quality_to_rgba(np.linspace(0, 1, _COLOR_BAR_WIDTH))[:, :3]
    bar_pixels = np.broadcast_to(colors, (_COLOR_BAR_HEIGHT, _COLOR_BAR_WIDTH, 3))
    left = (image.width - _COLOR_BAR_WIDTH) // 2
    top = image.height - _TITLE_HEIGHT + 12
    image.paste(Image.fromarray(bar_pixels.astype(np.uint8)), (left, top))

    canvas = ImageDraw.Draw(image)
    font = ImageFont.load_default(_FONT_SIZE)
    label_y = top + _COLOR_BAR_HEIGHT // 2
    canvas.text((left - 10, label_y), "0 (worst)", "black", font, anchor="rm")
    canvas.text((left + _COLOR_BAR_WIDTH + 10, label_y), "1 (best)", "black", font, anchor="lm")


def _map_quality_to_rgba(values: np.ndarray) -> np.ndarray:
    color_stops = np.linspace(0, 1, len(_QUALITY_COLORS))
    rgb_channels = [np.interp(values, color_stops, channel) for channel in _QUALITY_COLORS.T]
    return np.column_stack([*rgb_channels, np.full(len(values), 255)])
