"""The cost that the policy minimizes: the negative reward, and auxiliary costs that guide the search."""

from dataclasses import dataclass

import numpy as np
import torch
from torch.nn.functional import normalize

from drlinfluids.algorithms.model_based.policy_optimizer import PredictedTrajectories
from drlinfluids.algorithms.model_based.world_model.encoded_dataset import EncodedDataset, compute_oscillation

# The weights are in units of the root mean square difference between the rewards and the uncontrolled one.
_OSCILLATION_WEIGHT = 1.0
_MEAN_ACTION_WEIGHT = 2.0
_DISAGREEMENT_WEIGHT = 1.0
_DIVERGENCE_WEIGHT = 50.0

_MEAN_LIFT_WEIGHT = 2.0  # relative to the reward's own weight on the lift

# Below this fraction of the uncontrolled oscillation, its logarithmic cost is approximately linear.
_OSCILLATION_SCALE = 0.025
_MEAN_ACTION_SCALE = 0.01
_TAIL_FRACTION = 0.5


def does_reward_favor_steadiness(oscillations: np.ndarray, rewards: np.ndarray) -> bool:
    """Return whether the steadiest sequences of steps are about as well rewarded as any others.

    Args:
        oscillations: The oscillation in each sequence, relative to that of the uncontrolled flow.
        rewards: The mean reward of each sequence, in the unit of the weights above.
    """
    is_steadiest = oscillations < max(1.5 * oscillations.min(), 0.1)
    if is_steadiest.all():
        return True
    return bool(rewards[is_steadiest].max() > rewards[~is_steadiest].max() - 0.5)


@dataclass(frozen=True)
class PolicyObjective:
    """The cost of predicted trajectories. The auxiliary costs cover their second half, as a flow responds late.

    Attributes:
        data: The data of the round, which defines the reward and the unit of oscillation.
        reward_weight: The factor on the reward.
        gamma: The discount factor of the reward.
        discard_fraction: The initial fraction of a trajectory whose reward does not count.
        oscillation_factor: The factor, from 0 to 1, on the costs of oscillation and of the mean lift.
        mean_action_factor: The factor, from 0 to 1, on the cost of a steady actuation.
        neutral_action: Shape (actuators,).
        max_offset: The distance from `neutral_action` beyond which the solver has diverged.
    """

    data: EncodedDataset
    reward_weight: float
    gamma: float
    discard_fraction: float
    oscillation_factor: float
    mean_action_factor: float
    neutral_action: torch.Tensor
    max_offset: float

    def __call__(self, trajectories: PredictedTrajectories) -> torch.Tensor:
        """Return the mean cost.

        Args:
            trajectories: A batch of predictions.
        """
        tail = slice(int(_TAIL_FRACTION * len(trajectories.states)), None)
        data = self.data
        rewards = data.reward_model.predict_rewards(trajectories.outputs, trajectories.actuation).mean((1, 2))
        rewards = rewards[int(self.discard_fraction * len(rewards)) :]
        discounts = self.gamma ** torch.arange(len(rewards))
        cost = -self.reward_weight * (rewards * discounts).sum() / discounts.sum()

        states = trajectories.states
        predictions = torch.cat([states, trajectories.outputs], -1)
        disagreement = torch.linalg.vector_norm(predictions - predictions.mean(1, keepdim=True), dim=-1).mean()
        cost = cost + _DISAGREEMENT_WEIGHT * disagreement / data.reference_oscillation
        offsets = trajectories.actuation - self.neutral_action
        cost = cost + _DIVERGENCE_WEIGHT * (offsets.abs() - self.max_offset).relu().mean()
        if self.oscillation_factor:
            fluctuations = _remove_trend(states[tail, ..., : data.space.sensed_size])
            oscillation = compute_oscillation(fluctuations) / data.reference_oscillation
            oscillation_cost = (oscillation / _OSCILLATION_SCALE).log1p().mean()
            # The mean of |Cl| hardly depends on the mean of Cl until the oscillation has decayed.
            lift_penalty = data.reward_model.compute_lift_penalty(trajectories.outputs[tail].mean(0)).mean()
            lift_cost = _MEAN_LIFT_WEIGHT * self.reward_weight * lift_penalty
            cost = cost + self.oscillation_factor * (_OSCILLATION_WEIGHT * oscillation_cost + lift_cost)
        if self.mean_action_factor:
            mean_offsets = (offsets[tail].mean(0).square() + _MEAN_ACTION_SCALE**2).sqrt()
            cost = cost + self.mean_action_factor * _MEAN_ACTION_WEIGHT * mean_offsets.mean()
        return cost


def _remove_trend(states: torch.Tensor) -> torch.Tensor:
    """Subtract the linear trend along the first axis, so that a drift towards a better steady flow costs nothing."""
    times = normalize(torch.arange(len(states)) - (len(states) - 1) / 2, dim=0).view(-1, 1, 1, 1)
    return states - times * (times * states).sum(0)
