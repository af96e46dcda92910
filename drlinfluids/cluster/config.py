"""The values of the ``--cluster`` option, and the schema of a Slurm configuration file."""

import re
from pathlib import Path
from typing import Annotated

from pydantic import Field

from drlinfluids.common.errors import InputError
from drlinfluids.common.filesystem import StrPath
from drlinfluids.config.loader import BaseConfig, PositiveInt, read_toml

LOCAL_CLUSTER = "local"
LOOPBACK_HOST = "127.0.0.1"
LOOPBACK_HTTP_ADDRESS = f"{LOOPBACK_HOST}:0"  # Port 0 selects any free port.

_SCHEDULER_ADDRESS_PATTERN = r"((tcp|tls)://)?[\w.\[\]:-]+:\d+"

SlurmName = Annotated[str, Field(pattern=r"^[\w.,@+-]+$")]
SingleLine = Annotated[str, Field(pattern=r"^[^\n\r]+$")]


class SlurmConfig(BaseConfig):
    """The contents of a Slurm configuration file. See docs/clusters.md.

    Attributes:
        partition: Partition to which jobs are submitted.
        account: Account to which jobs are charged.
        walltime: Time limit of one job, in Slurm's format.
        memory: Memory of one job, such as "16G".
        jobs: Number of jobs to keep queued or running. The default is the number of environments.
        ranks: Number of tasks of one job, and of MPI ranks of its solver. The default is `control.ranks`.
        launcher: Command that starts a parallel solver, with the placeholder ``{ranks}``.
        modules: Shell lines that a job runs before it starts its worker.
        directives: Additional ``#SBATCH`` options.
        python: Path of the Python interpreter on the compute nodes.
        scratch: Value of ``TMPDIR`` on the compute nodes.
        logs: Directory of the job logs. The default is ``slurm`` in the cache directory.
        host: Host name or IP address on which the scheduler listens.
        interface: Network interface that the scheduler and the workers use.
    """

    partition: SlurmName | None = None
    account: SlurmName | None = None
    walltime: Annotated[str, Field(pattern=r"^(\d+-)?\d+(:\d+){0,2}$")] = "04:00:00"
    memory: Annotated[str, Field(pattern=r"^\d+[MGT]$")] | None = None
    jobs: PositiveInt | None = None
    ranks: PositiveInt | None = None
    launcher: SingleLine | None = None
    modules: list[SingleLine] = []
    directives: list[Annotated[str, Field(pattern=r"^-[^\n\r]+$")]] = []
    python: SingleLine | None = None
    scratch: SingleLine | None = None
    logs: SingleLine | None = None
    host: Annotated[str, Field(pattern=r"^[\w.-]+$")] | None = None
    interface: SlurmName | None = None


def parse_cluster_option(cluster: StrPath) -> SlurmConfig | str:
    """Interpret the value of ``--cluster``.

    Args:
        cluster: `LOCAL_CLUSTER`, the address of a Dask scheduler, or the path of a Slurm configuration file.

    Returns:
        The contents of the file, or `cluster` as a string if it is `LOCAL_CLUSTER` or an address.

    Raises:
        InputError: If `cluster` is none of these, or the file is invalid.
    """
    if cluster == LOCAL_CLUSTER or re.fullmatch(_SCHEDULER_ADDRESS_PATTERN, str(cluster)):
        return str(cluster)
    config_path = Path(cluster).expanduser()
    if not config_path.is_file():
        raise InputError(
            f"--cluster must be {LOCAL_CLUSTER!r}, a scheduler address such as tls://host:8786, "
            f"or an existing Slurm configuration file, got {str(cluster)!r}."
        )
    return SlurmConfig.validate_config(read_toml(config_path), config_path)
