import socket
import ssl
import subprocess
import sys
import threading
from contextlib import closing
from unittest.mock import Mock

import numpy as np
import pytest
from distributed import Client, LocalCluster, Security
from helpers import SMALL_MODEL_BASED_OVERRIDES, wait_until
from tutorials import CAVITY_CONTROL_TOML, copy_tutorial

from drlinfluids import RLOpenFOAM, SolverError, train
from drlinfluids.cluster.dask_executor import DaskExecutor
from drlinfluids.controllers.base import NEUTRAL_CONTROLLER
from drlinfluids.openfoam.installation import get_installation
from drlinfluids.training.rollout_worker import RolloutRequest

# The environment imports a second module, so both must be sent to the workers.
REWARD_MODULE_SOURCE = """\
def compute_speed_penalty(readings):
    return -abs(readings).sum()
"""
ENV_MODULE_SOURCE = """\
from speed_penalty import compute_speed_penalty

from drlinfluids import RLOpenFOAM


class CustomRewardEnv(RLOpenFOAM):
    def reward_function(self):
        return compute_speed_penalty(self.readings[0])
"""


class SpeedPenaltyEnv(RLOpenFOAM):
    def reward_function(self):
        return -float(np.abs(self.readings[0]).sum())


def start_worker_process(scheduler_address, cache_directory):
    environment = {
        "PATH": f"{get_installation().bin_directory}:/usr/bin:/bin",
        "DRLINFLUIDS_CACHE": str(cache_directory),
        "DRLINFLUIDS_QUIET": "1",
    }
    command = [sys.executable, "-m", "distributed.cli.dask_worker", scheduler_address]
    options = ["--no-nanny", "--no-dashboard", "--host", "127.0.0.1", "--nthreads", "1"]
    return subprocess.Popen([*command, *options], env=environment, stderr=subprocess.DEVNULL)


def get_scheduler_endpoint(dask_executor):
    host, port = dask_executor.client.scheduler.address.removeprefix("tls://").split(":")
    return host, int(port)


def receive_first_byte(endpoint, tls_context):
    """Return the first byte that the server sends, or b"" if it rejects the connection. A timeout is an error."""
    with socket.create_connection(endpoint, timeout=5) as tcp_socket:
        try:
            with tls_context.wrap_socket(tcp_socket) as tls_socket:
                return tls_socket.recv(1)
        except ssl.SSLError, ConnectionResetError:
            return b""


def test_local_cluster_matches_thread_executor(cavity_directory, tmp_path, monkeypatch):
    options = {"actions": 48, "envs": 2, "overrides": SMALL_MODEL_BASED_OVERRIDES}
    with monkeypatch.context() as thread_patch:
        thread_patch.setattr("drlinfluids.commands.evaluate.write_report", Mock())
        thread_run = train(SpeedPenaltyEnv(cavity_directory), out=tmp_path / "threads", **options)
    cluster_run = train(SpeedPenaltyEnv(cavity_directory), out=tmp_path / "cluster", cluster="local", **options)
    expected_policy = (thread_run.path / "policy.safetensors").read_bytes()
    assert (cluster_run.path / "policy.safetensors").read_bytes() == expected_policy
    assert cluster_run.evaluation["reward_mean"] == thread_run.evaluation["reward_mean"]
    assert (cluster_run.path / "figures/vorticity.svg").exists()


