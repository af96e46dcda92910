"""The names that release 0.3.0 documents still exist. They are listed in public_names.toml and all_keys/."""

import contextlib
import functools
import inspect
import io
import json
import os
import pkgutil
import re
import runpy
import shutil
import subprocess
import sys
import tomllib
from importlib.util import find_spec
from pathlib import Path
from unittest import mock

import gymnasium
import pytest
from helpers import REPOSITORY_ROOT, SHORT_ROUND_OVERRIDES, format_set_options
from tutorials import CAVITY_CONTROL_TOML, copy_tutorial

import drlinfluids
from drlinfluids import InputError, ParallelOpenFOAM, Policy, RLOpenFOAM, Run, mesh_train, train
from drlinfluids.mesher import Layers, grow_layers, load_outline

ALL_KEYS_DIRECTORY = Path(__file__).parent / "all_keys"
NAMES = tomllib.loads((Path(__file__).parent / "public_names.toml").read_text())
FLAG_PATTERN = r"(?<![\w-])--[a-z][\w-]*"
# The docs quote these flags of Docker and of a benchmark script without the program's name.
OTHER_PROGRAM_FLAGS = {"--user", "--build-arg", "--slurm"}


def run_command(*arguments):
    """Run ``python -m drlinfluids`` in this process, assert that it succeeds, and return its stdout."""
    stdout = io.StringIO()
    with (
        mock.patch.object(sys, "argv", ["drlinfluids", *map(str, arguments)]),
        contextlib.redirect_stdout(stdout),
        pytest.raises(SystemExit) as exit_info,
    ):
        runpy.run_module("drlinfluids", run_name="__main__")
    assert exit_info.value.code == 0
    return stdout.getvalue()


def run_json_command(*arguments):
    return json.loads(run_command(*arguments, "--json"))


def run_subprocess(arguments, variables):
    command = [sys.executable, "-m", "drlinfluids", *map(str, arguments)]
    environment = {name: value for name, value in os.environ.items() if name != "DRLINFLUIDS_QUIET"}
    return subprocess.run(command, env=environment | variables, capture_output=True, text=True)


@functools.cache
def get_usage_words(*command):
    """Return the flags, choices and subcommands in the usage paragraph of ``--help``."""
    help_text = re.sub(r"\x1b\[[\d;]*m", "", run_command(*command, "--help"))
    return set(re.findall(r"[\w-]+", help_text.split("\n\n")[0]))


def find_missing(expected_names, actual_names):
    return [name for name in expected_names if name not in actual_names]


@pytest.fixture(scope="module")
def cavity_directory(tmp_path_factory):
    return copy_tutorial("cavity", tmp_path_factory.mktemp("case"), CAVITY_CONTROL_TOML)


@pytest.fixture(scope="module")
def train_result(cavity_directory, tmp_path_factory):
    options = ["--actions", 18, "--set", "agent.random_actions=12", "--set", "agent.hidden=[8]"]
    options += format_set_options(SHORT_ROUND_OVERRIDES)
    return run_json_command("train", cavity_directory, "--out", tmp_path_factory.mktemp("run"), *options)


# Commands and their output


@pytest.mark.parametrize("command", NAMES["commands"])
def test_command_has_released_flags(command):
    assert find_missing(NAMES["commands"][command], get_usage_words(command)) == []


def test_init_json_has_released_keys(tmp_path):
    result = run_json_command("init", copy_tutorial("cavity", tmp_path))
    assert find_missing(NAMES["json_keys"]["init"], result) == []


def test_check_json_has_released_keys(cavity_directory):
    assert find_missing(NAMES["json_keys"]["check"], run_json_command("check", cavity_directory)) == []


def test_train_json_has_released_keys(train_result):
    assert find_missing(NAMES["json_keys"]["train"] + NAMES["flow_keys"], train_result) == []


def test_train_writes_released_files(train_result):
    assert [name for name in NAMES["run_files"] if not Path(train_result["path"], name).exists()] == []


