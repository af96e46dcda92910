import shutil
from dataclasses import replace

import numpy as np
import pytest
from helpers import SHORT_MODEL_BASED_OVERRIDES
from playwright.sync_api import sync_playwright

from drlinfluids import evaluate, make_report, train
from drlinfluids.common.filesystem import write_json
from drlinfluids.openfoam.postprocessing import find_time_directories, read_internal_field
from drlinfluids.openfoam.process import run_program
from drlinfluids.reporting.field_plots import FlowFieldPlotter
from drlinfluids.reporting.report_data import ReportData

NAME_WITH_MARKUP = "<img src=x onerror=alert(1)> & $1$"
CYLINDER_CONVECTIVE_TIME = 0.1  # D/U


def test_report_renders_offline_with_escaped_case_name(cylinder_directory, tmp_path):
    case_directory = cylinder_directory.rename(tmp_path / NAME_WITH_MARKUP)
    run = train(case_directory, out=tmp_path / "run", overrides=SHORT_MODEL_BASED_OVERRIDES)
    browser_path = shutil.which("chromium") or shutil.which("google-chrome")
    if not browser_path:
        pytest.skip("Chromium is not on the PATH")

    browser_errors = []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=browser_path).new_context(offline=True).new_page()
        for event_name in ("console", "pageerror", "dialog", "requestfailed"):
            page.on(event_name, lambda event: browser_errors.append(event))
        page.goto((run.path / "report.html").as_uri())
        heading = page.inner_text("h1")
        image_widths = page.eval_on_selector_all("img", "images => images.map(image => image.naturalWidth)")
        results_table = page.inner_text("table")

    assert heading == NAME_WITH_MARKUP
    assert len(image_widths) == 8
    assert all(image_widths)
    assert f"{run.evaluation['cd_mean']:.4f}" in results_table
    assert browser_errors == []


def test_report_writes_each_figure_as_pdf_svg_and_csv(trained_run):
    figure_names = ("learning", "history", "spectra", "mesh", "vorticity", "mean_wake")
    expected_files = {f"{name}.{extension}" for name in figure_names for extension in ("pdf", "svg", "csv")}
    actual_files = {path.name for path in (trained_run.path / "figures").iterdir()}
    assert expected_files < actual_files


def test_vorticity_matches_openfoam_postprocessing_of_recording(trained_run, tmp_path):
    case_directory = shutil.copytree(trained_run.path / "flow/controlled", tmp_path / "case")
    schemes_path = case_directory / "system/fvSchemes"
    schemes_path.write_text(schemes_path.read_text() + "gradSchemes { default Gauss linear; }")
    run_program(case_directory, "postProcess", "-func", "vorticity", "-latestTime")
    _, time_directory = max(find_time_directories(case_directory).items())
    openfoam_vorticity = read_internal_field(time_directory / "vorticity")[:, 2]

    plotter = FlowFieldPlotter(ReportData.load(trained_run.path))
    expected = plotter.interpolate_to_image(openfoam_vorticity * CYLINDER_CONVECTIVE_TIME)
    actual = plotter.compute_vorticity_image(time_directory)
    assert np.nanmedian(np.abs(actual - expected)) < 0.05 * np.nanstd(expected)


def test_report_of_several_runs_lists_each_run_and_the_mean(trained_run, tmp_path):
    run_copy = shutil.copytree(trained_run.path, tmp_path / "copy", ignore=shutil.ignore_patterns("flow"))
    make_report([run_copy, trained_run], out=tmp_path / "comparison")
    html = (tmp_path / "comparison/report.html").read_text()
    assert "copy (seed 3)" in html
    assert "short (seed 3)" in html
    assert "<td>Mean</td>" in html


def test_evaluate_writes_report_of_new_episode(trained_run, tmp_path):
    evaluation = evaluate(trained_run, out=tmp_path, overrides={"evaluation.wait": 3})
    assert evaluation["cd_mean"] != trained_run.evaluation["cd_mean"]
    assert "Jet actuation power" in (tmp_path / "report.html").read_text()


def test_mean_wake_shows_velocity_along_drag_direction(trained_run):
    report_data = ReportData.load(trained_run.path)

    def plot_mean_wake(drag_direction):
        forces = report_data.config.forces.model_copy(update={"drag_direction": drag_direction})
        config = report_data.config.model_copy(update={"forces": forces})
        return np.array(FlowFieldPlotter(replace(report_data, config=config)).plot_mean_wake().csv_rows)

    # The channel has a mean velocity of U along x.
    assert plot_mean_wake([-2, 0])[:, 2].mean() == pytest.approx(-1, abs=0.1)
    assert plot_mean_wake([0, 1])[:, 2].mean() == pytest.approx(0, abs=0.1)


def test_run_name_is_text_in_csv(trained_run, tmp_path):
    run_copy = shutil.copytree(trained_run.path, tmp_path / "=1+1", ignore=shutil.ignore_patterns("flow"))
    make_report(run_copy)
    assert (run_copy / "figures/learning.csv").read_text().splitlines()[1].startswith("'=1+1 (seed 3),")


def test_report_compares_evaluations_without_reward(trained_run, tmp_path):
    run_copy = shutil.copytree(trained_run.path, tmp_path / "copy", ignore=shutil.ignore_patterns("flow", "learning*"))
    baseline = trained_run.evaluation["baseline"] | {"reward_mean": None}
    write_json(run_copy / "evaluation.json", trained_run.evaluation | {"reward_mean": None, "baseline": baseline})
    make_report([run_copy, run_copy], out=tmp_path / "comparison")
    assert "show the first run" in (tmp_path / "comparison/report.html").read_text()
