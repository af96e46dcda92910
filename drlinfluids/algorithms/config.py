"""An agent's hyperparameters and training schedule. docs/agents.md describes each key."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from drlinfluids.common.numpy_mlp import ActivationName
from drlinfluids.config.loader import BaseConfig, HiddenLayerSizes, NonNegativeFloat, PositiveInt, UnitInterval

_MAX_COEFFICIENT = 1e6
_MAX_SAMPLES_PER_UPDATE = 10_000_000

BatchSize = Annotated[int, Field(ge=1, le=100_000)]
RepeatCount = Annotated[int, Field(ge=1, le=10_000)]
PositiveCoefficient = Annotated[float, Field(gt=0, le=_MAX_COEFFICIENT)]


class AgentConfig(BaseConfig):
    """The training schedule of any algorithm. Step counts are totals over all environments, except for `segment`.

    Attributes:
        algorithm: Name of the learning algorithm.
        envs: Number of parallel environments.
        actions: Maximum number of steps.
        segment: Number of steps in one rollout.
        random_actions: Number of warm-up steps.
        trial_every: Number of steps between two evaluation episodes.
        patience: Number of steps without an improvement after which training stops.
        tolerance: Smallest improvement that counts, as a fraction of the best score's gain over the baseline.
    """

    algorithm: str
    envs: Annotated[int, Field(ge=1, le=1024)]
    actions: PositiveInt
    segment: PositiveInt
    random_actions: PositiveInt
    trial_every: PositiveInt
    patience: PositiveInt
    tolerance: NonNegativeFloat


class NetworkAgentConfig(AgentConfig):
    """The keys of all algorithms that train a neural network as their policy.

    Attributes:
        hidden: Size of each hidden layer.
        activation: Activation function of the hidden layers.
        layer_norm: Whether the hidden layers use layer normalization.
        learning_rate: Learning rate of Adam.
        gamma: Discount factor.
        reward_scale: Factor on the rewards that the learner receives.
        mirror: Whether to augment the data with the symmetry `flow.mirror` of the case.
        hints: Whether to add auxiliary terms to the reward in training.
        features: Maximum number of principal components of the readings; 0 disables the projection.
    """

    hidden: HiddenLayerSizes
    activation: ActivationName
    layer_norm: bool
    learning_rate: Annotated[float, Field(gt=0, le=1)]
    gamma: UnitInterval
    reward_scale: PositiveCoefficient
    mirror: bool
    hints: bool = True
    features: Annotated[int, Field(ge=0, le=1_000_000)] = 0


class ModelFreeConfig(NetworkAgentConfig):
    """The keys that all model-free algorithms have.

    Attributes:
        averaging: Time constant, in steps, of the moving average of the weights that is evaluated.
    """

    averaging: PositiveInt


class SacConfig(ModelFreeConfig):
    """The keys of Tianshou's soft actor-critic.

    Attributes:
        batch: Number of samples in a gradient step.
        tau: Update rate of the target critics, for each critic update.
        n_step: Number of steps in a return.
        updates: Number of critic updates for each environment step.
        actor_every: Number of critic updates for each actor update.
        target_entropy: Target entropy for each actuator.
        initial_alpha: Initial entropy coefficient.
        replay: Capacity of the replay buffer, in transitions.
    """

    algorithm: Literal["sac"]
    batch: BatchSize
    tau: UnitInterval
    n_step: RepeatCount
    updates: Annotated[float, Field(gt=0, le=1000)]
    actor_every: PositiveInt
    target_entropy: Annotated[float, Field(ge=-_MAX_COEFFICIENT, le=_MAX_COEFFICIENT)]
    initial_alpha: PositiveCoefficient
    replay: PositiveInt

    @model_validator(mode="after")
    def _validate_sample_count(self) -> Self:
        # The batches of all critic updates before one actor update are sampled at once.
        if self.batch * self.actor_every > _MAX_SAMPLES_PER_UPDATE:
            raise ValueError(f"batch times actor_every must not exceed {_MAX_SAMPLES_PER_UPDATE:,}")
        return self


class PpoConfig(ModelFreeConfig):
    """The keys of Tianshou's proximal policy optimization.

    Attributes:
        update_every: Number of rollouts in an update.
        batch: Number of samples in a gradient step.
        epochs: Number of passes over the data in an update.
        clip: Clipping range of the likelihood ratio.
        entropy: Entropy coefficient.
        gae_lambda: Lambda of the generalized advantage estimate.
        initial_std: Initial standard deviation of the Gaussian.
    """

    algorithm: Literal["ppo"]
    update_every: Annotated[int, Field(ge=1, le=100_000)]
    batch: BatchSize
    epochs: RepeatCount
    clip: PositiveCoefficient
    entropy: Annotated[float, Field(ge=0, le=_MAX_COEFFICIENT)]
    gae_lambda: UnitInterval
    initial_std: PositiveCoefficient


class TensorforcePpoConfig(ModelFreeConfig):
    """The keys of Tensorforce's proximal policy optimization.

    Attributes:
        update_every: Number of rollouts in an update.
        steps: Number of gradient steps in an update.
        clip: Clipping range of the likelihood ratio.
        entropy: Entropy coefficient.
    """

    algorithm: Literal["tensorforce-ppo"]
    activation: Literal["relu", "tanh"]
    layer_norm: Literal[False]
    update_every: Annotated[int, Field(ge=1, le=100_000)]
    steps: RepeatCount
    clip: PositiveCoefficient
    entropy: Annotated[float, Field(ge=0, le=_MAX_COEFFICIENT)]
