"""Tensorforce's proximal policy optimization, as the flow-control paper uses it."""

from typing import Any, override

import numpy as np

from drlinfluids.algorithms.config import TensorforcePpoConfig
from drlinfluids.algorithms.learner import LearnerSpec, seed_global_numpy_rng
from drlinfluids.algorithms.on_policy import OnPolicyLearner, Trajectory
from drlinfluids.algorithms.tensorforce.compat import Agent, tf
from drlinfluids.common.array_file import ArrayDict, add_key_prefix, select_by_prefix
from drlinfluids.common.numpy_mlp import NumpyMlp
from drlinfluids.controllers.policy import OBSERVATION_CLIP

# Tensorforce's values of `terminal`. It estimates the value of the last state of a truncated episode.
_NOT_TERMINAL = 0
_TERMINATED = 1
_TRUNCATED = 2

_CRITIC_STEPS_PER_UPDATE = 10


class TensorforcePpo(OnPolicyLearner):
    """PPO from Tensorforce, which receives each trajectory as one episode.

    Attributes:
        tensorforce_agent: The library's agent.
    """

    def __init__(self, config: TensorforcePpoConfig, spec: LearnerSpec) -> None:
        """Seed TensorFlow and create the agent.

        Args:
            config: The hyperparameters.
            spec: The learning problem.
        """
        super().__init__(config.update_every, spec)
        self._config = config
        hidden_layers = [{"type": "dense", "size": size, "activation": config.activation} for size in config.hidden]
        episodes_per_update = self._trajectories_per_update
        if spec.symmetry:
            episodes_per_update *= 2
        tf.random.set_seed(spec.seed)
        with seed_global_numpy_rng([spec.seed]):  # The orthogonal initializer draws from NumPy's global generator.
            self.tensorforce_agent = Agent.create(
                agent="ppo",
                states={
                    "type": "float",
                    "shape": (spec.observation_size,),
                    "min_value": -OBSERVATION_CLIP,
                    "max_value": OBSERVATION_CLIP,
                },
                actions={"type": "float", "shape": (spec.actuator_count,), "min_value": -1.0, "max_value": 1.0},
                max_episode_timesteps=config.segment,
                batch_size=episodes_per_update,
                network=hidden_layers,
                learning_rate=config.learning_rate,
                multi_step=config.steps,
                subsampling_fraction=1.0,  # TensorFlow's random state cannot be saved, so an update draws no samples
                likelihood_ratio_clipping=config.clip,
                entropy_regularization=config.entropy,
                discount=config.gamma,
                advantage_processing={"type": "batch_normalization"},
                baseline=hidden_layers,
                baseline_optimizer={
                    "optimizer": "adam",
                    "learning_rate": config.learning_rate,
                    "multi_step": _CRITIC_STEPS_PER_UPDATE,
                },
                state_preprocessing=None,
                config={"create_tf_assertions": False},
            )

    @override
    def update_networks(self, trajectories: list[Trajectory]) -> None:
        for trajectory in trajectories:
            last_terminal = _TERMINATED if trajectory.terminated else _TRUNCATED
            self.tensorforce_agent.experience(
                states=trajectory.observations[:-1],
                actions=trajectory.actions,
                terminal=np.where(trajectory.last_step_mask, last_terminal, _NOT_TERMINAL),
                reward=trajectory.rewards,
            )
        self.tensorforce_agent.update()

    @override
    def export_actor(self) -> NumpyMlp:
        arrays = {}
        for layer_index, sublayers in enumerate(self._get_actor_layers()):
            arrays[f"weights.{layer_index}"] = np.vstack([sublayer.weights.numpy().T for sublayer in sublayers])
            arrays[f"biases.{layer_index}"] = np.concatenate([sublayer.bias.numpy() for sublayer in sublayers])
        return NumpyMlp(arrays, self._config.activation)

    @override
    def load_actor_weights(self, network: NumpyMlp) -> None:
        for layer_index, sublayers in enumerate(self._get_actor_layers()):
            weight_blocks = np.split(network.arrays[f"weights.{layer_index}"], len(sublayers))
            bias_blocks = np.split(network.arrays[f"biases.{layer_index}"], len(sublayers))
            for sublayer, weights, biases in zip(sublayers, weight_blocks, bias_blocks, strict=True):
                sublayer.weights.assign(weights.T)
                sublayer.bias.assign(biases)

    @override
    def state_dict(self) -> ArrayDict:
        values = {str(index): np.asarray(variable.numpy()) for index, variable in enumerate(self._get_variables())}
        return super().state_dict() | add_key_prefix("variables", values)

    @override
    def load_state_dict(self, state: ArrayDict) -> None:
        super().load_state_dict(state)
        values = select_by_prefix("variables", state)
        for index, variable in enumerate(self._get_variables()):
            variable.assign(values[str(index)])

    def _get_actor_layers(self) -> list[list[Any]]:
        """Return the sublayers of each layer. The output layer has two: for the mean and the standard deviation."""
        policy = self.tensorforce_agent.model.policy
        distribution = policy.distributions.singleton()
        hidden_layers = [[layer] for layer in policy.network.layers if hasattr(layer, "weights")]
        return [*hidden_layers, [distribution.mean.linear, distribution.stddev.linear]]

    def _get_variables(self) -> list[Any]:
        """Return the model's variables and the optimizers' moments, which Keras stores separately."""
        model = self.tensorforce_agent.model
        variables = list(model.variables)
        for module in model.submodules:
            if hasattr(module, "tf_optimizer"):
                variables.extend(module.tf_optimizer.variables())
        return variables
