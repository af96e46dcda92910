"""Solvers that are killed, hang or diverge; a killed trainer; and a full disk."""

import json
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import psutil
import pytest
from helpers import (
    SMALL_AGENT_OVERRIDES,
    SMALL_MODEL_BASED_OVERRIDES,
    format_set_options,
    is_process_running,
    wait_until,
)

from drlinfluids import RLOpenFOAM, SolverError, train
from drlinfluids.common.array_file import load_arrays
from drlinfluids.common.errors import SolverTerminatedError


def make_fault_injection_class(faults_by_step):
    """Return an environment class that calls `faults_by_step[n]` before training step n, counted over all copies."""

    class FaultInjectionEnv(RLOpenFOAM):
        training_step_count = 0

        def step(self, action):
            if threading.current_thread() is not threading.main_thread():
                FaultInjectionEnv.training_step_count += 1
                inject_fault = faults_by_step.get(FaultInjectionEnv.training_step_count)
                if inject_fault:
                    inject_fault(self)
            return super().step(action)

    return FaultInjectionEnv


def kill_solver(env):
    os.kill(env._flow_simulator.coupling.solver.pid, signal.SIGKILL)


def suspend_solver(env):
    os.kill(env._flow_simulator.coupling.solver.pid, signal.SIGSTOP)


def force_divergence(env):
    env.actuation = env.actuation + 1e200


def test_each_solver_fault_ends_only_its_episode(cavity_directory, tmp_path):
    env_class = make_fault_injection_class({3: kill_solver, 30: suspend_solver, 45: force_divergence})
    env = env_class(cavity_directory, overrides={"control.timeout": 5})
    run = train(env, agent="sac", out=tmp_path / "run", envs=1, actions=90, overrides=SMALL_AGENT_OVERRIDES)
    assert run.evaluation["faults"] == 3
    assert run.evaluation["actions"] == 90
    assert "3 episode(s) failed" in (run.path / "report.html").read_text()

    kill_log, hang_log, divergence_log = (path.read_text() for path in sorted(run.path.glob("faults/*.log")))
    assert "SIGKILL" in kill_log
    assert "hangs" in hang_log
    assert "diverged" in divergence_log
    assert "Courant" in divergence_log

    # Only the few n-step returns that include the divergence are penalized.
    checkpoint_arrays, _ = load_arrays(run.path / "checkpoint.safetensors", "checkpoint")
    returns = np.sort(checkpoint_arrays["backend/replay/rows"][:, -2])
    assert returns[0] < 2 * returns[8] < 0


@pytest.mark.usefixtures("disable_report")
def test_consecutive_failures_stop_training_with_last_error(cavity_directory, tmp_path):
    env_class = make_fault_injection_class(dict.fromkeys(range(20, 200, 2), force_divergence))
    with pytest.raises(SolverError, match=r"(?s)10 consecutive episodes failed.*diverged"):
        train(
            env_class(cavity_directory),
            agent="sac",
            out=tmp_path / "run",
            envs=1,
            actions=200,
            overrides=SMALL_AGENT_OVERRIDES,
        )


FULL_DISK_SCRIPT = """
import pathlib, shutil, drlinfluids, drlinfluids.cli
case, disk = {case!r}, pathlib.Path({disk!r})
run = drlinfluids.train(case, agent="sac", out=disk / "run", actions=30, overrides={overrides})
expected_checkpoint = (run.path / "checkpoint.safetensors").read_bytes()
expected_names = {{path.name for path in run.path.iterdir()}}

# A new policy deletes these files, which would free space.
shutil.rmtree(run.path / "figures")
shutil.rmtree(run.path / "flow/controlled")
for name in ("report.html", "history.png", "evaluation.json", "controlled_forces.csv", "controlled_actions.csv"):
    (run.path / name).unlink()
(disk / "filler").write_bytes(bytes(shutil.disk_usage(disk).free - 20_000))

resume_arguments = ["train", case, "--out", str(run.path), "--resume", "--actions", "48"]
assert drlinfluids.cli.main(resume_arguments) == 1
assert (run.path / "checkpoint.safetensors").read_bytes() == expected_checkpoint
assert {{path.name for path in run.path.iterdir()}} <= expected_names, "a temporary file remains"
(disk / "filler").unlink()
assert drlinfluids.cli.main(resume_arguments) == 0
"""


def test_full_disk_is_reported_and_checkpoint_stays_valid(cavity_directory, tmp_path):
    mount_point = tmp_path / "disk"
    mount_point.mkdir()
    mount_probe = subprocess.run(["unshare", "-rm", "mount", "-t", "tmpfs", "none", mount_point], capture_output=True)
    if mount_probe.returncode:
        pytest.skip("A tmpfs cannot be mounted in a user namespace.")
    script = FULL_DISK_SCRIPT.format(case=str(cavity_directory), disk=str(mount_point), overrides=SMALL_AGENT_OVERRIDES)
    shell_command = f'mount -t tmpfs -o size=20m none "{mount_point}" && exec "$0" -c "$1"'
    result = subprocess.run(
        ["unshare", "-rm", "sh", "-c", shell_command, sys.executable, script], capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    assert "No space left on device" in result.stderr
    assert "checkpoint.safetensors" in result.stderr


def count_processes_in_directory(directory):
    return sum(
        is_process_running(process.pid) and (process.info["cwd"] or "").startswith(directory)
        for process in psutil.process_iter(["cwd"])
    )


def test_mpi_ranks_exit_when_parent_is_killed(cavity_directory):
    script = f"""
from drlinfluids import RLOpenFOAM
env = RLOpenFOAM({str(cavity_directory)!r}, overrides={{"control.ranks": 2}})
env.reset()
print(env._flow_simulator.coupling.working_directory, flush=True)
input()"""
    with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        working_directory = parent.stdout.readline().decode().strip()
        assert count_processes_in_directory(working_directory) >= 2
        parent.kill()
    assert wait_until(lambda: count_processes_in_directory(working_directory) == 0)
    assert wait_until(lambda: not Path(working_directory).exists())


@pytest.mark.usefixtures("disable_report")
def test_killed_trainer_resumes(cavity_directory, tmp_path):
    command = [sys.executable, "-m", "drlinfluids", "train", cavity_directory, "--out", tmp_path / "run", "--json"]
    with subprocess.Popen([*command, "--actions", "4000", *format_set_options(SMALL_MODEL_BASED_OVERRIDES)]) as trainer:
        assert wait_until((tmp_path / "run/policy.safetensors").exists, timeout=120)
        trainer.kill()
    result = json.loads(subprocess.check_output([*command, "--resume", "--actions", "60"]))
    assert result["actions"] <= 60


def test_killed_mpi_rank_raises_termination_error(cavity_directory):
    with RLOpenFOAM(cavity_directory, overrides={"control.ranks": 2}) as env:
        env.reset()
        descendants = psutil.Process(env._flow_simulator.coupling.solver.pid).children(recursive=True)
        ranks = [process for process in descendants if process.name() == "icoFoam"]
        ranks[-1].kill()
        with pytest.raises(SolverTerminatedError):
            env.step([0])