def test_evaluate_json_has_released_keys(train_result):
    result = run_json_command("evaluate", train_result["path"])
    assert find_missing(NAMES["json_keys"]["evaluate"] + NAMES["flow_keys"], result) == []
    assert find_missing(NAMES["flow_keys"], result["baseline"]) == []


@pytest.mark.parametrize("command", ["report", "export"])
def test_run_command_json_has_released_keys(command, train_result):
    assert find_missing(NAMES["json_keys"][command], run_json_command(command, train_result["path"])) == []


@pytest.mark.parametrize(
    ("options", "extra_keys"),
    [
        ([], []),
        (["--forcing", "0.2"], NAMES["json_keys"]["forced_simulate"]),
        (["--forcing", "sine:amplitude=0.3:frequency=5:phase=90"], NAMES["json_keys"]["forced_simulate"]),
        (["--forcing", "sine:amplitude=0.1,0.3:strouhal=0.2"], ["sweep"]),
    ],
)
def test_simulate_json_has_released_keys(options, extra_keys, cavity_directory):
    result = run_json_command("simulate", cavity_directory, *options)
    assert find_missing(NAMES["flow_keys"] + extra_keys, result) == []


def test_mesh_has_released_json_keys_and_files(tmp_path):
    options = ["--mesh-only", "--nodes", 48, "--jet", "angle=90,width=0.08", "--jet", "position=0.75"]
    result = run_json_command("mesh", "circle", "--out", tmp_path, *options)
    assert find_missing(NAMES["json_keys"]["mesh"] + NAMES["json_keys"]["domain_mesh"], result) == []
    assert find_missing(NAMES["mesh_files"], [path.name for path in tmp_path.iterdir()]) == []


def test_mesh_train_json_has_released_keys(tmp_path):
    result = run_json_command("mesh-train", "heart", "--out", tmp_path, "--episodes", 1, "--set", "hidden=[8]")
    assert find_missing(NAMES["json_keys"]["mesh-train"], result) == []


def test_doctor_json_has_released_keys():
    result = run_json_command("doctor")
    assert find_missing(NAMES["json_keys"]["doctor"], result) == []
    assert find_missing(NAMES["json_keys"]["doctor_openfoam"], result["openfoam"]) == []


def test_cache_json_has_released_keys(tmp_path, monkeypatch):
    monkeypatch.setenv("DRLINFLUIDS_CACHE", str(tmp_path))
    assert find_missing(NAMES["json_keys"]["cache"], run_json_command("cache")) == []


# Python names


@pytest.mark.parametrize("name", NAMES["signatures"])
def test_signature_accepts_released_parameters(name):
    positional_text, _, keyword_text = NAMES["signatures"][name].partition("*")
    positional_names = positional_text.split()
    function = pkgutil.resolve_name(f"drlinfluids.{name}")
    signature = inspect.signature(function)
    # Each argument's value is its name, so a parameter that moved is bound to another name.
    bound = signature.bind(*positional_names, **{keyword: keyword for keyword in keyword_text.split()})
    assert bound.arguments == {parameter: parameter for parameter in positional_names + keyword_text.split()}


@pytest.mark.parametrize("name", NAMES["exceptions"])
def test_exception_is_exported(name):
    assert issubclass(getattr(drlinfluids, name), Exception)


def test_environment_has_released_attributes(cavity_directory):
    with RLOpenFOAM(cavity_directory) as env:
        env.reset()
        assert [name for name in NAMES["attributes"]["RLOpenFOAM"] if not hasattr(env, name)] == []
        assert [name for name in NAMES["flow_keys"] if not hasattr(env.baseline, name)] == []
        assert env.settings.control.period == 0.01


