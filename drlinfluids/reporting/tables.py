"""Result tables and warnings, for both the terminal and the HTML report."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

type TextTable = list[list[str]]  # The first row is the header.

_STATISTIC_LABELS = {
    "cd_mean": "Cd mean",
    "cd_max": "Cd max",
    "cd_std": "Cd std",
    "cl_mean": "Cl mean",
    "cl_max": "Cl max",
    "cl_std": "Cl std",
    "strouhal": "Strouhal number",
    "reward_mean": "Mean reward",
}
_DRAG_REDUCTION_LABEL = "Drag reduction"
_ACTUATION_LABELS = {"rms": "RMS actuation", "peak": "Peak actuation", "peak_transient": "Peak with transient"}
_COMPARISON_FORMATS = {
    "reward_mean": ".4f",
    "cd_mean": ".4f",
    "drag_reduction": ".2%",
    "cl_mean": ".4f",
    "cl_std": ".4f",
}
_SWEEP_KEYS = ("cd_mean", "cl_mean", "cl_std", "reward_mean")
_CONFIDENCE_QUANTILE = 0.975  # Upper end of a two-sided 95% interval.


def build_results_table(summary: dict[str, Any]) -> TextTable:
    """Return the flow statistics, beside those of the uncontrolled flow if `summary` has a baseline.

    Args:
        summary: The result of ``train``, ``evaluate`` or ``simulate``.
    """
    if "baseline" in summary:
        actuated_name = "forced" if "forcing" in summary else "controlled"
        flows = {"uncontrolled": summary["baseline"], actuated_name: summary}
    else:
        flows = {"": summary}

    rows = [["", *flows]]
    for key, label in _STATISTIC_LABELS.items():
        values = [statistics[key] for statistics in flows.values()]
        if any(value is not None for value in values):
            rows.append([label, *("-" if value is None else f"{value:.4f}" for value in values)])
    if summary.get("drag_reduction") is not None:
        rows.append([_DRAG_REDUCTION_LABEL, "", f"{summary['drag_reduction']:.2%}"])
    rows += _build_actuation_rows(summary.get("actuation", []))
    rows.append(["Cells", *(f"{statistics['cells']:,}" for statistics in flows.values())])
    return rows


def build_comparison_table(labeled_summaries: list[tuple[str, dict[str, Any]]]) -> TextTable:
    """Return one row for each run, followed by the mean and the half-width of its 95% confidence interval.

    Args:
        labeled_summaries: The label and the evaluation summary of each of at least two runs.
    """
    summaries = [summary for _, summary in labeled_summaries]
    keys = [key for key in _COMPARISON_FORMATS if all(summary[key] is not None for summary in summaries)]

    def format_row(label: str, values: Any) -> list[str]:
        return [label, *(format(value, _COMPARISON_FORMATS[key]) for key, value in zip(keys, values, strict=True))]

    column_labels = _STATISTIC_LABELS | {"drag_reduction": _DRAG_REDUCTION_LABEL}
    rows = [["Run", *(column_labels[key] for key in keys)]]
    samples = []
    for label, summary in labeled_summaries:
        values = [summary[key] for key in keys]
        samples.append(values)
        rows.append(format_row(label, values))
    mean, half_width = compute_confidence_interval(samples)
    return [*rows, format_row("Mean", mean), format_row("±", half_width)]


def build_sweep_table(summaries: list[dict[str, Any]]) -> TextTable:
    """Return one row for each member of an open-loop forcing sweep: its parameters and its flow statistics.

    Args:
        summaries: The evaluation summary of each member, with its parameters under ``forcing``.
    """
    keys = [key for key in _SWEEP_KEYS if summaries[0][key] is not None]
    rows = [[*summaries[0]["forcing"], *(_STATISTIC_LABELS[key] for key in keys)]]
    for summary in summaries:
        parameters = [str(value) for value in summary["forcing"].values()]
        statistics = [f"{summary[key]:.4f}" for key in keys]
        rows.append(parameters + statistics)
    return rows


def collect_warnings(summary: dict[str, Any]) -> list[str]:
    """Return warnings about the mesh, solver faults and statistics that have not converged.

    Args:
        summary: The result of ``train``, ``evaluate`` or ``simulate``.
    """
    warnings = list(summary.get("warnings", []))
    if summary.get("faults"):
        warnings.append(
            f"{summary['faults']:,} episode(s) failed because of solver faults. The solver logs are in faults/."
        )
    is_training_result = "faults" in summary and summary["reward_mean"] is not None
    if is_training_result and summary["reward_mean"] <= summary["baseline"]["reward_mean"]:
        warnings.append(
            f"Training found no controller that is better than the uncontrolled flow: the mean reward is "
            f"{summary['reward_mean']:.4g} with control and {summary['baseline']['reward_mean']:.4g} without."
        )
    uncontrolled_statistics = summary.get("baseline", summary)
    if uncontrolled_statistics.get("drifting"):
        warnings.append(_format_drift_warning("uncontrolled", "flow.warm_up"))
    # With `evaluation.discard` = 0 the statistics include the transient on purpose.
    if "baseline" in summary and summary.get("drifting") and summary["discard"] > 0:
        warnings.append(_format_drift_warning("controlled", "evaluation.actions"))
    return warnings


def compute_confidence_interval(samples: ArrayLike) -> tuple[Any, Any]:
    """Return the mean and the half-width of its 95% confidence interval, from Student's t-distribution.

    Args:
        samples: Values of shape (sample_count, ...), with at least two samples. The first axis is reduced.
    """
    from scipy.special import stdtrit

    values = np.asarray(samples, dtype=float)
    sample_count = len(values)
    t_value = stdtrit(sample_count - 1, _CONFIDENCE_QUANTILE)
    return values.mean(0), t_value * values.std(0, ddof=1) / np.sqrt(sample_count)


def _build_actuation_rows(groups: list[dict[str, Any]]) -> TextTable:
    rows = []
    for group in groups:
        for key, label in _ACTUATION_LABELS.items():
            text = f"{group[key]:.2%} of {group['unit']}" if group["unit"] else f"{group[key]:.4g} case units"
            is_quantity_implied = len(groups) == 1 and group["unit"]
            rows.append([label if is_quantity_implied else f"{label} ({group['quantity']})", "", text])
    return rows


def _format_drift_warning(flow_name: str, config_key: str) -> str:
    return f"The {flow_name} flow is still drifting, so its statistics have not converged. Increase {config_key}."
