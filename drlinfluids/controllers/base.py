"""The interface of controllers, on which rollout workers and evaluation episodes depend."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, override

import numpy as np


class Controller(Protocol):
    """A control law for the whole environment, which may keep state between the steps of an episode.

    An implementation must be picklable, because it may be sent to a cluster worker.
    """

    def reset(self) -> None:
        """Restore the initial state. This is called at the start of each episode."""

    def __call__(self, observation: np.ndarray) -> np.ndarray | None:
        """Compute the action for the next period.

        Args:
            observation: The observation of `RLOpenFOAM`, with shape (channels,).

        Returns:
            An action in [-1, 1] with shape (actuators,), or None for the neutral action.
        """


@dataclass(frozen=True)
class FunctionController(Controller):
    """A controller without state, which is defined by a plain function.

    Attributes:
        function: Maps an observation to an action, or to None for the neutral action.
    """

    function: Callable[[np.ndarray], np.ndarray | None]

    @override
    def reset(self) -> None:
        pass

    @override
    def __call__(self, observation: np.ndarray) -> np.ndarray | None:
        return self.function(observation)


def _select_neutral_action(_observation: np.ndarray) -> None:
    return None


#: The controller of the uncontrolled flow.
NEUTRAL_CONTROLLER = FunctionController(_select_neutral_action)