def test_reset_accepts_released_options(cavity_directory, tmp_path):
    with RLOpenFOAM(cavity_directory) as env:
        _, default_info = env.reset()
        _, info = env.reset(options={"actions": 1, "wait": 2, "record": tmp_path / "flow"})
        _, _, terminated, truncated, _ = env.step(None)
    assert info["time"] == pytest.approx(default_info["time"] + 2 * 0.01)
    assert (terminated, truncated) == (False, True)
    assert (tmp_path / "flow/recording.foam").exists()


def test_step_info_has_released_keys():
    with RLOpenFOAM("cylinder", overrides={"flow.warm_up": 0.25, "evaluation.actions": 8}) as env:
        env.reset()
        info = env.step(None)[-1]
    assert find_missing(["time", "cd", "cl"], info) == []


def test_parallel_environment_has_released_agent_names():
    assert ParallelOpenFOAM("convection").possible_agents == [f"agent_{index}" for index in range(12)]


def test_run_has_released_attributes(train_result):
    run = Run(train_result["path"])
    assert [name for name in NAMES["attributes"]["Run"] if not hasattr(run, name)] == []


def test_layers_have_released_attributes():
    layers = grow_layers("circle", layers=2)
    assert isinstance(layers, Layers)
    assert [name for name in NAMES["attributes"]["Layers"] if not hasattr(layers, name)] == []


@pytest.mark.parametrize("shape", NAMES["shapes"])
def test_load_outline_accepts_released_shape(shape):
    assert load_outline(shape).shape[1] == 2


@pytest.mark.parametrize("case", NAMES["gymnasium_ids"])
def test_built_in_case_has_gymnasium_id_fine_mesh_and_controller(case):
    with gymnasium.make(f"drlinfluids.envs:{NAMES['gymnasium_ids'][case]}") as env:
        assert env.unwrapped.settings == RLOpenFOAM(case).settings
        assert "fine" in env.unwrapped.settings.mesh
        assert Policy.load(case)(env.observation_space.low * 0).shape == env.action_space.shape


# Configuration files. Each loader passes one invalid argument that is checked after the file, so nothing is solved or
# trained, and an error about that argument shows that the file was accepted.


def load_control_toml(path):
    (path.parent / "probes.csv").write_text("0.1,0.05\n")
    RLOpenFOAM(path.parent, mesh="invalid_argument")


def load_control_preset(preset, case="cylinder"):
    train(case, agent=preset, start_from="invalid_argument")


def load_mesher_preset(preset):
    mesh_train("heart", preset=preset, seed=-12345)


def load_cluster_file(path):
    train("invalid_argument", cluster=path)


INVALID_ARGUMENT_PATTERN = "invalid_argument|-12345"
LOADERS = {
    "control.toml": load_control_toml,
    "sac.toml": load_control_preset,
    "ppo.toml": load_control_preset,
    "tensorforce-ppo.toml": load_control_preset,
    "mesher-paper.toml": load_mesher_preset,
    "mesher-general.toml": load_mesher_preset,
    "slurm.toml": load_cluster_file,
}
REQUIRED_MODULES = {
    "tensorforce-ppo": "tensorflow",
    "paper-cylinder": "tensorflow",
    "slurm": "distributed",
}


def skip_without_optional_library(name):
    if name in REQUIRED_MODULES and not find_spec(REQUIRED_MODULES[name]):
        pytest.skip(f"{name} needs {REQUIRED_MODULES[name]}, which is not installed.")


@pytest.mark.parametrize("file_name", LOADERS)
def test_configuration_accepts_released_keys(file_name, tmp_path):
    path = Path(shutil.copy(ALL_KEYS_DIRECTORY / file_name, tmp_path))
    skip_without_optional_library(path.stem)
    with pytest.raises(InputError, match=INVALID_ARGUMENT_PATTERN):
        LOADERS[file_name](path)


@pytest.mark.parametrize("file_name", LOADERS)
def test_configuration_is_validated_before_invalid_argument(file_name, tmp_path):
    """Without this order, the tests that expect INVALID_ARGUMENT_PATTERN would pass for any file."""
    path = tmp_path / file_name
    path.write_text("misspelled_key = 1\n" + (ALL_KEYS_DIRECTORY / file_name).read_text())
    with pytest.raises(InputError, match="misspelled_key"):
        LOADERS[file_name](path)


