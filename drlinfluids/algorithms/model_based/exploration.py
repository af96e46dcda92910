"""The controller of training episodes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import override

import numpy as np

from drlinfluids.controllers.base import Controller
from drlinfluids.controllers.policy import Policy

_CORRELATION_TIME = 0.2  # in cycles
_MIN_NOISE_FRACTION = 0.05


@dataclass(frozen=True)
class UnsteadinessGauge:
    """Measures the change between two observations, relative to that of the uncontrolled flow.

    Attributes:
        basis: Maps the change of one agent's observation to a vector whose norm is the result, shape (channels, size).
        noise_variance: The part of the squared norm that is expected from sensor noise.
    """

    basis: np.ndarray
    noise_variance: float


class ColoredNoiseController(Controller):
    """Adds noise to a policy or to the neutral action. The noise is correlated in time, so that the flow responds."""

    def __init__(
        self,
        *,
        neutral_action: Sequence[float],
        noise_std: float,
        cycle_length: float,
        seed: Sequence[int],
        max_offset: float = 2.0,
        policy: Policy | None = None,
        gauge: UnsteadinessGauge | None = None,
    ) -> None:
        """Create a controller.

        Args:
            neutral_action: The action that leaves the flow unchanged.
            noise_std: The standard deviation of the noise.
            cycle_length: The time scale of the flow, in steps.
            seed: The seed of the noise.
            max_offset: The largest distance of an action from `neutral_action`.
            policy: The policy to which the noise is added, or None.
            gauge: If given, the noise shrinks with the flow's unsteadiness, so that data gathers near a steady state.
                It requires `policy`.
        """
        self._neutral_action = np.array(neutral_action)
        self._noise_std = noise_std
        self._correlation = np.exp(-1 / (_CORRELATION_TIME * cycle_length))
        self._seed = seed
        self._max_offset = max_offset
        self._policy = policy
        self._gauge = gauge
        self._rng = np.random.default_rng(seed)
        self._noise = np.zeros_like(self._neutral_action)
        self._previous_observation: np.ndarray | None = None

    @override
    def reset(self) -> None:
        self._rng = np.random.default_rng(self._seed)
        self._noise = self._rng.standard_normal(len(self._noise))
        self._previous_observation = None

    @override
    def __call__(self, observation: np.ndarray) -> np.ndarray:
        innovation = self._rng.standard_normal(len(self._noise))
        self._noise = self._correlation * self._noise + np.sqrt(1 - self._correlation**2) * innovation
        action = self._policy(observation) if self._policy else self._neutral_action
        action = action + self._noise_std * self._compute_noise_fraction(observation) * self._noise
        self._previous_observation = observation
        offset = (action - self._neutral_action).clip(-self._max_offset, self._max_offset)
        return (self._neutral_action + offset).clip(-1, 1).astype(np.float32)

    def _compute_noise_fraction(self, observation: np.ndarray) -> float:
        if not self._gauge or not self._policy:
            return 1.0
        if self._previous_observation is None:
            return _MIN_NOISE_FRACTION
        changes = self._policy.control_spec.split_observation(observation - self._previous_observation)
        variance = np.square(changes @ self._gauge.basis).sum(-1).mean() - self._gauge.noise_variance
        return min(1.0, _MIN_NOISE_FRACTION + float(np.sqrt(max(0, variance))))
