"""Saving of the checkpoint."""

from pathlib import Path
from typing import Any, override

from drlinfluids.algorithms.base import Algorithm
from drlinfluids.common.checkpointing import Checkpointer
from drlinfluids.evaluation.run_directory import PREDICTIONS_FILE
from drlinfluids.training.callbacks.base import Callback
from drlinfluids.training.callbacks.metrics_logger import save_learning_curve
from drlinfluids.training.collector import EpisodeOutcome
from drlinfluids.training.trainer_state import TrainerState


class CheckpointCallback(Callback):
    """Saves the checkpoint after the warm-up, periodically and at the end, each time followed by its tables."""

    def __init__(
        self, state: TrainerState, algorithm: Algorithm[Any], run_directory: Path, checkpointer: Checkpointer
    ) -> None:
        """Create the callback.

        Args:
            state: The trainer's state.
            algorithm: The algorithm whose state is saved with `state`.
            run_directory: The directory of the learning curve and of the model's predictions.
            checkpointer: The checkpointer that writes the file and schedules the saves.
        """
        self._state = state
        self._algorithm = algorithm
        self._run_directory = run_directory
        self._checkpointer = checkpointer
        self._has_unsaved_episode = False

    @override
    def on_episode_end(self, outcome: EpisodeOutcome) -> None:
        self._has_unsaved_episode = True

    @override
    def on_loop_start(self) -> None:
        if not self._checkpointer.has_checkpoint():  # so that a run with a policy always has a checkpoint
            self._save_checkpoint()

    @override
    def on_iteration_end(self) -> None:
        if self._checkpointer.is_save_due():
            self._save_checkpoint()

    @override
    def on_loop_end(self) -> None:
        self._save_checkpoint()

    @override
    def on_training_end(self) -> None:
        # The final evaluation episode, or saving a policy without one, has changed the state.
        if self._has_unsaved_episode or self._algorithm.evaluates_adaptively:
            self._save_checkpoint()

    def _save_checkpoint(self) -> None:
        arrays, metadata = self._state.to_checkpoint(self._algorithm.problem.control_spec)
        algorithm_arrays, algorithm_metadata = self._algorithm.state_dict()
        shared_keys = (arrays.keys() & algorithm_arrays.keys()) | (metadata.keys() & algorithm_metadata.keys())
        assert not shared_keys, f"The algorithm's state uses keys of the trainer's state: {sorted(shared_keys)}"
        self._checkpointer.save(arrays | algorithm_arrays, metadata | algorithm_metadata)
        save_learning_curve(self._run_directory, self._state.learning_curve)
        predictions = self._algorithm.get_predictions()
        if predictions:
            predictions.save_csv(self._run_directory / PREDICTIONS_FILE)
        self._has_unsaved_episode = False
