"""The schedule of the model-based algorithm: which controller explores, and when a round of learning runs."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from importlib import import_module
from typing import TYPE_CHECKING, Any, override

import numpy as np

from drlinfluids.algorithms.base import Algorithm
from drlinfluids.algorithms.model_based.config import ModelBasedConfig
from drlinfluids.algorithms.model_based.dataset import TrajectoryDataset
from drlinfluids.algorithms.model_based.exploration import ColoredNoiseController, UnsteadinessGauge
from drlinfluids.algorithms.model_based.progress import LearningProgress
from drlinfluids.algorithms.model_based.time_scale import estimate_cycle, measure_sensor_cycle, measure_shedding_cycle
from drlinfluids.algorithms.predictions import ModelPredictions
from drlinfluids.algorithms.rollout import PRE_DIVERGENCE_STEPS, Rollout
from drlinfluids.common.array_file import ArrayDict, add_key_prefix, select_by_prefix
from drlinfluids.controllers.base import Controller
from drlinfluids.controllers.policy import Policy, StdParameterization
from drlinfluids.envs.control_problem import ControlProblem

if TYPE_CHECKING:
    from drlinfluids.algorithms.model_based.learner import ModelBasedLearner

_WARMUP_NOISE_STD = 0.6
_UNLIMITED_OFFSET = 2.0
_OFFSET_REDUCTION_FACTOR = 0.7  # after a divergence
_MAX_OUTLIER_FACTOR = 100
_AUXILIARY_DECAY_FACTOR = 0.1  # each time that a policy with a steady flow has been evaluated
_CHECKPOINT_KEY = "model_based"


class ModelBasedAlgorithm(Algorithm[ModelBasedConfig]):
    """Alternates between a few cycles of the solver and a round of learning from all data so far."""

    evaluates_adaptively = True

    def __init__(
        self, problem: ControlProblem, config: ModelBasedConfig, seed: int, std_parameterization: StdParameterization
    ) -> None:
        """Create the algorithm without its learner, which requires torch and the flow's time scale.

        Args:
            problem: The control problem to solve.
            config: The agent configuration.
            seed: Seed of the run.
            std_parameterization: The value in the algorithm's registry entry.
        """
        super().__init__(problem, config, seed, std_parameterization)
        self._dataset = TrajectoryDataset.create_empty(problem)
        self._progress = LearningProgress()
        self._cycle_length = 0.0
        self._baseline_reward = 0.0
        self._max_offset = _UNLIMITED_OFFSET
        self._auxiliary_factor = 1.0 if config.hints else 0.0
        self._gauge: UnsteadinessGauge | None = None  # None until the first round
        self._predictions: ModelPredictions | None = None
        self._has_evaluation_predictions = False
        # `initialize_policy` or `load_state_dict` creates these two.
        self._learner: ModelBasedLearner
        self._policy: Policy

    @property
    @override
    def is_trained(self) -> bool:
        return self._progress.estimate_rounds_to_evaluation() == 0

    @property
    @override
    def has_converged(self) -> bool:
        return self._progress.has_converged

    @override
    def estimate_steps_to_evaluation(self) -> int:
        round_count = self._progress.estimate_rounds_to_evaluation()
        return max(0, round_count * self._round_step_count - self._count_new_steps())

    @override
    def get_predictions(self) -> ModelPredictions | None:
        return self._predictions

    @override
    def has_reward_outlier(self, rewards: np.ndarray) -> bool:
        earlier_rewards = self._dataset.rewards[self._dataset.step_numbers > 0]
        low, high = np.quantile(earlier_rewards, [0.01, 0.9])
        return bool(rewards.max() > high + _MAX_OUTLIER_FACTOR * (high - low + abs(high)))

    @override
    def check_start_policy(self, policy: Policy) -> None:
        """Accept any policy, because the first round imitates it."""

    @override
    @contextmanager
    def load_libraries(self) -> Iterator[None]:
        from drlinfluids.common.torch_utils import use_seeded_single_thread

        with use_seeded_single_thread(self.seed):
            import_module("drlinfluids.algorithms.model_based.learner")
            import_module("torch._dynamo")  # The first optimizer would import it, while the solvers wait.
            yield

    @override
    def create_warmup_controller(self, start_policy: Policy | None, seed: Sequence[int]) -> Controller:
        """Ignore `start_policy`: the flow under random actions sets the units of the auxiliary costs."""
        return ColoredNoiseController(
            neutral_action=self.problem.action_filter_spec.neutral_action,
            noise_std=_WARMUP_NOISE_STD,
            cycle_length=measure_shedding_cycle(self.problem) or estimate_cycle(self.problem),
            seed=seed,
        )

    @override
    def initialize_policy(
        self, warmup_rollouts: list[Rollout], baseline_reward: float, start_policy: Policy | None
    ) -> None:
        self._add_rollouts(warmup_rollouts, round_index=0)
        self._cycle_length = measure_shedding_cycle(self.problem) or measure_sensor_cycle(self._dataset, self.problem)
        self._baseline_reward = baseline_reward
        self._learner = self._create_learner()
        if start_policy:
            self._policy = start_policy
        else:
            self._run_round(None, follows_evaluation=False)

    @override
    def create_exploration_controller(self, seed: Sequence[int]) -> Controller:
        return ColoredNoiseController(
            neutral_action=self.problem.action_filter_spec.neutral_action,
            noise_std=self.config.exploration,
            cycle_length=self._cycle_length,
            seed=seed,
            max_offset=self._max_offset,
            policy=self._policy,
            gauge=self._gauge,
        )

    @override
    def update_policy(self, rollouts: list[Rollout]) -> None:
        self._add_rollouts(rollouts, self._collected_round_index)
        evaluation_rollouts = [rollout for rollout in rollouts if rollout.is_evaluation]
        if any(rollout.ends_episode for rollout in evaluation_rollouts):
            self._run_round(self._policy, follows_evaluation=True)
        elif not evaluation_rollouts and self._count_new_steps() >= self._round_step_count:
            self._run_round(self._policy, follows_evaluation=False)

    @override
    def get_policy(self) -> Policy:
        return self._policy

    @override
    def state_dict(self) -> tuple[ArrayDict, dict[str, Any]]:
        arrays = add_key_prefix("dataset", self._dataset.to_arrays())
        arrays |= add_key_prefix("learner", self._learner.state_dict())
        arrays |= add_key_prefix("policy", self._policy.to_arrays())
        if self._predictions:
            arrays |= add_key_prefix("predictions", self._predictions.to_arrays())
        if self._gauge:
            arrays["gauge"] = self._gauge.basis
        metadata = {
            "policy": self._policy.to_metadata(),
            "progress": asdict(self._progress),
            "cycle_length": self._cycle_length,
            "baseline_reward": self._baseline_reward,
            "max_offset": self._max_offset,
            "auxiliary_factor": self._auxiliary_factor,
            "gauge_noise_variance": self._gauge.noise_variance if self._gauge else None,
            "has_evaluation_predictions": self._has_evaluation_predictions,
        }
        return add_key_prefix(_CHECKPOINT_KEY, arrays), {_CHECKPOINT_KEY: metadata}

    @override
    def load_state_dict(self, arrays: ArrayDict, metadata: dict[str, Any]) -> None:
        arrays = select_by_prefix(_CHECKPOINT_KEY, arrays)
        metadata = metadata[_CHECKPOINT_KEY]
        self._dataset = TrajectoryDataset(**select_by_prefix("dataset", arrays))
        self._policy = Policy.from_arrays(select_by_prefix("policy", arrays), metadata["policy"])
        self._progress = LearningProgress(**metadata["progress"])
        self._cycle_length = metadata["cycle_length"]
        self._baseline_reward = metadata["baseline_reward"]
        self._max_offset = metadata["max_offset"]
        self._auxiliary_factor = metadata["auxiliary_factor"]
        self._has_evaluation_predictions = metadata["has_evaluation_predictions"]
        if "gauge" in arrays:
            self._gauge = UnsteadinessGauge(arrays["gauge"], metadata["gauge_noise_variance"])
        prediction_arrays = select_by_prefix("predictions", arrays)
        if prediction_arrays:
            self._predictions = ModelPredictions(**prediction_arrays)
        self._learner = self._create_learner()
        self._learner.load_state_dict(select_by_prefix("learner", arrays))

    @property
    def _round_step_count(self) -> int:
        return math.ceil(self.config.round_cycles * (self._cycle_length or estimate_cycle(self.problem)))

    @property
    def _collected_round_index(self) -> int:
        """The `TrajectoryDataset.round_indices` of the steps that follow the warm-up or the latest round."""
        return self._progress.round_count + 1

    def _count_new_steps(self) -> int:
        dataset = self._dataset
        return int(np.sum((dataset.round_indices == self._collected_round_index) & (dataset.step_numbers > 0)))

    def _create_learner(self) -> ModelBasedLearner:
        from drlinfluids.algorithms.model_based.learner import ModelBasedLearner

        return ModelBasedLearner(self.problem, self.config, self.seed, self._cycle_length, self._baseline_reward)

    def _add_rollouts(self, rollouts: list[Rollout], round_index: int) -> None:
        neutral_action = self.problem.action_filter_spec.neutral_action
        peak_offsets = []
        for rollout in rollouts:
            self._dataset = self._dataset.with_rollout(rollout, self.problem, round_index)
            if rollout.diverged:
                peak_offsets.append(np.abs(rollout.actions[-PRE_DIVERGENCE_STEPS:] - neutral_action).max())
        # A divergence under small actions has another cause, and smaller ones would not prevent it.
        limit = min(self._max_offset, 1 + np.abs(neutral_action).max())
        if peak_offsets and max(peak_offsets) > _OFFSET_REDUCTION_FACTOR * limit:
            self._max_offset = float(_OFFSET_REDUCTION_FACTOR * limit)

    def _run_round(self, policy: Policy | None, follows_evaluation: bool) -> None:
        from drlinfluids.algorithms.model_based.learner import RoundInputs

        progress = self._progress
        if follows_evaluation and progress.is_steady:
            # The auxiliary costs have led as far as they can, and must not keep the policy from a higher reward.
            self._auxiliary_factor *= _AUXILIARY_DECAY_FACTOR
        result = self._learner.run_round(
            RoundInputs(self._dataset, progress.round_count, policy, self._max_offset, self._auxiliary_factor)
        )
        self._policy = result.policy
        self._gauge = result.gauge
        # An evaluation episode shows the whole transient, whereas the latest training steps may be nearly steady.
        if result.predictions and (follows_evaluation or not self._has_evaluation_predictions):
            self._predictions = result.predictions
            self._has_evaluation_predictions = follows_evaluation
        if follows_evaluation:
            self._progress = progress.after_evaluation(result.summary, self.config.tolerance)
        else:
            self._progress = progress.after_training(result.summary)
