"""The agent mesher: each node of an outline is an agent that marches outward, one cell layer at a time."""

from drlinfluids.common.filesystem import StrPath
from drlinfluids.mesher.geometry.outline import SPLINE_SAMPLE_COUNT, ShapeSource, compute_outline_diameter, load_outline
from drlinfluids.mesher.geometry.resampling import resample_outline
from drlinfluids.mesher.layers.marching import Layers, LayerSpec, march_layers
from drlinfluids.mesher.rl.agent import MesherAgent, create_displacement_function

__all__ = ["Layers", "grow_layers", "load_outline"]

_DEFAULT_RELATIVE_FIRST_HEIGHT = 0.005  # fraction of the outline diameter


def grow_layers(
    shape: ShapeSource,
    *,
    layers: int = 20,
    first_height: float | None = None,
    growth: float = 1.2,
    nodes: int | None = None,
    agent: StrPath = "general",
    method: str = "agent",
    raw: bool = False,
) -> Layers:
    """Generate layers of quadrilateral cells around a shape, without writing any file.

    Args:
        shape: Name of a built-in shape, path of an outline file, or array of shape (point_count, 2).
        layers: Number of layers.
        first_height: Height of the first layer, in the units of the outline. The default is 0.005 times the outline
            diameter or, for an agent that was trained on specific shapes, the height used in its training.
        growth: Ratio of the nominal heights of consecutive layers, from 1 to 2.
        nodes: Number of nodes to resample the outline to. By default, its points are the nodes.
        agent: Name of a shipped agent, or path of a ``mesh-train`` output directory or of its agent file.
        method: ``"agent"``, or ``"extrude"`` for extrusion along smoothed normals.
        raw: Whether to use the step limits of Lim et al. (2024), 0.75 to 2.25 times the nominal height, instead of
            an exact first height and smooth growth.

    Returns:
        The node coordinates and their quality metrics.

    Raises:
        InputError: If an argument is invalid, or if the layers do not fit into a gap of the outline.
    """
    if nodes is None:
        outline = load_outline(shape)
    else:
        outline = resample_outline(load_outline(shape, detail=SPLINE_SAMPLE_COUNT), nodes)
    displacement_function = create_displacement_function(method, agent)
    if first_height is None:
        if isinstance(displacement_function, MesherAgent) and displacement_function.first_height:
            first_height = displacement_function.first_height
        else:
            first_height = _DEFAULT_RELATIVE_FIRST_HEIGHT * compute_outline_diameter(outline)
    return march_layers(outline, LayerSpec(layers, first_height, growth, raw), displacement_function)
