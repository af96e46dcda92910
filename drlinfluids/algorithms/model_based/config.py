"""The hyperparameters of the model-based algorithm. docs/model-based.md describes each key."""

from typing import Annotated, Literal

from pydantic import Field

from drlinfluids.algorithms.config import NetworkAgentConfig, RepeatCount
from drlinfluids.config.loader import HiddenLayerSizes

CycleCount = Annotated[float, Field(gt=0, le=100)]


class ModelBasedConfig(NetworkAgentConfig):
    """The keys of the model-based algorithm. A cycle is the measured time scale of the flow.

    Attributes:
        batch: Number of start states in a gradient step of the policy.
        ensemble: Number of dynamics models.
        model_hidden: Size of each hidden layer of a dynamics model.
        model_horizon: Length, in cycles, of the predictions on which the models are trained.
        model_steps: Number of gradient steps of the models in a round.
        policy_horizon: Length, in cycles, of the predictions on which the policy is trained.
        policy_steps: Number of gradient steps of the policy in a round.
        round_cycles: Number of cycles that are solved between two rounds of learning.
        exploration: Standard deviation of the exploration noise in the uncontrolled flow.
    """

    algorithm: Literal["model-based"]
    batch: Annotated[int, Field(ge=1, le=1024)]
    ensemble: Annotated[int, Field(ge=1, le=32)]
    model_hidden: HiddenLayerSizes
    model_horizon: CycleCount
    model_steps: RepeatCount
    policy_horizon: CycleCount
    policy_steps: RepeatCount
    round_cycles: CycleCount
    exploration: Annotated[float, Field(ge=0, le=1)]
