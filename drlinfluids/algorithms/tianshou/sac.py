"""Tianshou's soft actor-critic."""

import math
from types import SimpleNamespace
from typing import Any, override

import gymnasium
import numpy as np
import torch
from tianshou.algorithm.modelfree.sac import AutoAlpha, correct_log_prob_gaussian_tanh
from tianshou.algorithm.optim import TorchOptimizerFactory
from torch import nn

from drlinfluids.algorithms.buffers import NStepReplayBuffer
from drlinfluids.algorithms.config import SacConfig
from drlinfluids.algorithms.learner import Learner, LearnerRollout, LearnerSpec
from drlinfluids.algorithms.tianshou.private_api import (
    StepwiseSac,
    UncompiledSacPolicy,
    get_log_alpha,
    get_torch_optimizer,
)
from drlinfluids.common.array_file import ArrayDict, add_key_prefix, select_by_prefix
from drlinfluids.common.numpy_mlp import NumpyMlp
from drlinfluids.common.torch_utils import (
    CheckpointComponent,
    build_mlp,
    get_torch_state,
    load_numpy_weights,
    load_torch_state,
    to_numpy_mlp,
)
from drlinfluids.controllers.policy import LOG_STD_RANGE

# After a warm start only the critics are updated, for this many time constants (1 / tau) of the target critics.
_CRITIC_WARMUP_TIME_CONSTANTS = 20
_MIN_WARMUP_TAU = 1e-3  # limits the length of that warm-up


class _ActionValueCritic(nn.Module):
    def __init__(self, mlp: nn.Module) -> None:
        super().__init__()
        self.mlp = mlp

    @override
    def forward(self, observation: torch.Tensor, action: torch.Tensor) -> torch.Tensor:
        return self.mlp(torch.cat([observation, action], 1))


class _SquashedGaussianPolicy(UncompiledSacPolicy):
    """Tianshou's SAC policy without `Batch` and `Distribution` objects, which cost more than the network does."""

    @override
    def forward(self, batch: Any, *_args: Any, **_kwargs: Any) -> SimpleNamespace:
        mean, log_std = self.actor(batch.obs).chunk(2, dim=1)
        log_std = log_std.clamp(*LOG_STD_RANGE)
        noise = torch.randn(mean.shape)
        action = torch.tanh(torch.addcmul(mean, log_std.exp(), noise))
        log_prob = (-0.5 * (noise**2 + math.log(2 * math.pi)) - log_std).sum(1, keepdim=True)
        return SimpleNamespace(act=action, log_prob=correct_log_prob_gaussian_tanh(log_prob, action))


