"""Training of the policy by backpropagation through the predictions of the dynamics model."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import nn

from drlinfluids.algorithms.model_based.config import ModelBasedConfig
from drlinfluids.algorithms.model_based.reflection import SymmetryConstraint, get_layer_reflections
from drlinfluids.algorithms.model_based.world_model.dynamics_model import DynamicsEnsemble
from drlinfluids.algorithms.model_based.world_model.encoded_dataset import EncodedDataset
from drlinfluids.algorithms.model_based.world_model.encoder import AffineMap
from drlinfluids.common.torch_utils import build_mlp, load_numpy_weights, to_numpy_mlp, to_tensor
from drlinfluids.controllers.policy import Policy
from drlinfluids.envs.control_problem import ControlProblem

_INITIAL_OUTPUT_GAIN = 0.01
_STATE_BOUND_FACTOR = 1.5
_MAX_GRADIENT_NORM = 20.0
_ADAM_BETAS = (0.7, 0.95)
_IMITATION_STEP_COUNT = 500
_IMITATION_BATCH_SIZE = 256
_IMITATION_LEARNING_RATE = 3e-3
_LOG_STD = math.log(0.2)  # of the exploration of a model-free algorithm that starts from the policy


@dataclass(frozen=True)
class PredictedTrajectories:
    """Predictions of the flow under the policy. Each tensor has the shape (steps, members, batch, size).

    Attributes:
        states: The latent state at the end of each step.
        outputs: The model's outputs for each step.
        actuation: The actuation at the end of each step.
    """

    states: torch.Tensor
    outputs: torch.Tensor
    actuation: torch.Tensor


class PolicyOptimizer:
    """Holds the policy's network, whose inputs are the features of one latent space, and improves it."""

    def __init__(
        self, problem: ControlProblem, config: ModelBasedConfig, data: EncodedDataset, model: DynamicsEnsemble
    ) -> None:
        """Create a policy whose action is nearly neutral.

        Args:
            problem: The control problem.
            config: The agent configuration.
            data: The data of the round.
            model: The dynamics model, which is not modified.
        """
        space = data.space
        sequences = data.sequences
        self._spec = problem.control_spec
        self._filter_spec = problem.action_filter_spec
        self._config = config
        self._model = model
        self._observations = self._spec.split_observation(data.dataset.observations)
        self._space = space
        self._sequences = sequences
        self._merge_indices = torch.tensor(self._spec.merge_indices)
        self._state_bound = _STATE_BOUND_FACTOR * float(sequences.states.abs().max())
        model_inputs = torch.cat([sequences.states, sequences.actuation], 1)
        self._decoder = AffineMap.fit_least_squares(model_inputs, space.features.flatten(1))

        action_size = self._spec.agent_spec.actuator_count
        feature_count = space.features.shape[-1]
        self._network = build_mlp(feature_count, config.hidden, action_size, config.activation, config.layer_norm)
        self._linear_layers = [layer for layer in self._network if isinstance(layer, nn.Linear)]
        for layer in self._linear_layers:
            nn.init.normal_(layer.weight, std=layer.in_features**-0.5)
            nn.init.zeros_(layer.bias)
        neutral_action = self._spec.split_actions(np.array(self._filter_spec.neutral_action)).mean(0)
        self._linear_layers[-1].weight.data *= _INITIAL_OUTPUT_GAIN
        self._linear_layers[-1].bias.data = to_tensor(np.arctanh(neutral_action.clip(-0.9, 0.9)))

    def load_policy(self, policy: Policy) -> None:
        """Continue from an exported policy, by projecting its first layer onto the present features.

        Args:
            policy: A result of `export_policy`, possibly for another latent space.
        """
        arrays = policy.network.arrays
        inputs = to_tensor(policy.normalizer(self._observations)).flatten(0, 1)
        targets = inputs @ to_tensor(arrays["weights.0"]).T + to_tensor(arrays["biases.0"])
        projection = AffineMap.fit_least_squares(self._space.features.flatten(0, 1), targets, ridge=1e-6)
        first_layer = {"weights.0": projection.matrix.T.numpy(), "biases.0": projection.offset.numpy()}
        load_numpy_weights(self._network, replace(policy.network, arrays=arrays | first_layer))

    def imitate_policy(self, policy: Policy) -> None:
        """Train the network to reproduce the actions of a policy with any architecture.

        Args:
            policy: A policy that fits the problem.
        """
        features = self._space.features.flatten(0, 1)
        targets = to_tensor(policy.act(self._observations)).flatten(0, 1)

        def compute_loss() -> torch.Tensor:
            rows = torch.randint(len(features), (_IMITATION_BATCH_SIZE,))
            return (self._network(features[rows]).tanh() - targets[rows]).abs().mean()

        self._minimize_loss(compute_loss, _IMITATION_STEP_COUNT, _IMITATION_LEARNING_RATE)

    def export_policy(self) -> Policy:
        """Return the policy for complete observations, with the projection onto the features in its first layer."""
        network = to_numpy_mlp(self._network, self._config.activation)
        arrays = dict(network.arrays)
        arrays["weights.0"] = arrays["weights.0"] @ self._space.feature_basis.numpy().T
        weight_key = f"weights.{network.layer_count - 1}"
        bias_key = f"biases.{network.layer_count - 1}"
        arrays[weight_key] = np.vstack([arrays[weight_key], np.zeros_like(arrays[weight_key])])
        arrays[bias_key] = np.append(arrays[bias_key], np.full_like(arrays[bias_key], _LOG_STD))
        return Policy(replace(network, arrays=arrays), self._space.normalizer, self._spec)

    def minimize_cost(
        self,
        compute_cost: Callable[[PredictedTrajectories], torch.Tensor],
        start_weights: torch.Tensor,
        horizon: int,
    ) -> float:
        """Train the policy on predicted trajectories, and return the last cost.

        Args:
            compute_cost: Returns the cost of a batch of trajectories.
            start_weights: The relative probability with which a trajectory starts in each row, shape (rows,).
            horizon: The number of steps in a trajectory.
        """

        def compute_loss() -> torch.Tensor:
            rows = torch.multinomial(start_weights, self._config.batch, replacement=True)
            return compute_cost(self.predict_trajectories(rows, horizon))

        return self._minimize_loss(compute_loss, self._config.policy_steps, self._config.learning_rate)

    def predict_trajectories(self, rows: torch.Tensor, horizon: int) -> PredictedTrajectories:
        """Return each member's prediction of the flow under the policy.

        Args:
            rows: The rows of the data in which the trajectories start, shape (batch,).
            horizon: The number of steps.
        """
        model = self._model
        states = self._sequences.states[rows].expand(model.member_count, -1, -1)
        actuation = self._sequences.actuation[rows].expand(model.member_count, -1, -1)
        steps = []
        for feature_offsets in self._draw_feature_offsets(model.member_count, len(rows), horizon):
            model_inputs = torch.cat([states, actuation], -1).flatten(0, 1)
            features = torch.addmm(feature_offsets, model_inputs, self._decoder.matrix)
            next_actuation = actuation.lerp(
                self._compute_target(features).view_as(actuation), self._filter_spec.smoothing
            )
            states, outputs = model.predict_step(states, actuation, next_actuation)
            states.data.clamp_(-self._state_bound, self._state_bound)
            actuation = next_actuation
            steps.append((states, outputs, actuation))
        return PredictedTrajectories(*map(torch.stack, zip(*steps, strict=True)))

    def _draw_feature_offsets(self, member_count: int, batch_size: int, horizon: int) -> torch.Tensor:
        """Return the decoder's offset plus sensor noise. The members get the same noise, so that they can agree."""
        noise_factor = self._space.feature_noise
        shape = (horizon, batch_size, self._spec.agent_count, len(noise_factor))
        noise = torch.randn(shape) @ noise_factor if noise_factor.any() else torch.zeros(1, 1, 1, 1)
        offsets = self._decoder.offset.view(self._spec.agent_count, -1) + noise
        return offsets.flatten(2).expand(-1, batch_size, -1).repeat(1, member_count, 1).expand(horizon, -1, -1)

    def _compute_target(self, features: torch.Tensor) -> torch.Tensor:
        """Return the action that `ActionFilter` approaches, for the features of all agents."""
        if self._spec.agent_count == 1:
            action = self._network(features).tanh()
        else:
            agent_actions = self._network(features.view(len(features) * self._spec.agent_count, -1)).tanh()
            action = agent_actions.view(len(features), -1)[:, self._merge_indices]
        if self._filter_spec.zero_mean:
            action = action - action.mean(-1, keepdim=True)
            action = action / action.abs().amax(-1, keepdim=True).clamp(min=1)
        return action

    def _minimize_loss(self, compute_loss: Callable[[], torch.Tensor], step_count: int, learning_rate: float) -> float:
        constraint = self._create_constraint()
        parameters = list(self._network.parameters())
        optimizer = torch.optim.Adam(parameters, learning_rate, _ADAM_BETAS, fused=True)
        for step_index in range(step_count):
            optimizer.param_groups[0]["lr"] = learning_rate * (
                0.55 + 0.45 * math.cos(math.pi * step_index / step_count)
            )
            loss = compute_loss()
            optimizer.zero_grad()
            loss.backward()
            constraint.project_gradients()
            # The gradient of a chaotic trajectory can overflow.
            if nn.utils.clip_grad_norm_(parameters, _MAX_GRADIENT_NORM).isfinite():
                optimizer.step()
        return loss.item()

    def _create_constraint(self) -> SymmetryConstraint:
        constraint = SymmetryConstraint()
        input_reflection = self._space.feature_reflection
        action_reflection = self._space.action_reflection
        if input_reflection is None or action_reflection is None:
            return constraint
        layer_reflections = iter(get_layer_reflections(input_reflection, self._config.hidden, action_reflection))
        for layer in self._network:
            if isinstance(layer, nn.Linear):
                input_reflection, output_reflection = next(layer_reflections)
            for parameter in layer.parameters():
                if parameter.ndim == 2:
                    constraint.add_parameter(parameter, output_reflection, input_reflection)
                else:
                    constraint.add_parameter(parameter, None, output_reflection)
        return constraint
