"""The replay buffer of the mesher's DQN."""

from dataclasses import dataclass

import numpy as np
import torch

from drlinfluids.common.array_file import ArrayDict
from drlinfluids.mesher.rl.episodes import MeshingEpisode

_PRIORITY_EXPONENT = 0.6
_PRIORITY_OFFSET = 1e-3
_REWARD_COLUMN = -2
_HARD_EXAMPLE_STRIDE = 3
_HARD_EXAMPLE_CANDIDATE_COUNT = 12


@dataclass(frozen=True)
class TransitionBatch:
    """A minibatch of the transitions of single nodes, in float32.

    Attributes:
        states: Shape (batch_size, input_size).
        actions: Shape (batch_size, output_size).
        rewards: Shape (batch_size, 1).
        bootstrap_mask: 1 where the Q-target includes the next state's value and 0 elsewhere, shape (batch_size, 1).
        next_states: Shape (batch_size, input_size).
    """

    states: torch.Tensor
    actions: torch.Tensor
    rewards: torch.Tensor
    bootstrap_mask: torch.Tensor
    next_states: torch.Tensor


class LayerReplayBuffer:
    """A ring buffer in which each entry holds the transitions of all nodes of one layer.

    The layers of an episode are consecutive, so the next state of a transition is in the next entry. The last entry of
    an episode holds only its final state, and is never sampled.
    """

    def __init__(self, capacity: int, max_node_count: int, input_size: int, output_size: int) -> None:
        """Allocate an empty buffer.

        Args:
            capacity: The number of layers that the buffer holds.
            max_node_count: The largest number of nodes in a layer.
            input_size: The length of a state.
            output_size: The length of an action.
        """
        self._capacity = capacity
        self._input_size = input_size
        self._column_widths = [input_size, output_size, 1, 1]  # state, action, reward, bootstrap mask
        self._layers = np.zeros((capacity, max_node_count, sum(self._column_widths)), np.float32)
        self._node_counts = np.zeros(capacity, int)  # 0 for an entry that is empty or holds only a final state
        self._priorities = np.zeros(capacity)
        self._added_layer_count = 0

    def add_episode(self, episode: MeshingEpisode) -> None:
        """Store an episode with the highest current priority, overwriting the oldest layers if the buffer is full.

        Args:
            episode: The episode to store.
        """
        step_count, node_count = episode.rewards.shape
        indices = (self._added_layer_count + np.arange(step_count + 1)) % self._capacity
        step_indices = indices[:-1]
        final_index = indices[-1]
        initial_priority = self._priorities.max() or 1
        step_columns = [episode.actions, episode.rewards[..., None], episode.bootstrap_mask[..., None]]

        self._layers[indices, :node_count, : self._input_size] = episode.states
        self._layers[step_indices, :node_count, self._input_size :] = np.concatenate(step_columns, axis=-1)
        self._node_counts[step_indices] = node_count
        self._priorities[step_indices] = initial_priority

        self._layers[final_index, :, self._input_size :] = 0
        self._node_counts[final_index] = 0
        self._priorities[final_index] = 0
        self._added_layer_count += step_count + 1

    def sample_layer_indices(self, batch_size: int, use_priorities: bool, rng: np.random.Generator) -> np.ndarray:
        """Sample buffer indices with replacement.

        Args:
            batch_size: The number of indices.
            use_priorities: Whether to sample in proportion to the priorities instead of uniformly.
            rng: The random number generator.
        """
        if use_priorities:
            return rng.choice(self._capacity, batch_size, p=self._priorities / self._priorities.sum())
        return rng.choice(np.flatnonzero(self._node_counts), batch_size)

    def sample_node_indices(self, layer_indices: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Sample one node index for each layer.

        Most nodes are easy to mesh, so every third sample is the candidate with the lowest reward among several.

        Args:
            layer_indices: Buffer indices, shape (batch_size,).
            rng: The random number generator.
        """
        candidate_shape = (_HARD_EXAMPLE_CANDIDATE_COUNT, len(layer_indices))
        candidates = rng.integers(self._node_counts[layer_indices], size=candidate_shape)
        hard_candidates = candidates[:, ::_HARD_EXAMPLE_STRIDE]
        # Ranking by the previous step's reward keeps the selection independent of the sampled transition's outcome.
        previous_indices = layer_indices[::_HARD_EXAMPLE_STRIDE] - 1
        previous_rewards = self._layers[previous_indices, hard_candidates, _REWARD_COLUMN]
        hardest_nodes = np.take_along_axis(hard_candidates, previous_rewards.argmin(0)[None], axis=0)[0]
        node_indices = candidates[0]
        node_indices[::_HARD_EXAMPLE_STRIDE] = hardest_nodes
        return node_indices

    def get_transitions(self, layer_indices: np.ndarray, node_indices: np.ndarray) -> TransitionBatch:
        """Return one transition for each pair of a layer and a node.

        Args:
            layer_indices: Buffer indices, shape (batch_size,).
            node_indices: Node indices, which are taken modulo each layer's node count, shape (batch_size,).
        """
        node_indices = node_indices % self._node_counts[layer_indices]
        rows = torch.from_numpy(self._layers[layer_indices, node_indices])
        states, actions, rewards, bootstrap_mask = rows.split(self._column_widths, dim=1)
        next_states = self._layers[(layer_indices + 1) % self._capacity, node_indices, : self._input_size]
        return TransitionBatch(states, actions, rewards, bootstrap_mask, torch.from_numpy(next_states))

    def update_priorities(self, layer_indices: np.ndarray, td_errors: np.ndarray) -> None:
        """Set priorities by equation 6 of Lim et al. (2024).

        Args:
            layer_indices: Buffer indices, shape (batch_size,).
            td_errors: Absolute temporal-difference errors, shape (batch_size,).
        """
        self._priorities[layer_indices] = (td_errors + _PRIORITY_OFFSET) ** _PRIORITY_EXPONENT

    def state_dict(self) -> ArrayDict:
        """Return the contents of the buffer under their keys in a checkpoint."""
        return {
            "layers": self._layers[: self._added_layer_count],
            "nodes": self._node_counts,
            "priorities": self._priorities,
            "added": np.array(self._added_layer_count),
        }

    def load_state_dict(self, arrays: ArrayDict) -> None:
        """Restore the contents of the buffer.

        Args:
            arrays: A result of `state_dict`.
        """
        self._added_layer_count = int(arrays["added"])
        self._layers[: self._added_layer_count] = arrays["layers"]
        self._node_counts[:] = arrays["nodes"]
        self._priorities[:] = arrays["priorities"]
