"""Running of OpenFOAM programs, with cleanup that survives a crash of this process and errors that quote the log."""

import errno
import os
import re
import shlex
import shutil
import signal
import subprocess
import tempfile
import time
import weakref
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import ClassVar, Self

from drlinfluids.common.errors import InputError, SolverError, SolverTerminatedError
from drlinfluids.openfoam.installation import get_installation

LAUNCHER_VARIABLE = "DRLINFLUIDS_LAUNCHER"

_DEFAULT_LAUNCHER = "mpirun -np {ranks}"
_SCRATCH_PREFIX = "drlinfluids-"
_MIN_FREE_BYTES = 200_000
_EXIT_POLL_INTERVAL_SECONDS = 0.002
_SHELL_SIGNAL_OFFSET = 128  # A shell exits with this status plus the number of the signal that stopped its command.
_TERMINATION_SIGNALS = (signal.SIGKILL, signal.SIGTERM, signal.SIGHUP)

# OpenFOAM aborts on a path with a space or a quote, and expands "$". It accepts any alias of its directory in PWD.
_SAFE_PATH_PATTERN = re.compile(r"[\w./+-]+", re.ASCII)
_WORKING_DIRECTORY_ALIAS = "/proc/self/cwd"

_MAX_FATAL_ERROR_LINES = 14
_MAX_LOG_TAIL_LINES = 10
_LOG_TAIL_BYTE_COUNT = 30_000
_MAX_QUOTED_LINE_LENGTH = 200
_FATAL_ERROR_PATTERN = re.compile(
    r"--> FOAM FATAL.*?(?=^\s*(From |FOAM (exiting|aborting))|\Z)", re.DOTALL | re.MULTILINE
)
# A library that is loaded twice causes these harmless stack traces. The first may be cut off by the start of the tail.
_HARMLESS_TRACE_PATTERN = re.compile(
    r"(?:\A|^Duplicate entry ).*\n(?:(?:\[stack trace\]|=+|#\d+\s.*)\n)+", re.MULTILINE
)
_NORMAL_END_PATTERN = re.compile(r"^End$", re.MULTILINE)
_STACK_TRACE_PATTERN = re.compile(r"^(?:\[stack trace\]|#0 )", re.MULTILINE)
_MPI_SIGNAL_PATTERN = re.compile(r"(?:EXIT CODE:|exited on signal|\(signal) (\d+)")

# By default, Open MPI pins the ranks of all environments to the same cores, and does not run as root in a container.
_OPEN_MPI_VARIABLES = {
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
}


def _start_cleanup_process(script: str, *arguments: str) -> subprocess.Popen[bytes]:
    """Start a shell, in a new process group, that runs `script` when this process closes the shell's stdin.

    The kernel closes the pipe however this process exits. Unlike PR_SET_PDEATHSIG, this does not depend on the thread
    that started the shell, and it also reaches MPI ranks.
    """
    command = ["sh", "-c", f"read _; {script}", "guard", *arguments]
    return subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, process_group=0
    )


def _kill_process_group(owner_pid: int, leader: subprocess.Popen[bytes], *members: subprocess.Popen[bytes]) -> None:
    if os.getpid() != owner_pid:  # A forked child must not kill processes that its parent still uses.
        return
    with suppress(ProcessLookupError):
        os.killpg(leader.pid, signal.SIGKILL)
    for process in (*members, leader):
        process.communicate()


def _remove_scratch_directory(owner_pid: int, path: Path, cleanup_process: subprocess.Popen[bytes]) -> None:
    if os.getpid() == owner_pid:
        shutil.rmtree(path, ignore_errors=True)
    _kill_process_group(owner_pid, cleanup_process)


def _is_disk_full(directory: Path) -> bool:
    status = os.statvfs(directory)
    # A file system without a limit, such as ramfs, reports totals of 0.
    has_no_free_inode = status.f_files > 0 and status.f_favail == 0
    has_no_free_space = status.f_blocks > 0 and status.f_bavail * status.f_frsize < _MIN_FREE_BYTES
    return has_no_free_inode or has_no_free_space


def _create_full_disk_error(directory: Path) -> OSError:
    """Return an error without an errno, so that no enclosing atomic write reports it for its own file."""
    temporary_directory = Path(tempfile.gettempdir())
    if directory.is_relative_to(temporary_directory):
        return OSError(
            f"No space left on device for the temporary directory {temporary_directory}, in which OpenFOAM runs. "
            "Free some space, or set TMPDIR to another directory."
        )
    return OSError(f"No space left on device for {directory}, in which OpenFOAM runs. Free some space.")


def _raise_if_scratch_disk_full(error: Exception) -> None:
    """Raise an `OSError` that names the temporary directory, if that is full and may therefore have caused `error`."""
    temporary_directory = Path(tempfile.gettempdir())
    is_over_quota = isinstance(error, OSError) and error.errno == errno.EDQUOT
    is_scratch_file = str(getattr(error, "filename", "")).startswith(f"{temporary_directory}/{_SCRATCH_PREFIX}")
    if _is_disk_full(temporary_directory) or (is_over_quota and is_scratch_file):
        raise _create_full_disk_error(temporary_directory) from None


