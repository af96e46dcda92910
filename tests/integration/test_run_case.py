"""Loading the case of a stored run, as `evaluate` and `train --resume` do."""

import re
import shutil

import pytest
from helpers import SMALL_AGENT_OVERRIDES, replace_in_file
from tutorials import CAVITY_CONTROL_TOML, copy_tutorial

from drlinfluids import InputError, Run, evaluate, train
from drlinfluids.commands import env_factory
from drlinfluids.common.filesystem import write_json


@pytest.fixture(scope="module")
def cavity_run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("cavity-run")
    case_directory = copy_tutorial("cavity", directory, CAVITY_CONTROL_TOML)
    overrides = SMALL_AGENT_OVERRIDES | {"agent.actions": 18, "control.episode": 3, "evaluation.actions": 3}
    return train(case_directory, agent="sac", out=directory / "run", overrides=overrides)


@pytest.fixture
def run(cavity_run, cavity_directory, tmp_path):
    """A copy of the run, whose case is `cavity_directory`."""
    directory = shutil.copytree(cavity_run.path, tmp_path / "run")
    write_json(directory / "run.json", cavity_run.record | {"case": str(cavity_directory)})
    return Run(directory)


def test_evaluate_names_changed_input_and_requires_case(run, cavity_directory):
    replace_in_file(cavity_directory / "constant/transportProperties", "0.01", "0.02")
    expected = f"changed: constant/transportProperties\\. .*--case '{re.escape(str(cavity_directory))}'"
    with pytest.raises(InputError, match=expected):
        evaluate(run)
    result = evaluate(run, case=cavity_directory, overrides={"evaluation.actions": 3})
    assert result["baseline"]["reward_mean"] != pytest.approx(run.evaluation["baseline"]["reward_mean"])


@pytest.mark.usefixtures("disable_report")
def test_unread_files_affect_neither_evaluate_nor_resume(run, cavity_directory):
    shutil.copy(cavity_directory / "0/U", cavity_directory / "0/U (copy)")
    (cavity_directory / "system/decomposeParDict").unlink()
    assert evaluate(run)["reward_mean"] == run.evaluation["reward_mean"]
    assert train(cavity_directory, out=run.path, resume=True, actions=20).evaluation["actions"] == 20


def test_evaluate_finds_mesh_that_was_added_after_training(run, cavity_directory):
    fine_path = shutil.copy(cavity_directory / "system/blockMeshDict", cavity_directory / "system/blockMeshDict.fine")
    replace_in_file(fine_path, "(20 20 1)", "(22 22 1)")
    with (cavity_directory / "control.toml").open("a") as file:
        file.write('[mesh.fine]\nblock_mesh = "system/blockMeshDict.fine"\n')
    assert evaluate(run, mesh="fine")["cells"] == 22 * 22


@pytest.mark.parametrize("mesh_name", ["default", "other"])
@pytest.mark.usefixtures("disable_report")
def test_script_that_only_run_names_is_not_executed(run, cavity_directory, tmp_path, mesh_name):
    (cavity_directory / "Allrun.pre").write_text(f"#!/bin/sh\ntouch {tmp_path}/executed\nblockMesh\n")
    settings = run.record["settings"] | {"mesh": {"default": {"script": "Allrun.pre"}, "other": {}}}
    write_json(run.path / "run.json", run.record | {"settings": settings})
    expected = r"--set mesh\.\w+\.script=Allrun\.pre"
    with pytest.raises(InputError, match=expected):
        evaluate(run, mesh=mesh_name)
    with pytest.raises(InputError, match=expected):
        train(cavity_directory, out=run.path, resume=True)
    assert not (tmp_path / "executed").exists()


@pytest.mark.parametrize(("key", "value"), [("format", "x"), ("case", None), ("settings", []), ("inputs", 1)])
def test_invalid_run_record_is_refused_with_its_key(run, key, value):
    write_json(run.path / "run.json", run.record | {key: value})
    with pytest.raises(InputError, match=rf"run\.json: {key}: Input should be"):
        evaluate(run.path)


def test_resume_warns_of_keys_that_differ_in_control_file(run, cavity_directory, monkeypatch, caplog):
    caplog.set_level("WARNING", "drlinfluids")
    monkeypatch.setattr(env_factory.logger, "handlers", [caplog.handler])
    replace_in_file(cavity_directory / "control.toml", "weight = -1", "weight = -2")
    overrides = {"control.episode": 3, "evaluation.actions": 3}
    with env_factory.make_env_from_run(run, cavity_directory, None, overrides, None, keep_stored_config=True) as env:
        assert env.settings.reward.terms[0].weight == -1
    assert "has other values for reward.terms.0.weight." in caplog.text
