"""Render figures of a run into docs/images.

python benchmarks/figures.py RUN NAME mesh|vorticity|field|history|predictions...
"""

import sys
from pathlib import Path

from PIL import Image

from drlinfluids.reporting.field_plots import FlowFieldPlotter
from drlinfluids.reporting.prediction_plot import plot_predictions
from drlinfluids.reporting.report_data import ReportData
from drlinfluids.reporting.time_series_plots import plot_history

IMAGE_DIRECTORY = Path(__file__).parent.parent / "docs/images"


def main():
    run_directory, file_prefix, *figure_names = sys.argv[1:]
    report_data = ReportData.load(Path(run_directory))
    plotter = FlowFieldPlotter(report_data)
    plot_functions = {
        "mesh": plotter.plot_mesh,
        "vorticity": plotter.plot_vorticity,
        "field": plotter.plot_scalar_field,
        "history": lambda: plot_history(report_data.config, report_data.histories),
        "predictions": lambda: plot_predictions(report_data),
    }
    for figure_name in figure_names:
        image_path = IMAGE_DIRECTORY / f"{file_prefix}-{figure_name}.png"
        plot_functions[figure_name]().figure.savefig(image_path, dpi=110)
        palette_image = Image.open(image_path).convert("RGB").quantize(255, dither=Image.Dither.NONE)
        palette_image.save(image_path, optimize=True)


if __name__ == "__main__":
    main()
