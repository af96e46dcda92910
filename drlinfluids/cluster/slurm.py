"""The Slurm job script of a Dask worker, and a pool that keeps a fixed number of those jobs queued or running."""

import logging
import math
import os
import shlex
import subprocess
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING

from drlinfluids.cluster.config import LOOPBACK_HTTP_ADDRESS, SlurmConfig
from drlinfluids.common.errors import InputError, SolverError
from drlinfluids.common.filesystem import get_cache_directory
from drlinfluids.openfoam.process import LAUNCHER_VARIABLE

if TYPE_CHECKING:
    from distributed import Security

logger = logging.getLogger(__name__)

QUEUE_POLL_INTERVAL_SECONDS = 10
MAX_FAILURES_PER_JOB = 3

_LOG_FILE_NAME = "drlinfluids-{job_id}.log"
_LOG_TAIL_LENGTH = 1500  # characters


class SlurmJobPool:
    """A fixed number of identical Slurm jobs, in which a job that ends is resubmitted.

    The scaling of dask-jobqueue is not used, because it waits indefinitely for a job that ends before its worker
    connects, for example after an invalid ``module load``.
    """

    def __init__(self, job_script: str, job_count: int, log_directory: Path) -> None:
        """Create an empty pool. `maintain_job_count` submits the jobs.

        Args:
            job_script: Text of the script that is passed to ``sbatch``.
            job_count: Number of jobs to keep queued or running.
            log_directory: Directory in which the jobs write their logs.
        """
        self._job_script = job_script
        self._job_count = job_count
        self._log_directory = log_directory
        self._job_ids: set[str] = set()
        self._last_poll_time = -math.inf
        self._failed_job_count = 0  # Jobs that have ended since a worker was last connected.
        self._has_submitted = False

    def maintain_job_count(self, has_workers: bool) -> None:
        """Submit jobs until the pool is full. Slurm is queried at most once in `QUEUE_POLL_INTERVAL_SECONDS`.

        Args:
            has_workers: Whether at least one worker is connected to the scheduler.

        Raises:
            InputError: If Slurm rejects the first job.
            SolverError: If jobs end repeatedly while no worker is connected.
        """
        if has_workers:
            self._failed_job_count = 0
        if time.monotonic() - self._last_poll_time < QUEUE_POLL_INTERVAL_SECONDS:
            return
        self._last_poll_time = time.monotonic()
        if self._job_ids:
            squeue_result = _run_slurm_command("squeue", "--noheader", "--me", "--all", "--format=%i")
            if squeue_result.returncode != 0:  # The Slurm controller is busy; the next poll retries.
                return
            for job_id in self._job_ids - set(squeue_result.stdout.split()):
                self._remove_ended_job(job_id, has_workers)
        self._submit_missing_jobs()

    def cancel_jobs(self) -> None:
        """Cancel every job of the pool."""
        if self._job_ids:
            _run_slurm_command("scancel", *self._job_ids)

    def _remove_ended_job(self, job_id: str, has_workers: bool) -> None:
        self._job_ids.remove(job_id)
        _run_slurm_command("scancel", job_id)  # The job may still exist and only be hidden from squeue.
        if not has_workers:
            self._failed_job_count += 1
        if self._failed_job_count > MAX_FAILURES_PER_JOB * self._job_count:
            log_path = self._log_directory / _LOG_FILE_NAME.format(job_id=job_id)
            log_tail = log_path.read_text(errors="replace")[-_LOG_TAIL_LENGTH:] if log_path.exists() else ""
            raise SolverError(
                f"{self._failed_job_count} Slurm jobs ended before their workers connected. See {log_path}\n{log_tail}"
            )

    def _submit_missing_jobs(self) -> None:
        while len(self._job_ids) < self._job_count:
            sbatch_result = _run_slurm_command("sbatch", "--parsable", stdin_text=self._job_script)
            if sbatch_result.returncode != 0:
                if self._has_submitted:  # Slurm has accepted this script before, so the next poll retries.
                    return
                raise InputError(f"Slurm rejected the job: {sbatch_result.stderr.strip()}")
            job_id = sbatch_result.stdout.strip().partition(";")[0]  # The output is "ID" or "ID;CLUSTER".
            self._job_ids.add(job_id)
            self._has_submitted = True
            logger.info("Submitted Slurm job %s.", job_id)


