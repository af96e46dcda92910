"""The model-free algorithm: a library's learner, with preprocessing of its input and averaging of its weights."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pkgutil import resolve_name
from typing import Any, override

import numpy as np

from drlinfluids.algorithms.base import Algorithm, require_finite_weights
from drlinfluids.algorithms.config import ModelFreeConfig
from drlinfluids.algorithms.learner import Learner, LearnerRollout, LearnerSpec
from drlinfluids.algorithms.pca import PcaProjection
from drlinfluids.algorithms.reward_scaler import RewardScaler
from drlinfluids.algorithms.reward_shaping import RewardShaper
from drlinfluids.algorithms.rollout import Rollout
from drlinfluids.common.array_file import ArrayDict, add_key_prefix, select_by_prefix
from drlinfluids.common.errors import InputError
from drlinfluids.common.numpy_mlp import NumpyMlp
from drlinfluids.controllers.base import Controller
from drlinfluids.controllers.exploration import StochasticController
from drlinfluids.controllers.policy import ObservationNormalizer, Policy, StdParameterization
from drlinfluids.envs.control_problem import ControlProblem

# The prefixes of the arrays in the checkpoint.
_LEARNER_PREFIX = "backend"
_PROJECTION_PREFIX = "features"
_BEHAVIOR_POLICY_PREFIX = "progress/acting"
_EMA_POLICY_PREFIX = "progress/averaged"


class ModelFreeAlgorithm(Algorithm[ModelFreeConfig]):
    """Trains one `Learner` that all agents share.

    The learner receives each agent's observations normalized and projected by PCA, and its rewards shaped and scaled.
    The behavior policy is the learner's actor. The policy to evaluate has an exponential moving average (EMA) of its
    weights, which filters out the noise of the latest updates.
    """

    def __init__(
        self,
        learner_class_path: str,
        problem: ControlProblem,
        config: ModelFreeConfig,
        seed: int,
        std_parameterization: StdParameterization,
    ) -> None:
        """Create the algorithm without its learner, whose input size depends on the warm-up rollouts.

        Args:
            learner_class_path: "module:class" of the learner. `load_libraries` imports it, which takes seconds.
            problem: The control problem to solve.
            config: The agent configuration.
            seed: Seed of the run.
            std_parameterization: How the learner's actor outputs its standard deviation.
        """
        super().__init__(problem, config, seed, std_parameterization)
        self._learner_class_path = learner_class_path
        self._symmetry = problem.reflection_symmetry if config.mirror else None
        self._reward_shaper = RewardShaper(problem, self._symmetry) if config.hints else None
        self._reward_scaler = RewardScaler(horizon=1 / max(1 - config.gamma, 1 / self.episode_length))
        self._projection: PcaProjection | None = None
        self._ema_policy: Policy | None = None
        # `initialize_policy` or `load_state_dict` creates these two.
        self._learner: Learner
        self._behavior_policy: Policy

    @property
    @override
    def is_trained(self) -> bool:
        return self._ema_policy is not None

    @override
    def get_force_lookback(self) -> float:
        return self._reward_shaper.get_lift_window() if self._reward_shaper else 0.0

    @override
    def run_concurrent_update(self) -> bool:
        return self._learner.is_off_policy and self._learner.run_update()

    @override
    def has_reward_outlier(self, rewards: np.ndarray) -> bool:
        return self._reward_scaler.has_reward_outlier(rewards)

    @override
    def check_start_policy(self, policy: Policy) -> None:
        network = policy.network
        architecture = {
            "hidden": [len(network.arrays[f"biases.{index}"]) for index in range(network.layer_count - 1)],
            "activation": network.activation,
            "layer_norm": "gains.0" in network.arrays,
        }
        for key, actual in architecture.items():
            expected = getattr(self.config, key)
            if actual != expected:
                raise InputError(f"its agent.{key} is {actual}, expected {expected}.")
        if policy.std_parameterization != self.std_parameterization:
            raise InputError(
                f"the policy's standard deviation uses '{policy.std_parameterization}', "
                f"but algorithm '{self.config.algorithm}' requires '{self.std_parameterization}'. "
                "Tensorforce's policies are not interchangeable with those of other algorithms."
            )

    @override
    @contextmanager
    def load_libraries(self) -> Iterator[None]:
        from drlinfluids.common.torch_utils import use_seeded_single_thread

        with use_seeded_single_thread(self.seed):
            resolve_name(self._learner_class_path)
            yield

    @override
    def initialize_policy(
        self, warmup_rollouts: list[Rollout], baseline_reward: float, start_policy: Policy | None
    ) -> None:
        rollouts = [rollout for rollout in warmup_rollouts if rollout.step_count > 0]
        if not self.problem.has_force_reward_only:
            user_factor = self.config.reward_scale if self.problem.has_custom_reward else None
            self._reward_scaler.fit_offset_and_scale(rollouts, baseline_reward, user_factor)

        observations = self._pool_agent_observations(rollouts)
        normalizer = start_policy.normalizer if start_policy else self._fit_normalizer(observations)
        self._projection = PcaProjection.from_observations(
            normalizer(observations),
            self.problem.control_spec.agent_spec.actuator_count,
            self._symmetry,
            self.config.features,
            start_policy.network if start_policy else None,
        )
        self._learner = self._create_learner()
        if start_policy:
            self._load_start_policy(start_policy)
        else:
            network = self._export_network()
            self._behavior_policy = Policy(network, normalizer, self.problem.control_spec, self.std_parameterization)
        if self._learner.is_off_policy:
            for rollout in rollouts:
                self._learner.add_rollout(self._preprocess_rollout(rollout))

    @override
    def create_exploration_controller(self, seed: Sequence[int]) -> Controller:
        return StochasticController(self._behavior_policy, seed)

    @override
    def update_policy(self, rollouts: list[Rollout]) -> None:
        is_off_policy = self._learner.is_off_policy
        for rollout in rollouts:
            if rollout.step_count > 0 and (is_off_policy or not rollout.is_evaluation):
                self._learner.add_rollout(self._preprocess_rollout(rollout))
        if not is_off_policy:
            while self._learner.run_update():
                pass
        self._update_policies(nominal_step_count=len(rollouts) * self.config.segment)

    @override
    def get_policy(self) -> Policy:
        return self._ema_policy or self._behavior_policy

    @override
    def state_dict(self) -> tuple[ArrayDict, dict[str, Any]]:
        arrays = add_key_prefix(_LEARNER_PREFIX, self._learner.state_dict())
        arrays |= add_key_prefix(_BEHAVIOR_POLICY_PREFIX, self._behavior_policy.to_arrays())
        if self._ema_policy:
            arrays |= add_key_prefix(_EMA_POLICY_PREFIX, self._ema_policy.to_arrays())
        if self._projection:
            arrays |= add_key_prefix(_PROJECTION_PREFIX, self._projection.to_arrays())
        return arrays, {"rewards": self._reward_scaler.state_dict(), "policy": self._behavior_policy.to_metadata()}

    @override
    def load_state_dict(self, arrays: ArrayDict, metadata: dict[str, Any]) -> None:
        self._reward_scaler.load_state_dict(metadata["rewards"])
        projection_arrays = select_by_prefix(_PROJECTION_PREFIX, arrays)
        self._projection = PcaProjection.from_arrays(projection_arrays) if projection_arrays else None
        self._learner = self._create_learner()
        self._learner.load_state_dict(select_by_prefix(_LEARNER_PREFIX, arrays))
        behavior_arrays = select_by_prefix(_BEHAVIOR_POLICY_PREFIX, arrays)
        self._behavior_policy = Policy.from_arrays(behavior_arrays, metadata["policy"])
        ema_arrays = select_by_prefix(_EMA_POLICY_PREFIX, arrays)
        self._ema_policy = Policy.from_arrays(ema_arrays, metadata["policy"]) if ema_arrays else None

    def _pool_agent_observations(self, rollouts: list[Rollout]) -> np.ndarray:
        """Return the valid observations of all agents, with shape (samples, channels per agent)."""
        control_spec = self.problem.control_spec
        observations = np.concatenate([rollout.drop_pre_divergence_steps(rollout.observations) for rollout in rollouts])
        return self._split_observations(observations).reshape(-1, control_spec.agent_spec.observation_size)

    def _split_observations(self, observations: np.ndarray) -> np.ndarray:
        # Indexing returns another memory layout, on which the rounding of NumPy's sums depends.
        return np.ascontiguousarray(self.problem.control_spec.split_observation(observations))

    def _fit_normalizer(self, observations: np.ndarray) -> ObservationNormalizer:
        if self._symmetry:
            observations = np.vstack([observations, self._symmetry.reflect_observation(observations)])
        return ObservationNormalizer.from_observations(observations, self.problem.control_spec.agent_spec)

    def _create_learner(self) -> Learner:
        control_spec = self.problem.control_spec
        actuator_count = control_spec.agent_spec.actuator_count
        observation_size = control_spec.agent_spec.observation_size
        symmetry = self._symmetry
        if self._projection:
            observation_size = self._projection.component_count + actuator_count
            if symmetry:
                symmetry = self._projection.project_symmetry(symmetry)
        spec = LearnerSpec(observation_size, actuator_count, symmetry, self.seed, control_spec.agent_count)
        return resolve_name(self._learner_class_path)(self.config, spec)

    def _load_start_policy(self, policy: Policy) -> None:
        network = self._projection.project_network(policy.network) if self._projection else policy.network
        self._learner.load_actor_weights(network)
        self._behavior_policy = policy
        self._ema_policy = policy

    def _preprocess_rollout(self, rollout: Rollout) -> LearnerRollout:
        agent_observations = self._split_observations(rollout.observations)
        observations = self._behavior_policy.normalizer(agent_observations)
        rewards = self._reward_scaler.normalize_rewards(rollout.rewards)
        if self._reward_shaper:
            rewards += self._reward_shaper.compute_rewards(rollout, agent_observations, observations)
        rewards = self._reward_scaler.clip_and_penalize(rollout, rewards) * self.config.reward_scale
        if self._projection:
            observations = self._projection.project_observations(observations)
        actions = self.problem.control_spec.split_actions(rollout.actions)
        return LearnerRollout(observations, actions, rewards, rollout.terminated)

    def _export_network(self) -> NumpyMlp:
        """Return a copy of the actor with the projection merged into its first layer."""
        actor = self._learner.export_actor()
        return self._projection.merge_into_network(actor) if self._projection else actor

    def _update_policies(self, nominal_step_count: int) -> None:
        network = self._export_network()
        require_finite_weights(network)
        self._behavior_policy = replace(self._behavior_policy, network=network)

        previous = self.get_policy().network.arrays
        weight = min(1, nominal_step_count / self.config.averaging)
        averaged = {name: previous[name] + weight * (array - previous[name]) for name, array in network.arrays.items()}
        self._ema_policy = replace(self._behavior_policy, network=replace(network, arrays=averaged))
