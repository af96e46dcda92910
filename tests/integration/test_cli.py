import json

import pytest

from drlinfluids.cli import main


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["train", "cylindre"], "Did you mean 'cylinder'"),
        (["train", "cylinder", "--agent", "sacc"], "Did you mean 'sac'"),
        (["train", "cylinder", "--set", "agent.gama=0.9"], "Did you mean 'gamma'"),
        (["train", "cylinder", "--set", "agent.tau=0.1"], "or pass --agent sac"),
        (["train", "cylinder", "--envs", "0"], "envs"),
        (["simulate", "cylinder", "--mesh", "fin"], "Did you mean 'fine'"),
        (["evaluate", "nowhere"], "no trained policy"),
    ],
)
def test_invalid_argument_exits_with_status_2(arguments, expected_message, capsys):
    assert main(arguments) == 2
    assert expected_message in capsys.readouterr().err


@pytest.mark.parametrize("command", ["train", "simulate"])
def test_out_option_does_not_overwrite_run(command, trained_run, capsys):
    expected_policy = (trained_run.path / "policy.safetensors").read_bytes()
    assert main([command, "cylinder", "--out", str(trained_run.path)]) == 2
    assert "already exists" in capsys.readouterr().err
    assert (trained_run.path / "policy.safetensors").read_bytes() == expected_policy


def test_doctor_reports_working_installation(capsys):
    assert main(["doctor", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["problems"] == []
    assert set(result["openfoam"]) == {"version", "root", "bin"}