@contextmanager
def full_scratch_disk_context() -> Iterator[None]:
    """Replace an error by one that names the temporary directory, if that is full.

    A truncated file causes all kinds of errors, because OpenFOAM ignores most failed writes.
    """
    try:
        yield
    except Exception as error:
        _raise_if_scratch_disk_full(error)
        raise


class ScratchDirectory:
    """A temporary directory that is deleted when it is closed or this process exits, even by SIGKILL.

    Attributes:
        path: The directory, which is also the value of the ``with`` statement.
    """

    def __init__(self) -> None:
        """Create the directory."""
        with full_scratch_disk_context():
            self.path = Path(tempfile.mkdtemp(prefix=_SCRATCH_PREFIX))
        # The delay allows a solver that runs in the directory to be killed first.
        cleanup_process = _start_cleanup_process('sleep 0.5; rm -rf -- "$1"', str(self.path))
        self._finalizer = weakref.finalize(self, _remove_scratch_directory, os.getpid(), self.path, cleanup_process)

    def close(self) -> None:
        """Delete the directory. Further calls have no effect."""
        self._finalizer()

    def __enter__(self) -> Path:
        return self.path

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        with closing(self):
            if isinstance(error, Exception):
                _raise_if_scratch_disk_full(error)


class OpenFoamProcess:
    """An OpenFOAM program that runs in a case. It is killed when it is stopped or this process exits.

    Attributes:
        instances: Weak references to all processes that have been started.
        program_name: The name of the solver or utility.
        log_path: The file ``log.<program_name>`` in the case, which receives stdout and stderr.
        pid: The process ID of the program or, in a parallel run, of its MPI launcher.
        is_actuated: Whether the caller has applied an action, which may then be the cause of a divergence.
    """

    instances: ClassVar[weakref.WeakSet[OpenFoamProcess]] = weakref.WeakSet()

    def __init__(self, case_directory: Path, program_name: str, *arguments: str, rank_count: int = 1) -> None:
        """Start a program.

        Args:
            case_directory: The case, which is the program's working directory.
            program_name: The name of the solver or utility.
            *arguments: The program's command-line arguments.
            rank_count: The number of MPI ranks. With more than one, the case must be decomposed.

        Raises:
            InputError: If the program or the MPI launcher is not found.
        """
        installation = get_installation()
        environment = installation.get_environment(case_directory)
        if not _SAFE_PATH_PATTERN.fullmatch(str(case_directory)):
            environment["PWD"] = _WORKING_DIRECTORY_ALIAS
        program_path = shutil.which(program_name, path=environment["PATH"])
        if not program_path:
            raise InputError(f"OpenFOAM {installation.version} has no program {program_name!r}.")
        command = [program_path, *arguments]
        if rank_count > 1:
            command = [*_build_launcher_command(rank_count, environment["PATH"]), *command, "-parallel"]
            environment = _OPEN_MPI_VARIABLES | environment

        self.program_name = program_name
        self.is_actuated = False
        self.log_path = case_directory / f"log.{program_name}"
        cleanup_process = _start_cleanup_process("kill -9 0")
        with self.log_path.open("wb") as log_file:
            self._process = subprocess.Popen(
                command,
                cwd=case_directory,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=log_file,
                stderr=subprocess.STDOUT,
                process_group=cleanup_process.pid,
            )
        self.pid = self._process.pid
        self._finalizer = weakref.finalize(self, _kill_process_group, os.getpid(), cleanup_process, self._process)
        self.instances.add(self)

    @property
    def is_running(self) -> bool:
        """Whether the program has not exited yet."""
        return self._process.poll() is None

    def stop(self) -> None:
        """Kill the program and its process group. Further calls have no effect."""
        self._finalizer()

    def wait_for_exit(self, timeout: float) -> bool:
        """Wait until the program exits or the timeout expires, and return whether it has exited.

        Args:
            timeout: The maximum time to wait, in seconds.
        """
        deadline = time.monotonic() + timeout
        # Popen.wait with a timeout would detect the exit up to 50 ms late.
        while self.is_running and time.monotonic() < deadline:
            time.sleep(_EXIT_POLL_INTERVAL_SECONDS)
        return not self.is_running

    def wait_for_success(self) -> None:
        """Wait until the program exits.

        Raises:
            SolverError: If the program fails before it has completed its work.
            OSError: If the disk is full, in which case a program may write truncated files and still succeed.
        """
        has_failed = self._process.wait() != 0 and not self._has_crashed_after_end()
        if has_failed or _is_disk_full(self.log_path.parent):
            raise self.create_error()

    def read_log_tail(self) -> str:
        """Return the end of the log."""
        with self.log_path.open("rb") as log_file:
            log_file.seek(max(0, self.log_path.stat().st_size - _LOG_TAIL_BYTE_COUNT))
            return log_file.read().decode(errors="replace")

    def read_latest_time(self) -> float | None:
        """Return the simulated time of the last time step at the end of the log, or None if there is none."""
        times = re.findall(r"^Time = (\S+)\n", self.read_log_tail(), re.MULTILINE)
        return float(times[-1]) if times else None

    def create_error(self, reason: str | None = None, is_terminated: bool = False) -> SolverError | OSError:
        """Return an exception that describes the program's failure and quotes the relevant lines of its log.

        Args:
            reason: The text that follows the program's name in the message. The default describes the exit status.
            is_terminated: Whether the cause is known to be external, so that the actions did not cause the failure.

        Returns:
            `OSError` if the disk is full, `SolverTerminatedError` if the cause is external, or else `SolverError`.
        """
        if _is_disk_full(self.log_path.parent):
            return _create_full_disk_error(self.log_path.parent)

        exit_status = self._process.poll() or 0
        if reason is None:
            reason = _describe_exit_status(exit_status)
        log_tail = _HARMLESS_TRACE_PATTERN.sub("", self.read_log_tail())
        excerpt = "\n".join(f"  | {line[:_MAX_QUOTED_LINE_LENGTH]}" for line in _select_error_lines(log_tail))
        signal_number = _find_stop_signal(exit_status, log_tail)
        message = f"{self.program_name} {reason}. Its log says:\n{excerpt}"
        if signal_number == signal.SIGFPE or re.search(r"\bnan\b", excerpt):
            message += f"\n{self._explain_invalid_number(log_tail)}"

        error_class = SolverTerminatedError if is_terminated or signal_number in _TERMINATION_SIGNALS else SolverError
        error = error_class(message)
        error.log_tail = log_tail
        return error

    def _has_crashed_after_end(self) -> bool:
        """Return whether the crash is in the destructors, as when a solver and a library share class names."""
        log_tail = self.read_log_tail()
        signal_number = _find_stop_signal(self._process.returncode, log_tail)
        return signal_number in (signal.SIGABRT, signal.SIGSEGV) and bool(_NORMAL_END_PATTERN.search(log_tail))

    def _explain_invalid_number(self, log_tail: str) -> str:
        if "functionObjectList::" in log_tail:  # in the stack trace
            return (
                "A function object raised the exception, usually the last one in the log. It may divide by a field or "
                "a reference value that is 0, or probe outside the mesh. If you do not need it, set its entry enabled "
                "to false."
            )
        if self.is_actuated:
            return "The flow diverged: try a smaller time step or actuator limit."
        if "ExecutionTime" in log_tail or self.log_path.stat().st_size > _LOG_TAIL_BYTE_COUNT:
            return "The flow diverged without any action: try a smaller time step."
        return (
            "An invalid number occurred before a time step was complete. Look for a zero or a non-physical value in "
            "the initial fields, the boundary conditions, the properties or the mesh."
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()


def run_program(case_directory: Path, program_name: str, *arguments: str) -> Path:
    """Run an OpenFOAM program to completion, and return the path of its log.

    Args:
        case_directory: The case, which is the program's working directory.
        program_name: The name of the solver or utility.
        *arguments: The program's command-line arguments.

    Raises:
        InputError: If the program is not found.
        SolverError: If the program fails.
    """
    with OpenFoamProcess(case_directory, program_name, *arguments) as process:
        process.wait_for_success()
    return process.log_path


def _build_launcher_command(rank_count: int, search_path: str) -> list[str]:
    launcher_template = os.environ.get(LAUNCHER_VARIABLE, _DEFAULT_LAUNCHER)
    command = shlex.split(launcher_template.replace("{ranks}", str(rank_count)))
    if not shutil.which(command[0], path=search_path):
        raise InputError(
            f"Running on {rank_count} ranks requires {command[0]}, which is not on the PATH. Set {LAUNCHER_VARIABLE}."
        )
    return command


def _describe_exit_status(exit_status: int) -> str:
    if exit_status < 0:
        return f"was stopped by {signal.Signals(-exit_status).name}"
    return f"exited with status {exit_status}"


def _find_stop_signal(exit_status: int, log_tail: str) -> int | None:
    """Return the signal that stopped the program. An MPI launcher reports it as a shell does, or only in the log."""
    if exit_status < 0:
        return -exit_status
    if exit_status > _SHELL_SIGNAL_OFFSET:
        return exit_status - _SHELL_SIGNAL_OFFSET
    match = _MPI_SIGNAL_PATTERN.search(log_tail)
    return int(match[1]) if match else None


def _select_error_lines(log_tail: str) -> list[str]:
    """Return OpenFOAM's fatal error message with its file name, or else the last lines before any stack trace."""
    fatal_error = _FATAL_ERROR_PATTERN.search(log_tail)
    if fatal_error:
        lines = [line for line in fatal_error[0].splitlines() if line.strip()]
        file_lines = [line for line in lines[_MAX_FATAL_ERROR_LINES:] if line.startswith("file:")]
        return lines[:_MAX_FATAL_ERROR_LINES] + file_lines
    text_before_trace = _STACK_TRACE_PATTERN.split(log_tail)[0]
    lines = [line for line in text_before_trace.splitlines() if line.strip()]
    return lines[-_MAX_LOG_TAIL_LINES:]
