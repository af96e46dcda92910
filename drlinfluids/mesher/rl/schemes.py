"""The interface of a meshing scheme, which defines the state and the action of a node."""

from abc import abstractmethod

import numpy as np

from drlinfluids.config.loader import BaseConfig
from drlinfluids.mesher.layers.marching import MarchingState


class MeshingScheme(BaseConfig):
    """The state and action spaces of a mesher agent.

    An action is a vector of weights on the network outputs. The weighted sum of the outputs is the action's Q-value.
    """

    @property
    @abstractmethod
    def output_size(self) -> int:
        """The number of network outputs, which is also the length of an action."""

    @abstractmethod
    def compute_states(self, marching_state: MarchingState) -> np.ndarray:
        """Compute the network input of each node.

        Args:
            marching_state: The current front and the layer specification.

        Returns:
            States in float32, shape (node_count, input_size).
        """

    @abstractmethod
    def select_greedy_actions(self, network_outputs: np.ndarray) -> np.ndarray:
        """Select the best action of each node.

        Args:
            network_outputs: Outputs of the Q-network, shape (node_count, output_size).

        Returns:
            Actions, shape (node_count, output_size).
        """

    @abstractmethod
    def apply_exploration(self, actions: np.ndarray, epsilon: float, rng: np.random.Generator) -> np.ndarray:
        """Return a copy of `actions` in which a random subset is randomized.

        Args:
            actions: Greedy actions, shape (node_count, output_size).
            epsilon: The probability that a node explores.
            rng: The random number generator.
        """

    @abstractmethod
    def compute_displacements(self, marching_state: MarchingState, actions: np.ndarray) -> np.ndarray:
        """Convert actions to node displacements.

        Args:
            marching_state: The current front and the layer specification.
            actions: Actions, shape (node_count, output_size).

        Returns:
            Complex displacements, shape (node_count,).
        """
