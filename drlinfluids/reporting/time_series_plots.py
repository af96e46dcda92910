"""Plots of time series: force coefficients and actuation, their spectra, and learning curves."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from drlinfluids.common.filesystem import atomic_path
from drlinfluids.config.control import ControlConfig
from drlinfluids.evaluation.metrics import group_actuators
from drlinfluids.reporting.figures import (
    BLUE,
    FIGURE_WIDTH_INCHES,
    GRAY,
    PNG_DPI,
    TOP_LEGEND_STYLE,
    ReportFigure,
    create_figure,
    escape_label,
)
from drlinfluids.reporting.report_data import ReportData
from drlinfluids.reporting.tables import compute_confidence_interval
from drlinfluids.simulation.actuators.registry import normalize_actuation
from drlinfluids.simulation.time_series import DEFAULT_FORCE_GROUP, EpisodeHistory

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_FORCE_LABELS = {"cd": "$C_D$", "cl": "$C_L$"}

# The values of the "episode" column of learning_curve.csv.
_TRAINING_EPISODE = "exploring"
_EVALUATION_EPISODE = "trial"
_EPISODE_STYLES: dict[str, dict[str, Any]] = {
    _TRAINING_EPISODE: {"label": "training", "color": GRAY, "marker": ".", "linestyle": ""},
    _EVALUATION_EPISODE: {"label": "evaluation episodes", "color": BLUE, "marker": "o", "markersize": 3},
}

_MIN_SPECTRUM_SAMPLE_COUNT = 8
_ZERO_PADDING_FACTOR = 4
_PLOTTED_HARMONIC_COUNT = 4  # Multiples of the uncontrolled vortex shedding frequency.
_DENSITY_OFFSET = 1e-30  # Keeps a density of zero on the logarithmic axis.
_DENSITY_AXIS_RATIO = 1e-16  # Lower limit of the axis, divided by its upper limit.


def plot_history(config: ControlConfig, histories: dict[str, EpisodeHistory]) -> ReportFigure:
    """Plot the force coefficients and the actuation against convective time. Without forces, plot the reward.

    Args:
        config: The case configuration.
        histories: The episodes to plot, by legend label.
    """
    time_scale = config.flow.velocity / config.flow.length
    has_forces = _has_forces(histories)
    quantity_labels = _FORCE_LABELS if has_forces else {"reward": "reward"}
    groups = group_actuators(config)
    figure = create_figure(FIGURE_WIDTH_INCHES, 4 + 1.5 * len(groups))
    panels = figure.subplots(len(quantity_labels) + len(groups), sharex=True)
    quantity_panels = panels[: len(quantity_labels)]
    actuation_panels = panels[len(quantity_labels) :]

    row_groups = []
    for flow_name, history in histories.items():
        line_style = _get_line_style(flow_name)
        if has_forces:
            forces = history.forces[DEFAULT_FORCE_GROUP]
            times = forces.times
            quantities = [forces.cd, forces.cl]
        else:
            times = history.times
            quantities = [history.rewards]
        for panel, values in zip(quantity_panels, quantities, strict=True):
            legend_label = flow_name if panel is quantity_panels[0] else None
            panel.plot(times * time_scale, values, label=legend_label, **line_style)
        actuation = normalize_actuation(config, history.actuation)
        for panel, group in zip(actuation_panels, groups, strict=True):
            panel.plot(history.times * time_scale, actuation[:, group.indices], **line_style)
        # Forces are sampled at every solver time step, and the actuation once in each control period.
        resampled_actuation = [np.interp(times, history.times, values) for values in actuation.T]
        row_groups.append(_build_csv_rows(flow_name, times * time_scale, *quantities, *resampled_actuation))

    for panel, label in zip(quantity_panels, quantity_labels.values(), strict=True):
        panel.set_ylabel(label)
    for panel, group in zip(actuation_panels, groups, strict=True):
        panel.set_ylabel(f"{group.quantity} / $U$" if group.is_speed else f"action on {escape_label(group.quantity)}")
    panels[-1].set_xlabel("$tU/D$")
    figure.legend(**TOP_LEGEND_STYLE)
    actuation_columns = [f"speed_{index}" for index in range(len(config.actuators))]
    return ReportFigure(
        name="history",
        title="Time history",
        caption="The evaluation episode starts at t = 0 from the fully developed uncontrolled flow.",
        figure=figure,
        csv_header=("flow", "tU/D", *quantity_labels, *actuation_columns),
        csv_rows=chain.from_iterable(row_groups),
    )


def save_history_plot(path: Path, config: ControlConfig, histories: dict[str, EpisodeHistory]) -> None:
    """Write the figure of `plot_history` to an image file.

    Args:
        path: Path of the image. Its suffix selects the format.
        config: The case configuration.
        histories: The episodes to plot, by legend label.
    """
    with atomic_path(path) as temporary_path:
        plot_history(config, histories).figure.savefig(temporary_path, dpi=PNG_DPI)


def compute_power_spectrum(times: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Estimate the one-sided power spectral density of a signal, with a Hann window.

    Args:
        times: Increasing sample times, of shape (sample_count,). They need not be uniformly spaced.
        values: The signal, of shape (sample_count,).

    Returns:
        The frequencies, in the inverse unit of `times`, and the density, whose integral is the variance of the signal.
    """
    from scipy.signal import periodogram, windows

    sample_count = len(times)
    uniform_times, time_step = np.linspace(times[0], times[-1], sample_count, retstep=True)
    signal = np.interp(uniform_times, times, values)
    window = windows.hann(sample_count)
    # SciPy subtracts the unweighted mean, which leaves a spurious peak at zero frequency unless the cycles are whole.
    fluctuation = signal - np.average(signal, weights=window)
    frequencies, density = periodogram(
        fluctuation, fs=1 / time_step, window=window, nfft=_ZERO_PADDING_FACTOR * sample_count, detrend=False
    )
    return frequencies, density


