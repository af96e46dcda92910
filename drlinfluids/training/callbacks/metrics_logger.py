"""The learning curve, as a CSV file and as TensorBoard events."""

import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any, override

from drlinfluids.algorithms.base import Algorithm
from drlinfluids.algorithms.rollout import Rollout
from drlinfluids.common.checkpointing import Checkpointer
from drlinfluids.common.errors import SolverError
from drlinfluids.common.filesystem import write_csv
from drlinfluids.evaluation.run_directory import LEARNING_CURVE_FILE
from drlinfluids.simulation.statistics import FlowStatistics
from drlinfluids.training.callbacks.base import Callback
from drlinfluids.training.collector import EpisodeOutcome
from drlinfluids.training.trainer_state import LearningCurveRow, TrainerState

_METRIC_NAMES = ("reward_mean", "cd_mean", "cl_mean", "cl_std")

# TensorBoard imports TensorFlow wherever that is installed, unless this module exists.
sys.modules.setdefault("tensorboard.compat.notf", ModuleType("notf"))


class MetricsLogger(Callback):
    """Appends each completed episode to the learning curve, and writes its TensorBoard events.

    An algorithm that evaluates adaptively completes only a few training episodes, so each of its training rollouts is
    a row instead.

    The event file is rewritten from the state, so the episodes that a killed run completed after its last checkpoint do
    not appear twice. It is opened after the warm-up, because its writer imports torch.
    """

    def __init__(
        self, state: TrainerState, algorithm: Algorithm[Any], run_directory: Path, checkpointer: Checkpointer
    ) -> None:
        """Create a logger, without writing any file.

        Args:
            state: The state to whose `learning_curve` the rows are appended.
            algorithm: The algorithm that is trained.
            run_directory: The run, in whose ``tensorboard`` directory the events are written.
            checkpointer: The checkpointer that measures the training time.
        """
        self._state = state
        self._problem = algorithm.problem
        self._logs_rollouts = algorithm.evaluates_adaptively
        self._event_directory = run_directory / "tensorboard"
        self._checkpointer = checkpointer
        self._exit_stack = ExitStack()
        self._summary_writer: Any = None

    @override
    def on_episode_end(self, outcome: EpisodeOutcome) -> None:
        if isinstance(outcome, SolverError):
            return
        if outcome.evaluation_policy:
            self._append_row("trial", outcome.statistics)
        elif not self._logs_rollouts:
            self._append_row("exploring", outcome.statistics)

    @override
    def on_rollouts_collected(self, rollouts: list[Rollout]) -> None:
        for rollout in rollouts:
            if self._logs_rollouts and not rollout.is_evaluation and not rollout.error:
                self._append_row("exploring", rollout.compute_statistics(self._problem))

    @override
    def on_loop_start(self) -> None:
        from torch.utils.tensorboard import SummaryWriter

        for stale_path in self._event_directory.glob("events.out.tfevents.*"):
            stale_path.unlink()
        self._exit_stack.enter_context(_suppress_writer_thread_traceback())
        with self._name_event_directory_in_error():
            self._summary_writer = self._exit_stack.enter_context(SummaryWriter(self._event_directory))
        self._write_events(self._state.learning_curve)

    @override
    def close(self) -> None:
        self._exit_stack.close()

    def _append_row(self, episode_kind: str, statistics: FlowStatistics) -> None:
        values = statistics.to_json()
        row = LearningCurveRow(
            step_count=self._state.step_count,
            elapsed_seconds=round(self._checkpointer.get_elapsed_seconds(), 1),
            episode_kind=episode_kind,
            metrics={name: values[name] for name in _METRIC_NAMES},
        )
        self._state.learning_curve.append(row)
        if self._summary_writer:
            self._write_events([row])

    def _write_events(self, rows: list[LearningCurveRow]) -> None:
        with self._name_event_directory_in_error():
            for row in rows:
                for name, value in row.metrics.items():
                    if value is not None:
                        self._summary_writer.add_scalar(f"{row.episode_kind}/{name}", value, row.step_count)
            self._summary_writer.flush()

    @contextmanager
    def _name_event_directory_in_error(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(self._event_directory)) from None


def save_learning_curve(run_directory: Path, rows: list[LearningCurveRow]) -> None:
    """Write the CSV file of the learning curve, unless it has no rows.

    Args:
        run_directory: The run into which the file is written.
        rows: All completed episodes.
    """
    records = [row.to_json() for row in rows]
    if records:
        write_csv(run_directory / LEARNING_CURVE_FILE, list(records[0]), (record.values() for record in records))


@contextmanager
def _suppress_writer_thread_traceback() -> Iterator[None]:
    """TensorBoard writes in a thread, whose I/O error would print a traceback before the writer raises it again."""
    previous_hook = threading.excepthook

    def handle_exception(arguments: threading.ExceptHookArgs) -> None:
        is_writer_thread = type(arguments.thread).__module__.startswith("tensorboard.")
        if not (is_writer_thread and isinstance(arguments.exc_value, OSError)):
            previous_hook(arguments)

    threading.excepthook = handle_exception
    try:
        yield
    finally:
        threading.excepthook = previous_hook
