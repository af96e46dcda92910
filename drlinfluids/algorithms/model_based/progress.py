"""The decision when a policy is worth an evaluation episode, and when training has converged."""

import math
from dataclasses import dataclass, replace
from typing import Self

# Relative to the oscillation under random actions. In training, exploration noise keeps the flow slightly unsteady.
_STEADY_TRAINING_OSCILLATION = 0.08
_STEADY_EVALUATION_OSCILLATION = 0.015

_MIN_REWARD_GAIN = 0.03  # relative to the gain over the uncontrolled flow
_MIN_OSCILLATION_RATIO = 0.8
_MAX_STALLED_ROUND_COUNT = 4
_MIN_ROUND_COUNT = 2  # between two evaluation episodes


@dataclass(frozen=True)
class RoundSummary:
    """The measurements of one round of learning. Rewards are differences from that of the uncontrolled flow.

    Attributes:
        reward: The mean reward of the solver's latest cycles.
        oscillation: The oscillation in those cycles, relative to that under random actions.
        favors_steadiness: Whether the reward is highest in the steadiest flow so far.
        predicted_gain: The reward that the model predicts for the new policy, minus that for the previous policy.
        mean_lift_penalty: The reward that the latest cycles lose because their mean lift is not at its target.
    """

    reward: float
    oscillation: float
    favors_steadiness: bool
    predicted_gain: float
    mean_lift_penalty: float


@dataclass(frozen=True)
class LearningProgress:
    """The trend of the rounds so far. The field names are keys in the checkpoint.

    Attributes:
        round_count: The number of rounds.
        unevaluated_round_count: The number of rounds since the last evaluation episode.
        stalled_round_count: The number of rounds since the last evaluation episode or improvement.
        best_reward: `RoundSummary.reward` at the last improvement.
        least_oscillation: `RoundSummary.oscillation` at the last improvement.
        oscillation: The latest `RoundSummary.oscillation`, or 1 if the reward does not favor a steady flow.
        has_converged: Whether the last evaluation episode became steady, and the model predicts no further gain.
    """

    round_count: int = 0
    unevaluated_round_count: int = 0
    stalled_round_count: int = 0
    best_reward: float = 0.0
    least_oscillation: float = 1.0
    oscillation: float = 1.0
    has_converged: bool = False

    @property
    def is_steady(self) -> bool:
        """Whether the latest training steps were steady, and the reward favors that."""
        return self.oscillation < _STEADY_TRAINING_OSCILLATION

    def estimate_rounds_to_evaluation(self) -> int:
        """Return the expected number of rounds before the next evaluation episode, which is 0 if that is due."""
        until_stalled = _MAX_STALLED_ROUND_COUNT - self.stalled_round_count
        # A round typically halves the oscillation.
        until_steady = math.ceil(math.log2(self.oscillation / _STEADY_TRAINING_OSCILLATION))
        return max(0, min(until_stalled, until_steady), _MIN_ROUND_COUNT - self.unevaluated_round_count)

    def after_training(self, summary: RoundSummary) -> Self:
        """Return the progress after a round that followed training steps.

        Args:
            summary: The measurements of that round.
        """
        oscillation = summary.oscillation if summary.favors_steadiness else 1.0
        has_more_reward = summary.reward > (1 + _MIN_REWARD_GAIN) * self.best_reward
        is_steadier = oscillation < _MIN_OSCILLATION_RATIO * self.least_oscillation
        return replace(
            self,
            round_count=self.round_count + 1,
            unevaluated_round_count=self.unevaluated_round_count + 1,
            stalled_round_count=0 if has_more_reward or is_steadier else self.stalled_round_count + 1,
            best_reward=summary.reward if has_more_reward else self.best_reward,
            least_oscillation=oscillation if is_steadier else self.least_oscillation,
            oscillation=oscillation,
            has_converged=False,
        )

    def after_evaluation(self, summary: RoundSummary, tolerance: float) -> Self:
        """Return the progress after a round that followed an evaluation episode.

        Args:
            summary: The measurements of that round.
            tolerance: The smallest gain that counts, as a fraction of the gain over the uncontrolled flow.
        """
        is_steady = summary.favors_steadiness and summary.oscillation < _STEADY_EVALUATION_OSCILLATION
        possible_gain = max(summary.predicted_gain, summary.mean_lift_penalty)
        is_best = (1 + _MIN_REWARD_GAIN) * summary.reward >= self.best_reward
        return replace(
            self,
            round_count=self.round_count + 1,
            unevaluated_round_count=0,
            stalled_round_count=0,
            has_converged=is_steady and is_best and possible_gain <= tolerance * summary.reward,
        )
