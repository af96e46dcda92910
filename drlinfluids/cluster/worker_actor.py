"""The Dask actor that runs the solvers on a worker."""

import sys
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import cloudpickle

from drlinfluids import __version__
from drlinfluids.algorithms.rollout import Rollout
from drlinfluids.cluster import transfer
from drlinfluids.cluster.transfer import FileArchive
from drlinfluids.common.errors import InputError, SolverError
from drlinfluids.envs.gymnasium_env import RLOpenFOAM
from drlinfluids.openfoam.installation import get_installation
from drlinfluids.openfoam.process import OpenFoamProcess, ScratchDirectory
from drlinfluids.training.rollout_worker import RolloutRequest, RolloutWorker

_TRACEBACK_FRAME_COUNT = 3


@dataclass(frozen=True)
class FunctionResult:
    """The outcome of a function call on a worker.

    Attributes:
        return_value: Value that the function returned.
        output_files: Files that the function wrote to its output directory.
        cache_entries: The requested cache entries that the worker has after the call, by name.
    """

    return_value: Any
    output_files: FileArchive
    cache_entries: dict[str, FileArchive]


def get_software_versions() -> dict[str, str]:
    """Return the versions that must be equal on the client and on every worker, by software name."""
    return {
        "drlinfluids": __version__,
        "OpenFOAM": get_installation().version,
        "Python": f"{sys.version_info.major}.{sys.version_info.minor}",
    }


class WorkerActor:
    """The state of one Dask worker. When the client disconnects, Dask releases the actor, which stops its solvers."""

    def __init__(self) -> None:
        """Create an actor without an environment. `load_env` provides it."""
        self._env: RLOpenFOAM | None = None
        self._rollout_workers: dict[int, RolloutWorker] = {}  # By environment index.
        self._processes_before_call: set[OpenFoamProcess] | None = None  # None outside `call_function`.

    def dispatch(self, method_name: str, *arguments: Any) -> tuple[Any, Exception | None]:
        """Call a method of this actor, and return its exception as a value to distinguish it from Dask's own errors.

        Args:
            method_name: Name of the method.
            *arguments: Positional arguments of the method.

        Returns:
            The return value and None, or None and the exception.
        """
        try:
            return getattr(self, method_name)(*arguments), None
        except (InputError, SolverError) as error:
            return None, error
        except OSError as error:
            return None, OSError(str(error))
        except Exception:  # The client may be unable to unpickle the exception, so its traceback is sent as text.
            return None, SolverError(f"Error on a worker:\n{traceback.format_exc(-_TRACEBACK_FRAME_COUNT)}")

    def handshake(self, entry_names: list[str]) -> tuple[dict[str, str], set[str]]:
        """Describe this worker in built-in types, which a client of another version can also unpickle.

        Args:
            entry_names: Names of the cache entries that the run uses.

        Returns:
            The software versions, and the subset of `entry_names` that is in this worker's cache.
        """
        return get_software_versions(), transfer.find_cached_entries(entry_names)

    def store_cache_entry(self, entry_name: str, archive: FileArchive) -> None:
        """Add an entry to this worker's cache.

        Args:
            entry_name: Name of the entry.
            archive: Files of the entry.
        """
        transfer.store_cache_entry(entry_name, archive)

    def load_env(self, serialized_env: bytes) -> None:
        """Set the environment for all subsequent rollouts and function calls.

        Args:
            serialized_env: The result of `transfer.serialize_env`.
        """
        self._env = cloudpickle.loads(serialized_env)

    def collect_rollout(self, request: RolloutRequest) -> Rollout:
        """Run a rollout in one copy of the environment, which is created on first use.

        Args:
            request: The parameters of the rollout, which include the index of the copy.
        """
        assert self._env is not None, "load_env must be called before collect_rollout"
        if request.env_index not in self._rollout_workers:
            self._rollout_workers[request.env_index] = RolloutWorker(self._env)
        return self._rollout_workers[request.env_index].collect_rollout(request)

    def call_function(
        self,
        function: Callable[..., Any],
        needs_output_directory: bool,
        requested_entry_names: list[str],
        arguments: tuple[Any, ...],
    ) -> FunctionResult:
        """Call ``function(env, output_directory, *arguments)``.

        Args:
            function: Function to call.
            needs_output_directory: Whether `function` receives a temporary output directory instead of None.
            requested_entry_names: Names of the cache entries to return if they exist after the call.
            arguments: Additional positional arguments of `function`.
        """
        with ScratchDirectory() as scratch_directory:
            self._processes_before_call = set(OpenFoamProcess.instances)
            try:
                return_value = function(self._env, scratch_directory if needs_output_directory else None, *arguments)
            finally:
                self._processes_before_call = None
            output_files = transfer.pack_directory(scratch_directory)
            entry_names = transfer.find_cached_entries(requested_entry_names)
            cache_entries = {entry_name: transfer.pack_cache_entry(entry_name) for entry_name in entry_names}
            return FunctionResult(return_value, output_files, cache_entries)

    def close_env(self, env_index: int) -> None:
        """Close one copy of the environment, if this worker has it.

        Args:
            env_index: Index of the copy.
        """
        if env_index in self._rollout_workers:
            self._rollout_workers.pop(env_index).env.close()

    async def interrupt_solvers(self) -> None:
        """Cancel all rollouts, and stop the processes that a running `call_function` has started.

        This is a coroutine so that Dask runs it concurrently with the method that it interrupts.
        """
        for rollout_worker in list(self._rollout_workers.values()):
            rollout_worker.cancel_rollouts()
        processes_before_call = self._processes_before_call
        if processes_before_call is not None:
            for process in set(OpenFoamProcess.instances) - processes_before_call:
                process.stop()