def plot_spectra(report_data: ReportData) -> ReportFigure | None:
    """Plot the power spectral densities of the drag and lift coefficients against the Strouhal number.

    Args:
        report_data: The results of one run.

    Returns:
        The figure, or None if there are no forces, or too few force samples after the transient.
    """
    if not _has_forces(report_data.histories):
        return None
    config = report_data.config
    forces_by_flow = {
        flow_name: history.discard_transient(config.evaluation.discard).forces[DEFAULT_FORCE_GROUP]
        for flow_name, history in report_data.histories.items()
    }
    if any(forces.sample_count < _MIN_SPECTRUM_SAMPLE_COUNT for forces in forces_by_flow.values()):
        return None

    figure = create_figure(FIGURE_WIDTH_INCHES, 3.2)
    drag_panel, lift_panel = figure.subplots(1, 2, sharey=True)
    shedding_strouhal = report_data.summary["baseline"]["strouhal"] or 0
    max_strouhal = max(1.0, _PLOTTED_HARMONIC_COUNT * shedding_strouhal)
    csv_rows: list[list[Any]] = []
    for flow_name, forces in forces_by_flow.items():
        convective_times = forces.times * config.flow.velocity / config.flow.length
        strouhal, drag_density = compute_power_spectrum(convective_times, forces.cd)
        _, lift_density = compute_power_spectrum(convective_times, forces.cl)
        in_range = (strouhal > 0) & (strouhal <= max_strouhal)
        line_style = _get_line_style(flow_name)
        drag_panel.semilogy(strouhal[in_range], drag_density[in_range] + _DENSITY_OFFSET, label=flow_name, **line_style)
        lift_panel.semilogy(strouhal[in_range], lift_density[in_range] + _DENSITY_OFFSET, **line_style)
        csv_rows += _build_csv_rows(flow_name, strouhal[in_range], drag_density[in_range], lift_density[in_range])

    _, max_density = drag_panel.get_ylim()
    density_limits = (max_density * _DENSITY_AXIS_RATIO, max_density)
    for panel, title in zip((drag_panel, lift_panel), _FORCE_LABELS.values(), strict=True):
        panel.set(xlabel="Strouhal number", title=title, xlim=(0, max_strouhal), ylim=density_limits)
    drag_panel.set_ylabel("power spectral density")
    figure.legend(**TOP_LEGEND_STYLE)
    return ReportFigure(
        name="spectra",
        title="Force spectra",
        caption=(
            "Power spectral density of the drag and lift coefficients over the averaging interval, with a Hann window. "
            "Vortex shedding appears as a peak in the lift spectrum."
        ),
        figure=figure,
        csv_header=("flow", "strouhal", "cd_psd", "cl_psd"),
        csv_rows=csv_rows,
    )


