"""Executors, which run rollouts and other solver work: the interface, and the implementation for this machine."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, override

from drlinfluids.algorithms.rollout import Rollout
from drlinfluids.common.errors import SolverTerminatedError
from drlinfluids.envs.gymnasium_env import RLOpenFOAM
from drlinfluids.training.rollout_worker import RolloutRequest, RolloutWorker

logger = logging.getLogger(__name__)

_MAX_ATTEMPTS = 3


class RolloutExecutor(ABC):
    """Runs the solvers of one case, with one `RolloutWorker`, and so one open episode, for each environment index."""

    @abstractmethod
    def submit_rollout(self, request: RolloutRequest) -> Future[Rollout]:
        """Start a rollout in the background.

        Args:
            request: The parameters of the rollout.
        """

    def call_with_retries[T](
        self, function: Callable[..., T], output_directory: Path | None = None, *arguments: Any
    ) -> T:
        """Return ``function(env, output_directory, *arguments)``, retrying it if its solver is terminated.

        Args:
            function: A function that runs a solver. On a cluster it runs on a worker.
            output_directory: The directory into which `function` may write, or None.
            *arguments: Further arguments of `function`.

        Raises:
            SolverTerminatedError: If the solver is terminated in every attempt.
        """
        for _ in range(_MAX_ATTEMPTS - 1):
            try:
                return self._call_once(function, output_directory, *arguments)
            except SolverTerminatedError as error:
                logger.warning("%s Retrying.", str(error).splitlines()[0])
        return self._call_once(function, output_directory, *arguments)

    @abstractmethod
    def release_workers(self) -> None:
        """End all open episodes immediately. The executor remains usable."""

    def close(self) -> None:
        """Release all resources."""
        self.release_workers()

    @abstractmethod
    def _call_once[T](self, function: Callable[..., T], output_directory: Path | None, *arguments: Any) -> T:
        """Make one attempt for `call_with_retries`."""


@dataclass(frozen=True)
class _WorkerThread:
    worker: RolloutWorker
    thread_pool: ThreadPoolExecutor  # with a single thread


class ThreadExecutor(RolloutExecutor):
    """Runs the workers on this machine. One thread for each is sufficient, because their solvers are processes."""

    def __init__(self, env: RLOpenFOAM) -> None:
        """Create an executor, whose workers start on demand.

        Args:
            env: The environment, of which each worker gets a copy.
        """
        self._env = env
        self._worker_threads: dict[int, _WorkerThread] = {}  # by environment index

    @override
    def submit_rollout(self, request: RolloutRequest) -> Future[Rollout]:
        if request.env_index not in self._worker_threads:
            self._worker_threads[request.env_index] = _WorkerThread(RolloutWorker(self._env), ThreadPoolExecutor(1))
        worker_thread = self._worker_threads[request.env_index]
        return worker_thread.thread_pool.submit(worker_thread.worker.collect_rollout, request)

    @override
    def release_workers(self) -> None:
        for worker_thread in self._worker_threads.values():
            worker_thread.worker.cancel_rollouts()
        while self._worker_threads:
            _, worker_thread = self._worker_threads.popitem()
            worker_thread.thread_pool.shutdown()
            worker_thread.worker.env.close()

    @override
    def _call_once[T](self, function: Callable[..., T], output_directory: Path | None, *arguments: Any) -> T:
        return function(self._env, output_directory, *arguments)
