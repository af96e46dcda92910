"""The manual builds, and its examples run with shortened training."""

import re
import shlex
import subprocess
import sys
import tomllib

import nbformat
import pytest
from helpers import (
    REPOSITORY_ROOT,
    SHORT_CASE_OVERRIDES,
    SHORT_MODEL_BASED_OVERRIDES,
    SMALL_MODEL_BASED_OVERRIDES,
    format_set_options,
)
from nbclient import NotebookClient

import drlinfluids
from drlinfluids import RLOpenFOAM
from drlinfluids.algorithms.presets import load_agent_config, read_preset_case_overrides
from drlinfluids.cli import main
from drlinfluids.cli.parser import build_parser
from drlinfluids.cluster.config import parse_cluster_option

DOCS_DIRECTORY = REPOSITORY_ROOT / "docs"
PAGES = [REPOSITORY_ROOT / "README.md", *sorted(DOCS_DIRECTORY.glob("**/*.md"))]


def extract_code_blocks(page, language):
    blocks = re.findall(r"(?ms)^```(\S*)[^\n]*\n(.*?)^```", page.read_text())
    return [code for block_language, code in blocks if block_language == language]


def extract_commands(page):
    """Return the arguments of each ``drlinfluids`` command line in the blocks that name no language."""
    lines = "".join(extract_code_blocks(page, "")).splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("drlinfluids ")]


def shorten_training(code):
    code = code.replace('QuietLift("cylinder")', f'QuietLift("cylinder", overrides={SHORT_CASE_OVERRIDES})')
    return code.replace('out="runs/quiet"', f'out="runs/quiet", overrides={SMALL_MODEL_BASED_OVERRIDES}')


def test_site_builds_without_warnings_and_lists_public_names(tmp_path):
    result = subprocess.run([sys.executable, "-m", "sphinx", "-qW", DOCS_DIRECTORY, tmp_path], capture_output=True)
    assert (result.returncode, result.stderr.decode()) == (0, "")
    api_page = (tmp_path / "api.html").read_text()
    assert [name for name in drlinfluids.__all__ if f'id="drlinfluids.{name}"' not in api_page] == []


@pytest.mark.parametrize(
    "code", [pytest.param(code, id=page.stem) for page in PAGES for code in extract_code_blocks(page, "python")]
)
def test_python_example_runs(code, tmp_path):
    command = [sys.executable, "-c", shorten_training(code)]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_documented_commands_are_parsed():
    commands = [arguments for page in PAGES for arguments in extract_commands(page)]
    assert len(commands) > 20
    for arguments in commands:
        assert build_parser().parse_args(arguments).command == arguments[0]


def test_first_run_commands_succeed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    short_episodes = {"flow.warm_up": 0.05, "evaluation.actions": 4}
    overrides_by_command = {"train": SHORT_MODEL_BASED_OVERRIDES | short_episodes, "simulate": short_episodes}
    for arguments in extract_commands(DOCS_DIRECTORY / "first-run.md"):
        assert main([*arguments, *format_set_options(overrides_by_command.get(arguments[0], {}))]) == 0
    assert (tmp_path / "runs/cylinder/policy.onnx").exists()


def test_control_toml_example_steps(cylinder_directory):
    main_example, reward_example = extract_code_blocks(DOCS_DIRECTORY / "control-toml.md", "toml")
    original = (cylinder_directory / "control.toml").read_text()
    mesh_tables = original[original.index("[mesh.") : original.index("[control]")]
    (cylinder_directory / "control.toml").write_text(mesh_tables + main_example + reward_example)
    with RLOpenFOAM(cylinder_directory, overrides=SHORT_CASE_OVERRIDES) as env:
        env.reset()
        reward = env.step([0.1])[1]
        assert reward < 0 < env.output("upstream")["areaAverage(p)"].mean()


def test_preset_example_loads(tmp_path):
    path = tmp_path / "example.toml"
    path.write_text(*extract_code_blocks(DOCS_DIRECTORY / "agents.md", "toml"))
    assert load_agent_config(path, {}, {}).hidden == [256, 256]
    assert read_preset_case_overrides(path) == {"control.episode": 200}


def test_slurm_example_loads(tmp_path):
    path = tmp_path / "example.toml"
    path.write_text(*extract_code_blocks(DOCS_DIRECTORY / "clusters.md", "toml"))
    assert parse_cluster_option(path).ranks == tomllib.loads(path.read_text())["ranks"]


def test_notebook_runs_in_kernel(tmp_path):
    notebook = nbformat.read(REPOSITORY_ROOT / "examples/first_run.ipynb", 4)
    for cell in notebook.cells:
        cell.source = shorten_training(cell.source)
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    assert "image/png" in notebook.cells[-1].outputs[-1].data
