"""Seeded stochastic controllers, with which training explores."""

from collections.abc import Sequence
from typing import override

import numpy as np

from drlinfluids.controllers.base import Controller
from drlinfluids.controllers.policy import Policy
from drlinfluids.envs.spec import ControlSpec


class RandomController(Controller):
    """Draws each action uniformly from [-1, 1]. `reset` restarts the random sequence."""

    def __init__(self, control_spec: ControlSpec, seed: Sequence[int]) -> None:
        """Create a controller.

        Args:
            control_spec: The layout of the actions. If there are several agents, they must be identical.
            seed: The seed of the actions.
        """
        self._control_spec = control_spec
        self._seed = seed
        self._rng = np.random.default_rng(seed)

    @override
    def reset(self) -> None:
        self._rng = np.random.default_rng(self._seed)

    @override
    def __call__(self, observation: np.ndarray) -> np.ndarray:
        spec = self._control_spec
        agent_actions = self._rng.uniform(-1, 1, (spec.agent_count, spec.agent_spec.actuator_count))
        return spec.merge_actions(agent_actions.astype(np.float32))


class StochasticController(Controller):
    """Samples each agent's action from the distribution of a policy. `reset` restarts the random sequence."""

    def __init__(self, policy: Policy, seed: Sequence[int]) -> None:
        """Create a controller.

        Args:
            policy: The policy to sample from.
            seed: The seed of the exploration noise.
        """
        self._policy = policy
        self._seed = seed
        self._rng = np.random.default_rng(seed)

    @override
    def reset(self) -> None:
        self._rng = np.random.default_rng(self._seed)

    @override
    def __call__(self, observation: np.ndarray) -> np.ndarray:
        spec = self._policy.control_spec
        return spec.merge_actions(self._policy.sample_action(spec.split_observation(observation), self._rng))
