"""Formatting of each command's result as text."""

import shlex
from pathlib import Path
from typing import Any

_SECONDS_PER_HOUR = 3600
_ESTIMATE_ACTION_COUNT = 10_000
_MAX_SCORE_PER_LAYER = 10


def get_summary(result: Any) -> dict[str, Any]:
    """Return the object that ``--json`` prints.

    Args:
        result: The return value of an API function: a dictionary, or an object with a ``summary`` method.
    """
    if isinstance(result, dict):
        return result
    return dict(result.summary())


def format_summary(command: str, summary: dict[str, Any]) -> str:
    """Return the text that a command prints without ``--json``.

    Args:
        command: The name of the command.
        summary: The result of `get_summary`.
    """
    match command:
        case "doctor":
            lines = _format_doctor(summary)
        case "init":
            lines = _format_init(summary)
        case "check":
            lines = _format_check(summary)
        case "cache":
            lines = _format_cache(summary)
        case "install":
            lines = [f"Installed {summary['installed']}."]
        case "report" | "export":
            lines = [f"Wrote {summary['path']}"]
        case "mesh":
            lines = _format_mesh(summary)
        case "mesh-train":
            lines = _format_mesh_train(summary)
        case "train":
            lines = _format_train(summary)
        case _:
            lines = _format_evaluation(summary)
    return "\n".join(lines)


def _format_doctor(summary: dict[str, Any]) -> list[str]:
    lines = []
    installation = summary["openfoam"]
    if installation:
        lines.append(f"OpenFOAM {installation['version']} in {installation['root']}")
    lines.append(f"Cache in {summary['cache']}")
    lines.extend(summary["problems"] or ["No problems found."])
    return lines


def _format_init(summary: dict[str, Any]) -> list[str]:
    case_argument = shlex.quote(str(Path(summary["path"]).parent))
    return [*summary["notes"], f"Wrote {summary['path']}", f"Edit it, and then run: drlinfluids check {case_argument}"]


def _format_check(summary: dict[str, Any]) -> list[str]:
    courant_text = "not in the solver's log" if summary["courant"] is None else f"{summary['courant']:.3g}"
    solver_hours = summary["seconds_per_action"] * _ESTIMATE_ACTION_COUNT / _SECONDS_PER_HOUR
    values_by_label = {
        "Cells": f"{summary['cells']:,}",
        "Action size": f"{summary['actions']:,}",
        "Observation size": f"{summary['observations']:,}",
        "Coupling": summary["coupling"],
        "Courant number at full actuation": courant_text,
        "Seconds per action": f"{summary['seconds_per_action']:.3g}",
        f"Solver-hours for {_ESTIMATE_ACTION_COUNT:,} actions": f"{solver_hours:.2g}",
        "Plot of probes and actuators": summary["picture"],
    }
    return [
        *summary["notes"],
        "Every actuator changes the flow, and every sensor returns readings.",
        *(f"{label:<35}{value}" for label, value in values_by_label.items()),
    ]


def _format_cache(summary: dict[str, Any]) -> list[str]:
    rows = [[name, f"{byte_count / 1e6:,.1f} MB"] for name, byte_count in summary["entries"].items()]
    total_text = f"{summary['bytes'] / 1e6:,.1f} MB in {len(rows)} entries, in {summary['path']}"
    if summary["cleared"]:
        return [f"Cleared {total_text}"]
    return [*_align_columns(rows), total_text]


def _format_mesh(summary: dict[str, Any]) -> list[str]:
    max_score = _MAX_SCORE_PER_LAYER * summary["layers"]
    lines = [
        f"{summary['layers']} layers on {summary['nodes']:,} nodes in {summary['seconds']:.2f} s. "
        f"Score {summary['score']:.1f} of {max_score}; {summary['repaired_nodes']:,} nodes repaired."
    ]
    if "cells" in summary:
        lines.append(
            f"{summary['cells']:,} cells. "
            f"checkMesh: OK, with non-orthogonality up to {summary['max_non_orthogonality']:.0f} degrees, "
            f"skewness {summary['max_skewness']:.2f} and aspect ratio {summary['max_aspect_ratio']:.0f}."
        )
    lines.append(f"See {summary['path']}")
    return lines


def _format_mesh_train(summary: dict[str, Any]) -> list[str]:
    return [
        f"Best agent: score {summary['score']:.1f} with {summary['layers']:g} layers. "
        f"{summary['episodes']:,} episodes in {summary['seconds']:.0f} s. See {summary['path']}"
    ]


def _format_train(summary: dict[str, Any]) -> list[str]:
    effort_text = f"{summary['actions']:,} actions in {summary['seconds']:.0f} s. See {summary['path']}/report.html"
    return [*_format_evaluation(summary), "", effort_text]


def _format_evaluation(summary: dict[str, Any]) -> list[str]:
    from drlinfluids.reporting.tables import build_results_table, build_sweep_table, collect_warnings

    lines = []
    if "sweep" in summary:
        lines.extend(_align_columns(build_sweep_table(summary["sweep"])))
        lines.extend(["", "The forcing with the highest reward:"])
    lines.extend(_align_columns(build_results_table(summary)))
    lines.extend(collect_warnings(summary))
    return lines


def _align_columns(rows: list[list[str]]) -> list[str]:
    """Return one line for each non-empty row, with the first column left-aligned and the others right-aligned."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = []
    for row in rows:
        if any(row):
            value_cells = [cell.rjust(width) for cell, width in zip(row[1:], widths[1:], strict=True)]
            lines.append("   ".join([row[0].ljust(widths[0]), *value_cells]).rstrip())
    return lines
