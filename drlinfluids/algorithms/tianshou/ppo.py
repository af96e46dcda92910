"""Tianshou's proximal policy optimization."""

import math
from dataclasses import replace
from typing import Any, override

import gymnasium
import numpy as np
import torch
from tianshou.algorithm.modelfree.ppo import PPO
from tianshou.algorithm.modelfree.reinforce import ProbabilisticActorPolicy
from tianshou.algorithm.optim import TorchOptimizerFactory
from tianshou.data import ReplayBuffer
from tianshou.utils.torch_utils import policy_within_training_step
from torch import nn

from drlinfluids.algorithms.config import PpoConfig
from drlinfluids.algorithms.learner import LearnerSpec, seed_global_numpy_rng
from drlinfluids.algorithms.on_policy import OnPolicyLearner, Trajectory
from drlinfluids.algorithms.tianshou.private_api import get_torch_optimizer
from drlinfluids.common.array_file import ArrayDict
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

_INITIAL_OUTPUT_SCALE = 0.01  # so that the mean action of an untrained policy is close to zero
_MAX_ACTION_MAGNITUDE = 0.999999  # keeps the inverse of tanh finite
_MAX_GRADIENT_NORM = 1.0


class _StateValueCritic(nn.Sequential):
    @override
    def forward(self, observation: Any) -> torch.Tensor:
        return super().forward(torch.as_tensor(observation))


class _GaussianActor(nn.Module):
    """An actor whose standard deviation does not depend on the observation."""

    def __init__(self, mlp: nn.Sequential, actuator_count: int, initial_std: float) -> None:
        super().__init__()
        self.mlp = mlp
        self.log_std = nn.Parameter(torch.full((actuator_count,), math.log(initial_std)))
        for parameter in mlp[-1].parameters():
            parameter.data *= _INITIAL_OUTPUT_SCALE

    @override
    def forward(self, observation: Any, **_kwargs: Any) -> tuple[tuple[torch.Tensor, torch.Tensor], None]:
        mean = self.mlp(torch.as_tensor(observation))
        std = self.log_std.clamp(*LOG_STD_RANGE).exp().expand_as(mean)
        return (mean, std), None  # Tianshou expects a recurrent state as the second value


class TianshouPpo(OnPolicyLearner):
    """PPO from Tianshou.

    Attributes:
        tianshou_algorithm: The library's algorithm.
    """

    def __init__(self, config: PpoConfig, spec: LearnerSpec) -> None:
        """Create the networks, with weights from torch's global random generator.

        Args:
            config: The hyperparameters.
            spec: The learning problem.
        """
        super().__init__(config.update_every, spec)
        self._config = config
        self._actor = _GaussianActor(self._build_network(spec.actuator_count), spec.actuator_count, config.initial_std)
        policy = ProbabilisticActorPolicy(
            actor=self._actor,
            dist_fn=_create_diagonal_gaussian,
            action_space=gymnasium.spaces.Box(-1, 1, (spec.actuator_count,)),
            action_scaling=False,
            action_bound_method="tanh",
            deterministic_eval=True,
        )
        self.tianshou_algorithm = PPO(
            policy=policy,
            critic=_StateValueCritic(*self._build_network(output_size=1)),
            optim=TorchOptimizerFactory(torch.optim.Adam, lr=config.learning_rate, fused=True),
            eps_clip=config.clip,
            ent_coef=config.entropy,
            gae_lambda=config.gae_lambda,
            gamma=config.gamma,
            max_grad_norm=_MAX_GRADIENT_NORM,
        )

    @override
    def update_networks(self, trajectories: list[Trajectory]) -> None:
        buffer = _build_tianshou_buffer(trajectories)
        seed = [self._spec.seed, self._update_count]  # Tianshou shuffles with NumPy's global generator.
        with seed_global_numpy_rng(seed), policy_within_training_step(self.tianshou_algorithm.policy):
            self.tianshou_algorithm.update(buffer, self._config.batch, self._config.epochs)

    @override
    def export_actor(self) -> NumpyMlp:
        # `Policy` reads the log standard deviation from the second half of the output, so it is appended to the
        # output layer as biases with zero weights.
        network = to_numpy_mlp(self._actor.mlp, self._config.activation)
        weights_key = f"weights.{network.layer_count - 1}"
        biases_key = f"biases.{network.layer_count - 1}"
        mean_weights = network.arrays[weights_key]
        output_layer = {
            weights_key: np.vstack([mean_weights, np.zeros_like(mean_weights)]),
            biases_key: np.append(network.arrays[biases_key], self._actor.log_std.detach().numpy()),
        }
        return replace(network, arrays=network.arrays | output_layer)

    @override
    def load_actor_weights(self, network: NumpyMlp) -> None:
        load_numpy_weights(self._actor.mlp, network)
        _, log_std = np.split(network.arrays[f"biases.{network.layer_count - 1}"], 2)
        self._actor.log_std.data.copy_(torch.tensor(log_std))

    @override
    def state_dict(self) -> ArrayDict:
        return super().state_dict() | get_torch_state(self._get_checkpoint_components())

    @override
    def load_state_dict(self, state: ArrayDict) -> None:
        super().load_state_dict(state)
        load_torch_state(self._get_checkpoint_components(), state)

    def _build_network(self, output_size: int) -> nn.Sequential:
        config = self._config
        return build_mlp(self._spec.observation_size, config.hidden, output_size, config.activation, config.layer_norm)

    def _get_checkpoint_components(self) -> dict[str, CheckpointComponent]:
        return {
            "policy/actor.body.": self._actor.mlp,
            "policy/actor.log_std": self._actor.log_std,
            "critic/": self.tianshou_algorithm.critic,
            "adam/": get_torch_optimizer(self.tianshou_algorithm.optim),
        }


def _create_diagonal_gaussian(mean_and_std: tuple[torch.Tensor, torch.Tensor]) -> torch.distributions.Distribution:
    return torch.distributions.Independent(torch.distributions.Normal(*mean_and_std), 1)


def _build_tianshou_buffer(trajectories: list[Trajectory]) -> ReplayBuffer:
    actions = np.concatenate([trajectory.actions for trajectory in trajectories])
    done = np.concatenate([trajectory.last_step_mask for trajectory in trajectories])
    terminated = np.concatenate([trajectory.last_step_mask & trajectory.terminated for trajectory in trajectories])
    return ReplayBuffer.from_data(
        obs=np.concatenate([trajectory.observations[:-1] for trajectory in trajectories]),
        act=np.arctanh(actions.clip(-_MAX_ACTION_MAGNITUDE, _MAX_ACTION_MAGNITUDE)),
        rew=np.concatenate([trajectory.rewards for trajectory in trajectories]),
        terminated=terminated,
        truncated=done & ~terminated,
        done=done,
        obs_next=np.concatenate([trajectory.observations[1:] for trajectory in trajectories]),
    )
