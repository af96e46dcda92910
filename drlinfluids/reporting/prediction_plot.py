"""The plot of a learned model's predictions against the solver."""

import numpy as np

from drlinfluids.reporting.figures import BLUE, FIGURE_WIDTH_INCHES, GRAY, TOP_LEGEND_STYLE, ReportFigure, create_figure
from drlinfluids.reporting.report_data import ReportData

_LABELS_BY_COLUMN = {"cd": "$C_D$", "cl": "$C_L$", "reward": "reward"}
_NAMES_BY_COLUMN = {"cd": "Cd", "cl": "Cl", "reward": "the reward"}


def plot_predictions(report_data: ReportData) -> ReportFigure | None:
    """Plot the forces and the reward that the model predicted for steps on which it had not been trained.

    Args:
        report_data: The results of one run.

    Returns:
        The figure, or None if the run has no predictions.
    """
    table = report_data.predictions
    if not table:
        return None
    config = report_data.config
    times = table["step"] * config.control.period * config.flow.velocity / config.flow.length
    restart_indices = np.flatnonzero(table["lead"] == 1)[1:]
    columns = [column for column in _LABELS_BY_COLUMN if column in table]
    figure = create_figure(FIGURE_WIDTH_INCHES, 1.6 + 1.4 * len(columns))
    panels = figure.subplots(len(columns), sharex=True, squeeze=False)[:, 0]
    error_texts = []
    for panel, column in zip(panels, columns, strict=True):
        predicted = table[f"{column}_model"]
        panel.plot(times, table[column], color=GRAY, linewidth=2.5, label="solver")
        # NaN separates the lines of consecutive predictions.
        line_values = [np.insert(values, restart_indices, np.nan) for values in (times, predicted)]
        panel.plot(*line_values, color=BLUE, linewidth=1, label="model")
        panel.set_ylabel(_LABELS_BY_COLUMN[column])
        error = np.sqrt(np.mean((predicted - table[column]) ** 2))
        error_texts.append(f"{error:.2g} for {_NAMES_BY_COLUMN[column]}")
    panels[-1].set_xlabel("$tU/D$")
    figure.legend(handles=panels[0].get_lines(), **TOP_LEGEND_STYLE)
    return ReportFigure(
        name="predictions",
        title="Model predictions",
        caption=(
            "The learned model predicts steps on which it had not yet been trained. Each line starts from the solver's "
            f"state and receives only the actions for up to {table['lead'].max():.0f} control periods. "
            f"The root mean square error is {', '.join(error_texts)}. No result in this report comes from the model."
        ),
        figure=figure,
        csv_header=("tU/D", *table),
        csv_rows=np.column_stack([times, *table.values()]).tolist(),
    )
