"""Every access to, and override of, a private name of Tianshou. Check this module when upgrading Tianshou."""

from types import SimpleNamespace
from typing import Any, override

import torch
from tianshou.algorithm.modelfree.sac import SAC, AutoAlpha, SACPolicy
from torch import nn


def get_torch_optimizer(wrapper: Any) -> torch.optim.Optimizer:
    """Return the torch optimizer that a Tianshou object wraps.

    Args:
        wrapper: An `Algorithm.Optimizer` or an `AutoAlpha`.
    """
    return wrapper._optim


def get_log_alpha(alpha: AutoAlpha) -> torch.Tensor:
    """Return the learned logarithm of the entropy coefficient.

    Args:
        alpha: Tianshou's automatically tuned entropy coefficient.
    """
    return alpha._log_alpha


class UncompiledSacPolicy(SACPolicy):
    """A `SACPolicy` that does not compile Tianshou's return estimators.

    Compiling them takes seconds, and `NStepReplayBuffer` computes the returns itself.
    """

    @staticmethod
    @override
    def _compile() -> None:
        pass


class StepwiseSac(SAC):
    """A `SAC` with a public method for each step of its update, and with faster critic and target updates."""

    def __init__(self, **sac_arguments: Any) -> None:
        """Create the algorithm.

        Args:
            **sac_arguments: The arguments of `SAC`.
        """
        super().__init__(**sac_arguments)
        # Listing the parameters costs more than updating them, so they are listed once.
        self._target_parameters = [*self.critic_old.parameters(), *self.critic2_old.parameters()]
        self._critic_parameters = [*self.critic.parameters(), *self.critic2.parameters()]

    def compute_target_values(self, observations: torch.Tensor) -> torch.Tensor:
        """Sample an action for each observation, and return its soft value according to the target critics.

        Args:
            observations: Shape (samples, observation size).

        Returns:
            Shape (samples, 1).
        """
        batch = SimpleNamespace(obs=observations)
        return self._target_q_compute_value(batch, self.policy(batch))

    def update_critics(self, batch: SimpleNamespace) -> None:
        """Take one gradient step with each critic.

        Args:
            batch: The tensors ``obs``, ``act`` and ``returns``, with one row for each sample.
        """
        self._minimize_critic_squared_loss(batch, self.critic, self.critic_optim)
        self._minimize_critic_squared_loss(batch, self.critic2, self.critic2_optim)

    def update_target_critics(self) -> None:
        """Move the target critics towards the critics by the fraction `tau`."""
        with torch.no_grad():
            for target, source in zip(self._target_parameters, self._critic_parameters, strict=True):
                target.lerp_(source, self.tau)

    def update_all_networks(self, batch: SimpleNamespace) -> None:
        """Update the critics, the actor, the entropy coefficient and the target critics.

        Args:
            batch: The tensors ``obs``, ``act`` and ``returns``, with one row for each sample.
        """
        self._update_with_batch(batch)

    @override
    def _update_lagged_network_weights(self) -> None:
        self.update_target_critics()

    @override
    def _minimize_critic_squared_loss(self, batch: Any, critic: nn.Module, optimizer: Any) -> Any:
        # The critics are frozen outside their own update, so that the actor's loss computes no gradients for them.
        parameters = get_torch_optimizer(optimizer).param_groups[0]["params"]
        for parameter in parameters:
            parameter.requires_grad = True
        result = SAC._minimize_critic_squared_loss(batch, critic, optimizer)
        for parameter in parameters:
            parameter.requires_grad = False
        return result