@pytest.mark.usefixtures("disable_report")
def test_training_continues_on_replacement_worker_with_separate_cache(cavity_directory, tmp_path, monkeypatch):
    client_cache = tmp_path / "client-cache"
    first_worker_cache = tmp_path / "first-worker-cache"
    second_worker_cache = tmp_path / "second-worker-cache"
    run_directory = tmp_path / "run"
    monkeypatch.setenv("DRLINFLUIDS_CACHE", str(client_cache))
    (tmp_path / "speed_penalty.py").write_text(REWARD_MODULE_SOURCE)
    (tmp_path / "custom_env.py").write_text(ENV_MODULE_SOURCE)
    worker_processes = []

    def replace_first_worker():
        if wait_until((run_directory / "policy.safetensors").exists, timeout=180):
            worker_processes[0].kill()
            worker_processes.append(start_worker_process(cluster.scheduler_address, second_worker_cache))

    with LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster:
        try:
            worker_processes.append(start_worker_process(cluster.scheduler_address, first_worker_cache))
            killer_thread = threading.Thread(target=replace_first_worker)
            killer_thread.start()
            run = train(
                cavity_directory,
                out=run_directory,
                actions=300,
                envs=2,
                overrides=SMALL_MODEL_BASED_OVERRIDES | {"flow.warm_up": 0.05, "agent.patience": 300},
                env=f"{tmp_path}/custom_env.py:CustomRewardEnv",
                cluster=cluster.scheduler_address,
            )
            killer_thread.join()
        finally:
            for worker_process in worker_processes:
                worker_process.kill()
                worker_process.wait()

    assert 300 - run.record["settings"]["evaluation"]["actions"] < run.evaluation["actions"] <= 300
    assert 1 <= run.evaluation["faults"] <= 2
    assert "Lost the connection to worker" in next(run.path.glob("faults/*")).read_text()
    for cache_directory in (client_cache, first_worker_cache, second_worker_cache):
        assert list(cache_directory.glob("entries/flow-*/0.05"))

    # The actuator check develops the flow, and its entry is not transferred. It must exist only where it was solved.
    solving_caches = {entry.parent.parent for entry in tmp_path.glob("*-cache/entries/actuator-check-*/")}
    assert solving_caches == {first_worker_cache}


@pytest.mark.usefixtures("disable_report")
def test_reward_exception_on_worker_is_reported_to_client(cavity_directory, tmp_path):
    class UnpicklableError(Exception):
        """Unpickling fails, because it passes only the message to the constructor."""

        def __init__(self, first_part, second_part):
            super().__init__(f"{first_part} and {second_part}")

    class FailingRewardEnv(RLOpenFOAM):
        def reward_function(self):
            raise UnpicklableError("first", "second")

    with pytest.raises(SolverError, match="UnpicklableError: first and second"):
        train(FailingRewardEnv(cavity_directory), out=tmp_path / "run", envs=1, cluster="local")


class TestLocalScheduler:
    """These tests share one cluster. It has class scope, because it changes Dask's global configuration."""

    @pytest.fixture(scope="class")
    @staticmethod
    def dask_executor(tmp_path_factory):
        case_directory = copy_tutorial("cavity", tmp_path_factory.mktemp("cluster"), CAVITY_CONTROL_TOML)
        with closing(DaskExecutor(RLOpenFOAM(case_directory), "local", env_count=1)) as dask_executor:
            yield dask_executor

    def test_executor_collects_requested_step_count(self, dask_executor):
        request = RolloutRequest(
            env_index=0,
            episode_id=0,
            episode_length=5,
            first_step=0,
            step_count=2,
            controller=NEUTRAL_CONTROLLER,
            replay_actions=np.empty(0),
        )
        assert dask_executor.submit_rollout(request).result().step_count == 2

    def test_scheduler_listens_on_loopback_interface(self, dask_executor):
        host, _ = get_scheduler_endpoint(dask_executor)
        assert host == "127.0.0.1"

    def test_client_with_unrelated_certificate_cannot_connect(self, dask_executor):
        with pytest.raises(OSError):
            Client(dask_executor.client.scheduler.address, security=Security.temporary(), timeout=2)

    def test_scheduler_requires_client_certificate(self, dask_executor):
        endpoint = get_scheduler_endpoint(dask_executor)
        authenticated_context = dask_executor.client.security.get_connection_args("client")["ssl_context"]
        anonymous_context = ssl.create_default_context()
        anonymous_context.check_hostname = False
        anonymous_context.verify_mode = ssl.CERT_NONE
        assert receive_first_byte(endpoint, authenticated_context) != b""
        assert receive_first_byte(endpoint, anonymous_context) == b""