@pytest.mark.parametrize("preset", NAMES["control_presets"])
def test_train_accepts_released_preset(preset):
    skip_without_optional_library(preset)
    with pytest.raises(InputError, match=INVALID_ARGUMENT_PATTERN):
        load_control_preset(preset, "square" if preset == "paper-square" else "cylinder")


@pytest.mark.parametrize("preset", NAMES["mesher_presets"])
def test_mesh_train_accepts_released_preset(preset):
    with pytest.raises(InputError, match=INVALID_ARGUMENT_PATTERN):
        load_mesher_preset(preset)


# Environment variables


def test_cache_variable_sets_cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("DRLINFLUIDS_CACHE", str(tmp_path))
    assert drlinfluids.cache()["path"] == str(tmp_path)


def test_quiet_variable_suppresses_notices(tmp_path):
    # Resuming into an empty directory prints a notice that names it, and the unknown case then ends the command.
    arguments = ["train", "no-such-case", "--resume", "--out", tmp_path]
    assert str(tmp_path) in run_subprocess(arguments, {}).stderr
    assert str(tmp_path) not in run_subprocess(arguments, {"DRLINFLUIDS_QUIET": "1"}).stderr


def test_launcher_variable_starts_solver_in_tmpdir(cavity_directory, tmp_path):
    scratch_directory = tmp_path / "scratch"
    scratch_directory.mkdir()
    log_path = tmp_path / "launcher.log"
    script_path = tmp_path / "launcher.sh"
    script_path.write_text(f'echo "$1 $PWD" > {log_path}\nexit 1\n')
    variables = {"DRLINFLUIDS_LAUNCHER": f"sh {script_path} {{ranks}}", "TMPDIR": str(scratch_directory)}
    run_subprocess(["check", cavity_directory, "--set", "control.ranks=2"], variables)
    assert log_path.read_text().startswith(f"2 {scratch_directory}")


# The current docs


def extract_code_snippets(markdown):
    """Return each line of the fenced blocks, and each inline code span."""
    fence_pattern = r"(?ms)^```[^\n]*\n(.*?)^```"
    snippets = [line for block in re.findall(fence_pattern, markdown) for line in block.splitlines()]
    return snippets + re.findall(r"`([^`]+)`", re.sub(fence_pattern, "", markdown))


def find_unknown_names(snippet, commands):
    """Return the commands and flags in a snippet that do not exist. Other programs' command lines are ignored."""
    words = snippet.split()
    if words[:1] == ["drlinfluids"]:
        words = words[1:]
        if words and re.fullmatch(r"[a-z][\w-]*", words[0]) and words[0] not in commands:
            return [words[0]]
    if words and words[0] in commands:
        known_flags = get_usage_words(words[0])
    elif words and (words[0].startswith("--") or words[0] == "COMMAND"):
        known_flags = OTHER_PROGRAM_FLAGS.union(get_usage_words(), *map(get_usage_words, commands))
    else:
        return []
    return find_missing(re.findall(FLAG_PATTERN, snippet), known_flags | {"--help"})


def test_current_docs_name_only_existing_commands_and_flags():
    help_text = re.sub(r"\x1b\[[\d;]*m", "", run_command("--help"))
    commands = re.findall(r"(?m)^    ([a-z][\w-]*)", help_text)
    assert find_unknown_names("drlinfluids train --typo", commands) == ["--typo"]

    unknown_names = []
    for page in [REPOSITORY_ROOT / "README.md", *REPOSITORY_ROOT.glob("docs/**/*.md")]:
        for snippet in extract_code_snippets(page.read_text()):
            unknown_names += [f"{page.name}: {name}" for name in find_unknown_names(snippet, commands)]
    assert unknown_names == []