def create_log_directory(config: SlurmConfig) -> Path:
    """Create the directory of the job logs if it does not exist, and return its absolute path.

    Args:
        config: The Slurm configuration.
    """
    log_directory = Path(config.logs or get_cache_directory() / "slurm").expanduser().absolute()
    log_directory.mkdir(parents=True, exist_ok=True)
    return log_directory


def build_job_script(config: SlurmConfig, scheduler_address: str, security: Security, rank_count: int) -> str:
    """Return the ``sbatch`` script of a job that runs one Dask worker.

    The TLS credentials are embedded in the script, so that no shared file system is required.

    Args:
        config: The Slurm configuration.
        scheduler_address: Address to which the worker connects.
        security: The TLS credentials of the scheduler, held in memory.
        rank_count: Number of tasks of the job.
    """
    from dask_jobqueue.slurm import SLURMJob

    credentials = {"ca-file": security.tls_ca_file, "cert": security.tls_worker_cert, "key": security.tls_worker_key}
    worker_arguments = []
    for name in credentials:
        worker_arguments += [f"--tls-{name}", f'"$job_directory/{name}"']
    worker_arguments += ["--no-dashboard", "--dashboard-address", LOOPBACK_HTTP_ADDRESS]

    skipped_directives = ["-n 1"]
    if not config.memory:
        skipped_directives.append("--mem")

    log_pattern = shlex.quote(str(create_log_directory(config) / _LOG_FILE_NAME.format(job_id="%j")))
    job = SLURMJob(
        scheduler_address,
        name="job-$SLURM_JOB_ID",
        job_name="drlinfluids",
        queue=config.partition,
        account=config.account,
        walltime=config.walltime,
        cores=1,
        processes=1,
        memory="0",  # Dask need not monitor the worker's memory, because the solver is a separate process.
        job_mem=config.memory or "unused",
        nanny=False,
        interface=config.interface,
        python=shlex.quote(config.python or sys.executable),
        local_directory='"$job_directory"',
        job_directives_skip=skipped_directives,
        job_extra_directives=["--nodes=1", f"--ntasks={rank_count}", f"--output={log_pattern}", *config.directives],
        job_script_prologue=_build_job_prologue(config, credentials),
        worker_extra_args=worker_arguments,
    )
    return str(job.job_script())


def _build_job_prologue(config: SlurmConfig, credentials: dict[str, str]) -> list[str]:
    """Return the shell lines that set the environment and write `credentials` to a temporary directory."""
    lines = list(config.modules)
    if config.scratch:
        lines.append(f'export TMPDIR="{config.scratch}"')
    if config.launcher:
        lines.append(f"export {LAUNCHER_VARIABLE}={shlex.quote(config.launcher)}")
    lines += [
        "export DASK_DISTRIBUTED__WORKER__HTTP__ROUTES='[]' DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION=True",
        "job_directory=$(mktemp -d) || exit",
        "trap 'rm -rf \"$job_directory\"' EXIT",
    ]
    for name, pem_text in credentials.items():
        lines.append(f'printf %s {shlex.quote(pem_text)} > "$job_directory/{name}"')
    return lines


def _run_slurm_command(*command: str, stdin_text: str = "") -> subprocess.CompletedProcess[str]:
    # The user's SQUEUE_* variables would filter the output of squeue.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("SQUEUE_")}
    return subprocess.run(command, env=environment, input=stdin_text, capture_output=True, text=True)
