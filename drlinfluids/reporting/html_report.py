"""The HTML report: one self-contained file, without network requests or scripts."""

import base64
import math
from collections import ChainMap
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from drlinfluids.common.errors import InputError
from drlinfluids.common.filesystem import atomic_path, write_csv, write_text
from drlinfluids.common.templates import render_template
from drlinfluids.reporting.field_plots import FlowFieldPlotter
from drlinfluids.reporting.figures import ReportFigure
from drlinfluids.reporting.prediction_plot import plot_predictions
from drlinfluids.reporting.report_data import ReportData
from drlinfluids.reporting.tables import build_comparison_table, build_results_table, collect_warnings
from drlinfluids.reporting.time_series_plots import plot_history, plot_learning_curves, plot_spectra
from drlinfluids.simulation.actuators.registry import has_jet_power

_FIGURE_DPI = 160
_MAX_LISTED_DIFFERENCES = 12
_HIDDEN_RECORD_KEYS = ("inputs", "reward_probe")


@dataclass(frozen=True)
class PowerBalance:
    """Mean powers, each divided by ½ρU³A with the reference velocity U and the reference area A.

    Attributes:
        actuation_power: Power that the jets consume.
        drag_power_saving: Reduction of the drag power relative to the uncontrolled flow.
    """

    actuation_power: float
    drag_power_saving: float


def write_report(runs: list[ReportData], report_path: Path, figure_directory: Path) -> None:
    """Write the HTML report, and each of its figures as SVG, PDF and CSV files.

    The comparison table and the learning curve show all runs. The rest shows the run with the highest mean reward.

    Args:
        runs: The results of one or more runs of the same case.
        report_path: Path of the HTML file.
        figure_directory: Directory for the figure files.

    Raises:
        InputError: If the runs are of different cases.
    """
    cases = [run.record["case"] for run in runs]
    if len({Path(case).name for case in cases}) > 1:
        raise InputError(f"A report requires runs of one case, but these are of different cases: {', '.join(cases)}.")
    best_run = max(runs, key=_get_sort_reward)

    figures = [plot_learning_curves(runs), plot_history(best_run.config, best_run.histories), plot_spectra(best_run)]
    figures.append(plot_predictions(best_run))
    animation_uri = None
    plotter = FlowFieldPlotter(best_run) if best_run.has_recordings else None
    if plotter is not None and plotter.is_two_dimensional:
        figures.append(plotter.plot_mesh())
        if best_run.config.forces:
            figures.append(plotter.plot_mean_wake())
        figures.append(plotter.plot_scalar_field())
        figures.append(plotter.plot_vorticity())
        animation_path = figure_directory / "vorticity.gif"
        if plotter.save_vorticity_animation(animation_path):
            animation_uri = _encode_data_uri(animation_path, "image/gif")

    comparison_table = None
    if len(runs) > 1:
        comparison_table = build_comparison_table([(run.run_label, run.summary) for run in runs])

    html = render_template(
        "report.html",
        case_name=Path(best_run.record["case"]).name,
        best_run=best_run,
        results_table=build_results_table(best_run.summary),
        comparison_table=comparison_table,
        warnings=collect_warnings(best_run.summary) + _collect_comparison_warnings(runs),
        power_balance=_compute_power_balance(best_run),
        figures=[(figure, _export_figure(figure, figure_directory)) for figure in figures if figure is not None],
        animation_uri=animation_uri,
        settings=_list_settings(best_run, excluded_keys=_HIDDEN_RECORD_KEYS),
    )
    write_text(report_path, html)


def _get_sort_reward(run: ReportData) -> float:
    reward_mean = run.summary["reward_mean"]
    return -math.inf if reward_mean is None else reward_mean


def _collect_comparison_warnings(runs: list[ReportData]) -> list[str]:
    """Return a warning if the runs differ in a setting other than the seed."""
    settings_by_run = [dict(_list_settings(run, excluded_keys=("seed", "case", *_HIDDEN_RECORD_KEYS))) for run in runs]
    differing_keys = []
    for key in ChainMap(*settings_by_run):
        distinct_values = {settings.get(key) for settings in settings_by_run}
        if len(distinct_values) > 1:
            differing_keys.append(key)
    if not differing_keys:
        return []
    return [f"These runs differ in more than their seeds: {', '.join(differing_keys[:_MAX_LISTED_DIFFERENCES])}."]


def _export_figure(report_figure: ReportFigure, figure_directory: Path) -> str:
    """Write the CSV, SVG and PDF files of a figure, and return the data URI of the SVG file."""
    name = report_figure.name
    write_csv(figure_directory / f"{name}.csv", report_figure.csv_header, report_figure.csv_rows)
    for extension in ("svg", "pdf"):
        with atomic_path(figure_directory / f"{name}.{extension}") as temporary_path:
            report_figure.figure.savefig(temporary_path, dpi=_FIGURE_DPI)
        # The layout takes half of the time of saving, and needs to be computed only once.
        report_figure.figure.set_layout_engine("none")
    return _encode_data_uri(figure_directory / f"{name}.svg", "image/svg+xml")


def _encode_data_uri(path: Path, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(path.read_bytes()).decode()}"


def _compute_power_balance(run: ReportData) -> PowerBalance | None:
    """Return None unless the run has flow recordings and a drag reduction, and all its actuators are jets."""
    if not run.has_recordings or run.summary["drag_reduction"] is None or not has_jet_power(run.config):
        return None
    reference_power = run.config.flow.velocity**3 / 2 * run.record["area"]
    return PowerBalance(
        actuation_power=float(run.load_flow_summary("controlled")["power"]) / reference_power,
        drag_power_saving=run.summary["baseline"]["cd_mean"] - run.summary["cd_mean"],
    )


def _list_settings(run: ReportData, excluded_keys: tuple[str, ...]) -> list[tuple[str, str]]:
    """Return the dotted key and the formatted value of each item in the run record."""
    record = {key: value for key, value in run.record.items() if key not in excluded_keys}
    return list(_flatten_settings(record))


def _flatten_settings(value: Any, key_path: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(value, list) and value and isinstance(value[0], dict):
        value = dict(enumerate(value))
    displayed_key = key_path.removeprefix("settings.")
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _flatten_settings(item, f"{key_path}.{key}".lstrip("."))
    elif key_path.endswith(".points"):
        yield displayed_key, f"{len(value):,} points"
    elif isinstance(value, float):
        yield displayed_key, f"{value:.10g}"
    elif value is not None:
        yield displayed_key, str(value)
