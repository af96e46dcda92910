"""The state of a training run apart from the algorithm's, and its representation in the checkpoint."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from drlinfluids.common.array_file import ArrayDict, add_key_prefix, select_by_prefix
from drlinfluids.controllers.policy import Policy
from drlinfluids.envs.spec import ControlSpec


@dataclass(eq=False)
class EpisodeState:
    """An open episode. Repeating its actions brings a new solver to the same state.

    Attributes:
        episode_id: Identifies the episode within the run.
        length: Number of steps in the whole episode.
        evaluation_policy: The policy that an evaluation episode runs without noise, or None in a training episode.
        actions: The actions so far, shape (steps, actuators).
        seed: Seed of the sensor noise.
    """

    episode_id: int
    length: int
    evaluation_policy: Policy | None
    actions: np.ndarray
    seed: int


@dataclass(frozen=True)
class LearningCurveRow:
    """One completed episode.

    Attributes:
        step_count: Total number of steps at the end of the episode.
        elapsed_seconds: Total training time at the end of the episode.
        episode_kind: ``trial`` for an evaluation episode, and ``exploring`` for a training episode.
        metrics: The episode's statistics by name; None where the case does not measure one.
    """

    step_count: int
    elapsed_seconds: float
    episode_kind: str
    metrics: dict[str, float | None]

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        """Restore a row from a checkpoint.

        Args:
            data: The result of `to_json`.
        """
        metrics = {name: value for name, value in data.items() if name not in ("actions", "seconds", "episode")}
        return cls(data["actions"], data["seconds"], data["episode"], metrics)

    def to_json(self) -> dict[str, Any]:
        """Return the values by their keys in the checkpoint, which are also the columns of the CSV file."""
        return {
            "actions": self.step_count,
            "seconds": self.elapsed_seconds,
            "episode": self.episode_kind,
            **self.metrics,
        }


@dataclass(frozen=True)
class FailureRecord:
    """One failed episode.

    Attributes:
        step_count: Total number of steps when it failed.
        cause: The first line of the error message.
    """

    step_count: int
    cause: str


@dataclass
class TrainerState:
    """Everything that determines how training continues, apart from the algorithm's state.

    A score is the mean reward of an evaluation episode.

    Attributes:
        episodes: For each environment, its open episode or None.
        episode_count: Number of episodes that have been opened.
        iteration_count: Number of times that rollouts were collected from all environments.
        step_count: Number of steps in all environments.
        step_budget: The key `actions` with which the run was last started.
        last_evaluation_step: `step_count` at the start of the latest evaluation episode.
        last_evaluation_end: `step_count` at the end of the latest completed evaluation episode, or -1.
        last_improvement_step: `step_count` when the best score last rose by more than the tolerance.
        last_improvement_score: The best score at `last_improvement_step`.
        best_score: The highest score so far.
        policy_score: Score of the policy file. It exceeds `best_score` if the file is newer than the checkpoint.
        policy_checksum: Checksum of the policy file and of the flow on which `policy_score` was measured.
        learning_curve: The completed episodes.
        failures: The failed episodes.
    """

    episodes: list[EpisodeState | None]
    episode_count: int = 0
    iteration_count: int = 0
    step_count: int = 0
    step_budget: int = 0
    last_evaluation_step: int = 0
    last_evaluation_end: int = -1
    last_improvement_step: int = 0
    last_improvement_score: float | None = None
    best_score: float | None = None
    policy_score: float | None = None
    policy_checksum: str | None = None
    learning_curve: list[LearningCurveRow] = field(default_factory=list)
    failures: list[FailureRecord] = field(default_factory=list)

    @property
    def evaluation_episode(self) -> EpisodeState | None:
        """The first open evaluation episode, if any."""
        return next((episode for episode in self.episodes if episode and episode.evaluation_policy), None)

    @property
    def training_phase_start(self) -> int:
        """`step_count` at the end of the latest evaluation episode or, if that did not complete, at its start."""
        return max(0, self.last_evaluation_step, self.last_evaluation_end)

    @classmethod
    def from_checkpoint(cls, arrays: ArrayDict, metadata: dict[str, Any], control_spec: ControlSpec) -> Self:
        """Restore the state from a checkpoint.

        Args:
            arrays: The checkpoint's arrays, which include those of `to_checkpoint`.
            metadata: The checkpoint's metadata, which includes that of `to_checkpoint`.
            control_spec: The layout of the actions, which are stored by agent.
        """
        env_count = len(metadata["episodes"])
        return cls(
            episodes=[_restore_episode(env_index, arrays, metadata, control_spec) for env_index in range(env_count)],
            episode_count=metadata["episode_count"],
            iteration_count=metadata["rounds"],
            step_count=metadata["actions"],
            step_budget=metadata["budget"],
            last_evaluation_step=metadata["last_trial"],
            last_evaluation_end=metadata["last_trial_end"],
            last_improvement_step=metadata["last_gain"],
            last_improvement_score=metadata["last_gain_score"],
            best_score=metadata["best_score"],
            policy_score=metadata["policy_score"],
            policy_checksum=metadata["policy_checksum"],
            learning_curve=[LearningCurveRow.from_json(row) for row in metadata["curve"]],
            failures=[FailureRecord(failure["actions"], failure["cause"]) for failure in metadata["faults"]],
        )

    def to_checkpoint(self, control_spec: ControlSpec) -> tuple[ArrayDict, dict[str, Any]]:
        """Return the arrays and the JSON metadata, by their keys in the checkpoint.

        Args:
            control_spec: The layout of the actions, which are stored by agent.
        """
        arrays: ArrayDict = {}
        policy_metadata: list[dict[str, Any] | None] = [None] * len(self.episodes)
        for env_index, episode in enumerate(self.episodes):
            if episode is None:
                continue
            arrays[f"progress/actions{env_index}"] = control_spec.split_actions(episode.actions)
            if episode.evaluation_policy:
                arrays |= add_key_prefix(f"progress/trial{env_index}", episode.evaluation_policy.to_arrays())
                policy_metadata[env_index] = episode.evaluation_policy.to_metadata()
        metadata = {
            "episodes": [episode.length if episode else None for episode in self.episodes],
            "episode_ids": [episode.episode_id if episode else None for episode in self.episodes],
            "seeds": [episode.seed if episode else 0 for episode in self.episodes],
            "trial_policies": policy_metadata,
            "episode_count": self.episode_count,
            "rounds": self.iteration_count,
            "actions": self.step_count,
            "budget": self.step_budget,
            "last_trial": self.last_evaluation_step,
            "last_trial_end": self.last_evaluation_end,
            "last_gain": self.last_improvement_step,
            "last_gain_score": self.last_improvement_score,
            "best_score": self.best_score,
            "policy_score": self.policy_score,
            "policy_checksum": self.policy_checksum,
            "curve": [row.to_json() for row in self.learning_curve],
            "faults": [{"actions": failure.step_count, "cause": failure.cause} for failure in self.failures],
        }
        return arrays, metadata


def _restore_episode(
    env_index: int, arrays: ArrayDict, metadata: dict[str, Any], control_spec: ControlSpec
) -> EpisodeState | None:
    length = metadata["episodes"][env_index]
    if length is None:
        return None
    policy_arrays = select_by_prefix(f"progress/trial{env_index}", arrays)
    policy = Policy.from_arrays(policy_arrays, metadata["trial_policies"][env_index]) if policy_arrays else None
    agent_actions = arrays[f"progress/actions{env_index}"]
    actions = np.empty((0, control_spec.actuator_count), agent_actions.dtype)
    if len(agent_actions) > 0:  # `merge_actions` cannot infer the shape of an empty array
        actions = control_spec.merge_actions(agent_actions)
    return EpisodeState(metadata["episode_ids"][env_index], length, policy, actions, metadata["seeds"][env_index])