def plot_learning_curves(runs: list[ReportData]) -> ReportFigure | None:
    """Plot the mean reward of every episode of one run, or the best evaluation reward so far of several runs.

    Args:
        runs: The results of each run. Those without a learning curve are ignored.

    Returns:
        The figure, or None if no run has a learning curve.
    """
    trained_runs = [run for run in runs if run.learning_curve]
    if not trained_runs:
        return None

    csv_rows: list[list[Any]] = []
    for run in trained_runs:
        for episode_type in _EPISODE_STYLES:
            step_counts, rewards = _select_episodes(run, episode_type)
            csv_rows += [[run.run_label, *row] for row in _build_csv_rows(episode_type, step_counts, rewards)]

    figure = create_figure(FIGURE_WIDTH_INCHES, 3.6)
    axes = figure.subplots()
    if len(trained_runs) == 1:
        for episode_type, style in _EPISODE_STYLES.items():
            axes.plot(*_select_episodes(trained_runs[0], episode_type), **style)
        axes.set_ylabel("mean reward")
    else:
        csv_rows += _draw_best_rewards(axes, trained_runs)
        axes.set_ylabel("best mean reward so far")
    baseline_reward = trained_runs[0].summary["baseline"]["reward_mean"]
    axes.axhline(baseline_reward, color=GRAY, linestyle="--", linewidth=1, label="uncontrolled")
    axes.set_xlabel("control steps")
    # Unless the lines are passed, the legend omits a label that starts with "_".
    axes.legend(handles=axes.get_lines(), frameon=False, fontsize="small")
    return ReportFigure(
        name="learning",
        title="Learning curve",
        caption=(
            "An evaluation episode runs a fixed policy without exploration noise. "
            "The policy of the evaluation episode with the highest mean reward is saved."
        ),
        figure=figure,
        csv_header=("run", "episode", "actions", "reward_mean"),
        csv_rows=csv_rows,
    )


def _select_episodes(run: ReportData, episode_type: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the cumulative step count and the mean reward of each episode of one type."""
    rows = [row for row in run.learning_curve if row["episode"] == episode_type]
    step_counts = np.array([row["actions"] for row in rows], float)
    rewards = np.array([row["reward_mean"] for row in rows], float)
    return step_counts, rewards


def _draw_best_rewards(axes: Axes, runs: list[ReportData]) -> list[list[Any]]:
    """Draw the running maximum of each run's evaluation reward, and their mean. Return the CSV rows of the mean."""
    curves = []
    for run in runs:
        step_counts, rewards = _select_episodes(run, _EVALUATION_EPISODE)
        best_rewards = np.maximum.accumulate(rewards)
        curves.append((step_counts, best_rewards))
        axes.step(step_counts, best_rewards, where="post", linewidth=0.9, label=escape_label(run.run_label))

    # The mean is defined once every run has completed an evaluation episode.
    first_common_step = max(step_counts[0] for step_counts, _ in curves)
    common_steps = np.unique(np.concatenate([step_counts for step_counts, _ in curves]))
    common_steps = common_steps[common_steps >= first_common_step]
    samples = []
    for step_counts, best_rewards in curves:
        latest_indices = np.searchsorted(step_counts, common_steps, side="right") - 1
        samples.append(best_rewards[latest_indices])
    mean, half_width = compute_confidence_interval(samples)

    axes.step(common_steps, mean, where="post", color="black", label="mean and 95% confidence interval")
    axes.fill_between(
        common_steps, mean - half_width, mean + half_width, step="post", color="black", alpha=0.12, linewidth=0
    )
    mean_rows = _build_csv_rows("mean", common_steps, mean)
    half_width_rows = _build_csv_rows("half_interval", common_steps, half_width)
    return [["all", *row] for row in chain(mean_rows, half_width_rows)]


def _has_forces(histories: dict[str, EpisodeHistory]) -> bool:
    return all(DEFAULT_FORCE_GROUP in history.forces for history in histories.values())


def _get_line_style(flow_name: str) -> dict[str, Any]:
    return {"color": GRAY if flow_name == "uncontrolled" else BLUE, "linewidth": 1.1}


def _build_csv_rows(label: str, *columns: ArrayLike) -> Iterator[list[Any]]:
    """Return the rows of `columns`, each with `label` as its first cell."""
    return ([label, *row.tolist()] for row in np.column_stack(columns))
