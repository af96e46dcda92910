"""Run ablations A to E of Lim et al. (2024) on the heart outline, with the same number of episodes for each.

    python benchmarks/ablations.py [--episodes 400] [--out runs/ablations]

Presets that equal the proposed one share a run. To resume after an interruption, pass the same --out again.
"""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from measure import print_header, print_row

from drlinfluids import mesh_train
from drlinfluids.config.loader import read_preset

STUDY_PRESETS = {
    "State": ["A1", "A2", "A3"],
    "Normalisation": ["B1", "B2", "B3"],
    "Neighbours": ["C1", "C2", "C3", "C4", "C5", "C6", "C7"],
    "Training": ["D1", "D2"],
    "Target update": ["E1", "E2", "E3"],
}
LAYER_COUNT = 20
MOVING_AVERAGE_WINDOW = 5  # rows of the learning curve, each of which covers 10 episodes


def run_ablation(preset_name, arguments, axes):
    """Train with one preset, print its row, and plot its learning curve on `axes`."""
    is_proposed = read_preset(preset_name, "mesher") == read_preset("paper", "mesher")
    run_directory = arguments.out / ("paper" if is_proposed else preset_name)
    result = mesh_train(
        "heart",
        preset=preset_name,
        seed=arguments.seed,
        episodes=arguments.episodes,
        overrides={"epsilon_half_life": arguments.episodes / 12},
        out=run_directory,
        resume=run_directory.exists(),
    )
    learning_curve = np.loadtxt(run_directory / "learning_curve.csv", delimiter=",", skiprows=1, ndmin=2)
    episode_numbers, _, training_scores, evaluation_scores, layer_counts = learning_curve.T

    label = f"{preset_name} (proposed)" if is_proposed else preset_name
    complete_episodes = episode_numbers[layer_counts == LAYER_COUNT]
    first_complete_episode = f"{complete_episodes[0]:.0f}" if len(complete_episodes) else "never"
    print_row(label, f"{result['score']:.1f}", f"{evaluation_scores[-10:].mean():.1f}", first_complete_episode)

    kernel = np.ones(MOVING_AVERAGE_WINDOW) / MOVING_AVERAGE_WINDOW
    averaged_scores = np.convolve(training_scores, kernel, "valid")
    style = {"color": "black", "linewidth": 1.8} if is_proposed else {"linewidth": 1}
    axes.plot(episode_numbers[MOVING_AVERAGE_WINDOW - 1 :], averaged_scores, label=label, **style)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=int, default=400)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, default=Path("runs/ablations"))
    arguments = parser.parse_args()

    figure = Figure(figsize=(12, 6.5), layout="constrained")
    *study_axes, unused_axes = figure.subplots(2, 3, sharey=True).flat
    unused_axes.remove()
    print_header("Case", "Best score", "Mean of the last ten evaluations", f"First episode with {LAYER_COUNT} layers")
    for axes, (study_name, preset_names) in zip(study_axes, STUDY_PRESETS.items(), strict=True):
        for preset_name in preset_names:
            run_ablation(preset_name, arguments, axes)
        axes.set(title=study_name, xlabel="episode", ylabel="score, mean of 50 episodes")
        axes.legend(frameon=False, fontsize="small")
    figure.savefig(arguments.out / "ablations.png", dpi=100)


if __name__ == "__main__":
    main()
