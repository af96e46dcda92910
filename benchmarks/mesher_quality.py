"""Compare the general agent with extrusion, on seeded random outlines of kinds that the agent was not trained on.

    python benchmarks/mesher_quality.py [--outlines 1000]

Scores are defined as in the paper: 20 layers, h 0.005, r 1.2, raw steps. Extrusion is tuned on the first 40 of the same
outlines, and uses the same repair. Outlines that it cannot mesh are excluded from its mean.
"""

import argparse
from dataclasses import dataclass
from itertools import product

import numpy as np
from measure import print_header, print_row

from drlinfluids import InputError
from drlinfluids.mesher.geometry.outline import load_outline
from drlinfluids.mesher.geometry.random_outlines import TEST_OUTLINE_GENERATORS, generate_random_outline
from drlinfluids.mesher.layers.marching import LayerSpec, NormalExtrusion, march_layers
from drlinfluids.mesher.rl.agent import MesherAgent

TUNING_OUTLINE_COUNT = 40
EXTRUSION_CANDIDATES = [
    NormalExtrusion(smoothing_factor, step_ratio)
    for smoothing_factor, step_ratio in product((0.5, 1, 2, 4, 6), (0.75, 1.25, 2.25))
]


@dataclass(frozen=True)
class MeshingResults:
    """One value per outline, which is NaN if meshing failed."""

    scores: np.ndarray
    repaired_node_counts: np.ndarray


def mesh_outlines(outlines, displacement_function, raw=True):
    layer_spec = LayerSpec(layer_count=20, first_height=0.005, growth=1.2, raw=raw)
    scores = np.full(len(outlines), np.nan)
    repaired_node_counts = np.full(len(outlines), np.nan)
    for index, outline in enumerate(outlines):
        try:
            layers = march_layers(outline, layer_spec, displacement_function)
        except InputError:
            continue
        scores[index] = layers.score
        repaired_node_counts[index] = layers.repaired_nodes
    return MeshingResults(scores, repaired_node_counts)


def print_named_shape_table(agent):
    print_header("Shape", "Agent", "Repaired nodes", "`extrude`, best setting for that shape")
    for shape_name in ("heart", "naca0012", "square", "circle"):
        outlines = [load_outline(shape_name)]
        results = mesh_outlines(outlines, agent)
        extrusion_score = np.nanmax([mesh_outlines(outlines, extrusion).scores for extrusion in EXTRUSION_CANDIDATES])
        repaired_node_count = results.repaired_node_counts[0]
        print_row(shape_name, f"{results.scores[0]:.1f}", f"{repaired_node_count:.0f}", f"{extrusion_score:.1f}")


def print_random_outline_table(outlines, outline_kinds, agent, extrusion):
    raw_results = mesh_outlines(outlines, agent)
    default_results = mesh_outlines(outlines, agent, raw=False)
    extrusion_results = mesh_outlines(outlines, extrusion)
    masks = {kind: outline_kinds == kind for kind in TEST_OUTLINE_GENERATORS}
    masks["all"] = np.ones(len(outlines), bool)

    validity_columns = ("Valid: raw, default, `extrude`", "No repair: raw, default")
    print_header("Kind", *validity_columns, "Agent", "`extrude`", "Min difference")
    for kind, mask in masks.items():
        valid_counts = [
            str(np.isfinite(results.scores[mask]).sum())
            for results in (raw_results, default_results, extrusion_results)
        ]
        unrepaired_fractions = [
            f"{np.mean(results.repaired_node_counts[mask] == 0):.1%}" for results in (raw_results, default_results)
        ]
        agent_scores = raw_results.scores[mask]
        extrusion_scores = extrusion_results.scores[mask]
        print_row(
            f"{kind} ({mask.sum()})",
            ", ".join(valid_counts),
            ", ".join(unrepaired_fractions),
            f"{np.mean(agent_scores):.1f}",
            f"{np.nanmean(extrusion_scores):.1f}",
            f"{np.nanmin(agent_scores - extrusion_scores):.1f}",
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--outlines", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=2027)
    parser.add_argument("--agent", default="general")
    arguments = parser.parse_args()

    agent = MesherAgent.load(arguments.agent)
    outline_kinds = np.resize(list(TEST_OUTLINE_GENERATORS), arguments.outlines)
    outlines = [
        generate_random_outline(kind, np.random.default_rng((arguments.seed, index)))
        for index, kind in enumerate(outline_kinds)
    ]
    tuning_outlines = outlines[:TUNING_OUTLINE_COUNT]
    best_extrusion = max(
        EXTRUSION_CANDIDATES, key=lambda extrusion: np.nanmean(mesh_outlines(tuning_outlines, extrusion).scores)
    )
    print(f"Best extrusion setting: {best_extrusion}\n")
    print_named_shape_table(agent)
    print()
    print_random_outline_table(outlines, outline_kinds, agent, best_extrusion)


if __name__ == "__main__":
    main()
