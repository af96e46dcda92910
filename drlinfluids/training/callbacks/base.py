"""The interface of the trainer's callbacks."""

from drlinfluids.algorithms.rollout import Rollout
from drlinfluids.training.collector import EpisodeOutcome


class Callback:
    """Handles events of a training run. The methods are in the order of their first call, and do nothing by default."""

    def on_training_start(self) -> None:
        """Handle the start of a new or resumed run, before the warm-up. Interrupts are not deferred yet."""

    def on_episode_end(self, outcome: EpisodeOutcome) -> None:
        """Handle the end of an episode, also in the warm-up.

        Args:
            outcome: The completed episode, or the error that ended it early.
        """

    def on_rollouts_collected(self, rollouts: list[Rollout]) -> None:
        """Handle the rollouts of all environments before the algorithm receives them, also in the warm-up.

        Args:
            rollouts: At most one rollout for each environment.
        """

    def on_loop_start(self) -> None:
        """Handle the start of the iterations. The algorithm has been initialized or restored."""

    def should_stop(self) -> bool:
        """Return whether training should end instead of starting another iteration."""
        return False

    def on_iteration_start(self) -> None:
        """Handle the start of an iteration, before its rollouts are submitted."""

    def on_iteration_end(self) -> None:
        """Handle the end of an iteration, after the algorithm's update."""

    def on_loop_end(self) -> None:
        """Handle the end of the iterations. This is also called after an interrupt, but not after an error."""

    def on_training_end(self) -> None:
        """Handle the end of a run that was not interrupted. The solvers are still available."""

    def close(self) -> None:
        """Release all resources. This is always called, even if `on_training_start` failed."""
