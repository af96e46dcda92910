"""Double DQN with experience replay, as in sections 2.2 to 3.5 of Lim et al. (2024)."""

import copy

import numpy as np
import torch

from drlinfluids.common.array_file import ArrayDict, add_key_prefix, select_by_prefix
from drlinfluids.common.numpy_mlp import NumpyMlp
from drlinfluids.common.torch_utils import (
    CheckpointComponent,
    build_mlp,
    get_torch_state,
    load_torch_state,
    to_numpy_mlp,
)
from drlinfluids.mesher.rl.config import MesherTrainingConfig
from drlinfluids.mesher.rl.episodes import MeshingEpisode
from drlinfluids.mesher.rl.replay_buffer import LayerReplayBuffer

_REWARD_SCALE = 0.1  # keeps Q-values near 1, the scale of an untrained network's outputs
_HUBER_DELTA = 0.5
_MIXED_UPDATE_INTERVAL = 2  # episode steps per gradient step


class DoubleDqn:
    """The online and target Q-networks, their optimizer and the replay buffer."""

    def __init__(self, config: MesherTrainingConfig, input_size: int, max_node_count: int) -> None:
        """Initialize the networks from torch's global random number generator.

        Args:
            config: The hyperparameters.
            input_size: The length of a state.
            max_node_count: The largest number of nodes in a training outline.
        """
        output_size = config.scheme.output_size
        self._config = config
        self._online_network = build_mlp(input_size, config.hidden, output_size, config.activation)
        self._target_network = copy.deepcopy(self._online_network).requires_grad_(False)
        self._optimizer = torch.optim.Adam(self._online_network.parameters(), config.learning_rate, fused=True)
        self._replay_buffer = LayerReplayBuffer(config.replay, max_node_count, input_size, output_size)
        self._checkpoint_components: dict[str, CheckpointComponent] = {
            "online/": self._online_network,
            "target/": self._target_network,
            "adam/": self._optimizer,
        }

    def learn_from_episode(self, episode: MeshingEpisode, episode_number: int, rng: np.random.Generator) -> None:
        """Store an episode, and run the gradient steps and target updates that are due after it.

        Args:
            episode: The latest training episode.
            episode_number: Its number, starting at 1, for the learning rate schedule and hard target updates.
            rng: The random number generator for sampling minibatches.
        """
        config = self._config
        step_count, node_count = episode.rewards.shape
        self._replay_buffer.add_episode(episode)
        if config.learning_rate_half_life is not None:
            decay = 0.5 ** (episode_number / config.learning_rate_half_life)
            self._optimizer.param_groups[0]["lr"] = config.learning_rate * decay

        if config.training == "node-wise":
            self._train_node_wise(node_count, rng)
        for step_index in range(step_count):
            if config.training == "layer-wise":
                self._train_layer_wise(node_count, rng)
            elif config.training == "mixed" and step_index % _MIXED_UPDATE_INTERVAL == 0:
                self._train_mixed(rng)
            if config.target_update == "soft":
                self._update_target_network(config.tau)
        if config.target_update == "hard" and episode_number % config.hard_every == 0:
            self._update_target_network(1.0)

    def export_network(self) -> NumpyMlp:
        """Return a NumPy copy of the online network."""
        return to_numpy_mlp(self._online_network, self._config.activation)

    def state_dict(self) -> ArrayDict:
        """Return the networks, the optimizer state and the replay buffer under their keys in a checkpoint."""
        replay_arrays = add_key_prefix("replay", self._replay_buffer.state_dict())
        return get_torch_state(self._checkpoint_components) | replay_arrays

    def load_state_dict(self, arrays: ArrayDict) -> None:
        """Restore the networks, the optimizer state and the replay buffer.

        Args:
            arrays: A result of `state_dict`.
        """
        load_torch_state(self._checkpoint_components, arrays)
        self._replay_buffer.load_state_dict(select_by_prefix("replay", arrays))

    def _train_node_wise(self, node_count: int, rng: np.random.Generator) -> None:
        """Run one gradient step per node index, all on the same sample of layers (equation 24)."""
        layer_indices = self._sample_layer_indices(rng)
        td_errors = [
            self._run_gradient_step(layer_indices, np.full(len(layer_indices), node_index))
            for node_index in rng.permutation(node_count)
        ]
        self._replay_buffer.update_priorities(layer_indices, np.mean(td_errors, axis=0))

    def _train_layer_wise(self, node_count: int, rng: np.random.Generator) -> None:
        """Run one gradient step on all nodes of a sample of layers (equation 23)."""
        layer_indices = self._sample_layer_indices(rng)
        node_indices = np.tile(np.arange(node_count), len(layer_indices))
        td_errors = self._run_gradient_step(np.repeat(layer_indices, node_count), node_indices)
        self._replay_buffer.update_priorities(layer_indices, td_errors.reshape(-1, node_count).mean(1))

    def _train_mixed(self, rng: np.random.Generator) -> None:
        """Run one gradient step on one random node of each layer in a sample."""
        layer_indices = self._sample_layer_indices(rng)
        node_indices = self._replay_buffer.sample_node_indices(layer_indices, rng)
        td_errors = self._run_gradient_step(layer_indices, node_indices)
        self._replay_buffer.update_priorities(layer_indices, td_errors)

    def _sample_layer_indices(self, rng: np.random.Generator) -> np.ndarray:
        return self._replay_buffer.sample_layer_indices(self._config.batch, self._config.prioritised, rng)

    def _run_gradient_step(self, layer_indices: np.ndarray, node_indices: np.ndarray) -> np.ndarray:
        """Apply equations 4 and 5, and return the absolute temporal-difference error of each transition."""
        scheme = self._config.scheme
        batch = self._replay_buffer.get_transitions(layer_indices, node_indices)
        with torch.no_grad():
            next_outputs = self._online_network(batch.next_states).numpy()
            next_actions = torch.from_numpy(scheme.select_greedy_actions(next_outputs))
            next_q_values = (self._target_network(batch.next_states) * next_actions).sum(1, keepdim=True)
            q_targets = _REWARD_SCALE * batch.rewards + self._config.gamma * batch.bootstrap_mask * next_q_values
        q_values = (self._online_network(batch.states) * batch.actions).sum(1, keepdim=True)
        td_errors = q_values - q_targets
        if scheme.kind == "paper":
            loss = td_errors.square().mean()
        else:
            # The rare penalties for folded cells must not dominate the small differences between good actions.
            loss = torch.nn.functional.huber_loss(td_errors, torch.zeros_like(td_errors), delta=_HUBER_DELTA)
        self._optimizer.zero_grad()
        loss.backward()
        self._optimizer.step()
        return td_errors.detach().abs().numpy()[:, 0]

    @torch.no_grad()
    def _update_target_network(self, tau: float) -> None:
        parameter_pairs = zip(self._target_network.parameters(), self._online_network.parameters(), strict=True)
        for target_parameter, online_parameter in parameter_pairs:
            target_parameter.lerp_(online_parameter, tau)
