"""Start a Dask scheduler, or connect to an existing one.

A scheduler that is started here accepts only TLS connections, with certificates that are generated for one run.
"""

import logging
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import dask
from distributed import Client, LocalCluster, Security, Status
from distributed.comm import CommClosedError

from drlinfluids.cluster.config import LOCAL_CLUSTER, LOOPBACK_HOST, LOOPBACK_HTTP_ADDRESS, SlurmConfig
from drlinfluids.cluster.slurm import SlurmJobPool, build_job_script, create_log_directory
from drlinfluids.common.errors import InputError, SolverError
from drlinfluids.openfoam.process import ScratchDirectory

_CONNECT_TIMEOUT_SECONDS = 15

# Dask's HTTP servers have no authentication, so they get no routes and listen only on the loopback interface.
_DISABLED_HTTP_ROUTES: dict[str, Any] = {"distributed.scheduler.http.routes": [], "distributed.worker.http.routes": []}

# In its own process group, a worker does not receive the terminal's Ctrl-C. Only the client handles it.
_NEW_PROCESS_GROUP_SCRIPT = "import os\nos.setpgid(0, 0)"


class LocalWorkerPool:
    """The worker processes of a local cluster."""

    def __init__(self, cluster: LocalCluster) -> None:
        """Adopt the workers of a cluster.

        Args:
            cluster: A running cluster.
        """
        self._cluster = cluster

    def maintain_job_count(self, has_workers: bool) -> None:
        """Replace closed workers. Dask restarts a killed worker, but not one that has lost its scheduler connection.

        Args:
            has_workers: Whether any worker is connected. Only `SlurmJobPool` needs this.
        """
        closed_names = [name for name, nanny in list(self._cluster.workers.items()) if nanny.status == Status.closed]
        for name in closed_names:
            self._cluster.workers.pop(name, None)
        worker_count = len(self._cluster.worker_spec)
        if len(self._cluster.workers) < worker_count:
            self._cluster.scale(worker_count)


@dataclass(frozen=True)
class ClusterSession:
    """An open connection to a Dask scheduler.

    Attributes:
        client: The Dask client.
        job_pool: The workers that were started here, which the caller must maintain periodically, or None.
    """

    client: Client
    job_pool: SlurmJobPool | LocalWorkerPool | None


def query_worker_addresses(client: Client) -> set[str]:
    """Return the addresses of the workers that are connected to the scheduler.

    Args:
        client: The Dask client.
    """
    try:
        return set(client.nthreads())
    except CommClosedError:
        # A pooled connection can break when a worker leaves. The next request uses another one.
        return set(client.nthreads())


@contextmanager
def connect_to_cluster(cluster: SlurmConfig | str, worker_count: int, rank_count: int) -> Iterator[ClusterSession]:
    """Connect to a scheduler, and start it first unless `cluster` is an address. On exit, stop all that was started.

    Args:
        cluster: `LOCAL_CLUSTER`, the address of an existing scheduler, or a Slurm configuration.
        worker_count: Number of local workers, or the default number of Slurm jobs.
        rank_count: Number of MPI ranks of one solver, which is the number of tasks of one Slurm job.

    Yields:
        The open session.

    Raises:
        InputError: If `cluster` is a Slurm configuration and ``sbatch`` is not on the PATH.
        SolverError: If the scheduler does not respond.
    """
    with ExitStack() as exit_stack:
        exit_stack.enter_context(dask.config.set(_DISABLED_HTTP_ROUTES))
        scheduler: Any = cluster
        job_pool: SlurmJobPool | LocalWorkerPool | None = None
        if cluster == LOCAL_CLUSTER:
            scheduler = exit_stack.enter_context(_start_local_cluster(worker_count))
            job_pool = LocalWorkerPool(scheduler)
        elif isinstance(cluster, SlurmConfig):
            if not shutil.which("sbatch"):
                raise InputError("--cluster is a Slurm configuration file, but sbatch is not on the PATH.")
            security = Security.temporary()
            scheduler = exit_stack.enter_context(_start_slurm_scheduler(cluster, security))
            job_script = build_job_script(cluster, scheduler.scheduler_address, security, rank_count)
            job_pool = SlurmJobPool(job_script, cluster.jobs or worker_count, create_log_directory(cluster))
            exit_stack.callback(job_pool.cancel_jobs)

        owns_scheduler = scheduler is not cluster
        try:
            client = Client(scheduler, timeout=_CONNECT_TIMEOUT_SECONDS, direct_to_workers=owns_scheduler)
            exit_stack.enter_context(client)
        except OSError as error:
            raise SolverError(f"--cluster: no Dask scheduler responds at {cluster}: {error}") from None
        yield ClusterSession(client, job_pool)


@contextmanager
def _start_local_cluster(worker_count: int) -> Iterator[LocalCluster]:
    with (
        ScratchDirectory() as scratch_directory,
        LocalCluster(
            n_workers=worker_count,
            threads_per_worker=1,
            memory_limit=0,
            host=LOOPBACK_HOST,
            security=True,
            dashboard_address=LOOPBACK_HTTP_ADDRESS,
            worker_dashboard_address=None,
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.CRITICAL,
            preload=[_NEW_PROCESS_GROUP_SCRIPT],
            local_directory=scratch_directory,
        ) as local_cluster,
    ):
        yield local_cluster


def _start_slurm_scheduler(config: SlurmConfig, security: Security) -> LocalCluster:
    """Start a scheduler without workers, to which the workers of Slurm jobs connect."""
    # Dask accepts either a host or an interface. The empty host stands for all interfaces.
    host: str | None = ""
    interface = None
    if config.host:
        host = config.host
    elif config.interface:
        host = None
        interface = config.interface
    return LocalCluster(
        n_workers=0,
        host=host,
        interface=interface,
        security=security,
        dashboard_address=LOOPBACK_HTTP_ADDRESS,
        scheduler_kwargs={"dashboard": False},
        silence_logs=logging.CRITICAL,
    )