class TianshouSac(Learner):
    """SAC from Tianshou, with several critic updates for each actor update.

    Attributes:
        tianshou_algorithm: The library's algorithm.
    """

    is_off_policy = True

    def __init__(self, config: SacConfig, spec: LearnerSpec) -> None:
        """Create the networks, with weights from torch's global random generator, and an empty replay buffer.

        Args:
            config: The hyperparameters.
            spec: The learning problem.
        """
        self._config = config
        self._actor = self._build_network(spec.observation_size, 2 * spec.actuator_count)
        optimizer_factory = TorchOptimizerFactory(torch.optim.Adam, lr=config.learning_rate, fused=True)
        target_entropy = config.target_entropy * spec.actuator_count
        self._alpha = AutoAlpha(target_entropy, math.log(config.initial_alpha), optimizer_factory)
        action_space = gymnasium.spaces.Box(-1, 1, (spec.actuator_count,))
        critic_input_size = spec.observation_size + spec.actuator_count
        self.tianshou_algorithm = StepwiseSac(
            policy=_SquashedGaussianPolicy(actor=self._actor, action_space=action_space),
            policy_optim=optimizer_factory,
            critic=_ActionValueCritic(self._build_network(critic_input_size, 1)),
            critic2=_ActionValueCritic(self._build_network(critic_input_size, 1)),
            critic_optim=optimizer_factory,
            tau=1 - (1 - config.tau) ** config.actor_every,  # one target update for `actor_every` critic updates
            gamma=config.gamma,
            alpha=self._alpha,
        )
        self._replay_buffer = NStepReplayBuffer(spec, config.replay, config.n_step, config.gamma)
        self._pending_update_count = 0.0  # of the critics
        self._critic_warmup_updates = 0  # number of remaining critic updates before the actor is trained

    @override
    def add_rollout(self, rollout: LearnerRollout) -> None:
        self._replay_buffer.add_rollout(rollout)
        self._pending_update_count += self._config.updates * len(rollout.actions)

    @override
    def run_update(self) -> bool:
        critic_update_count = self._config.actor_every
        if self._pending_update_count < critic_update_count:
            return False
        batches = self._sample_batches(critic_update_count)
        for batch in batches[:-1]:
            self.tianshou_algorithm.update_critics(batch)
        if self._critic_warmup_updates > 0:
            self.tianshou_algorithm.update_critics(batches[-1])
            self.tianshou_algorithm.update_target_critics()
        else:
            self.tianshou_algorithm.update_all_networks(batches[-1])
        self._critic_warmup_updates = max(0, self._critic_warmup_updates - critic_update_count)
        self._pending_update_count -= critic_update_count
        return True

    @override
    def export_actor(self) -> NumpyMlp:
        return to_numpy_mlp(self._actor, self._config.activation)

    @override
    def load_actor_weights(self, network: NumpyMlp) -> None:
        load_numpy_weights(self._actor, network)
        # Untrained critics would degrade a good actor, so they first learn its value function.
        self._critic_warmup_updates = round(_CRITIC_WARMUP_TIME_CONSTANTS / max(self._config.tau, _MIN_WARMUP_TAU))

    @override
    def state_dict(self) -> ArrayDict:
        return (
            get_torch_state(self._get_checkpoint_components())
            | add_key_prefix("replay", self._replay_buffer.state_dict())
            | {"owed": np.array(self._pending_update_count), "frozen": np.array(self._critic_warmup_updates)}
        )

    @override
    def load_state_dict(self, state: ArrayDict) -> None:
        load_torch_state(self._get_checkpoint_components(), state)
        self._replay_buffer.load_state_dict(select_by_prefix("replay", state))
        self._pending_update_count = float(state["owed"])
        self._critic_warmup_updates = int(state["frozen"])

    def _build_network(self, input_size: int, output_size: int) -> nn.Sequential:
        config = self._config
        return build_mlp(input_size, config.hidden, output_size, config.activation, config.layer_norm)

    def _sample_batches(self, batch_count: int) -> list[SimpleNamespace]:
        """Sample batches with Tianshou's field names, computing the returns of all of them in one forward pass."""
        batch_size = self._config.batch
        transitions = self._replay_buffer.sample_batch(batch_size * batch_count)
        with torch.no_grad():
            next_values = self.tianshou_algorithm.compute_target_values(transitions.next_observations)
            returns = transitions.rewards + transitions.discounts * next_values
        batch_fields = zip(
            transitions.observations.split(batch_size),
            transitions.actions.split(batch_size),
            returns.split(batch_size),
            strict=True,
        )
        return [
            SimpleNamespace(obs=observations, act=actions, returns=batch_returns)
            for observations, actions, batch_returns in batch_fields
        ]

    def _get_checkpoint_components(self) -> dict[str, CheckpointComponent]:
        sac = self.tianshou_algorithm
        return {
            "policy/actor.": self._actor,
            "critic/body.": sac.critic.mlp,
            "critic2/body.": sac.critic2.mlp,
            "critic_old/module.body.": sac.critic_old.module.mlp,
            "critic2_old/module.body.": sac.critic2_old.module.mlp,
            "alpha/_log_alpha": get_log_alpha(self._alpha),
            "optimiser0/": get_torch_optimizer(self._alpha),
            "optimiser1/": get_torch_optimizer(sac.policy_optim),
            "optimiser2/": get_torch_optimizer(sac.critic_optim),
            "optimiser3/": get_torch_optimizer(sac.critic2_optim),
        }
