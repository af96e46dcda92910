"""The registry of learning algorithms. A new algorithm needs one entry here, and a preset that names it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, get_args

from drlinfluids.algorithms.base import Algorithm
from drlinfluids.algorithms.config import AgentConfig, PpoConfig, SacConfig, TensorforcePpoConfig
from drlinfluids.algorithms.model_based.algorithm import ModelBasedAlgorithm
from drlinfluids.algorithms.model_based.config import ModelBasedConfig
from drlinfluids.algorithms.model_free import ModelFreeAlgorithm
from drlinfluids.common.optional_libraries import require_extra
from drlinfluids.controllers.policy import StdParameterization
from drlinfluids.envs.control_problem import ControlProblem


@dataclass(frozen=True)
class AlgorithmEntry:
    """The registration of one algorithm.

    Attributes:
        config_class: The schema of its presets. The only value that it allows for ``algorithm`` is the name.
        implementation: A subclass of `Algorithm`, or a function with the parameters of its constructor.
        extra: The optional library that it requires, or None.
        recorded_libraries: The distributions whose versions run.json records in addition to the required ones.
        std_parameterization: The `Policy.std_parameterization` of its policies.
    """

    config_class: type[AgentConfig]
    implementation: Callable[[ControlProblem, Any, int, StdParameterization], Algorithm[Any]]
    extra: str | None = None
    recorded_libraries: tuple[str, ...] = ()
    std_parameterization: StdParameterization = "exp"

    @property
    def name(self) -> str:
        """The value of the key ``algorithm`` that selects this entry."""
        (name,) = get_args(self.config_class.model_fields["algorithm"].annotation)
        return str(name)


_ENTRIES = (
    AlgorithmEntry(config_class=ModelBasedConfig, implementation=ModelBasedAlgorithm),
    AlgorithmEntry(
        config_class=SacConfig,
        implementation=partial(ModelFreeAlgorithm, "drlinfluids.algorithms.tianshou.sac:TianshouSac"),
    ),
    AlgorithmEntry(
        config_class=PpoConfig,
        implementation=partial(ModelFreeAlgorithm, "drlinfluids.algorithms.tianshou.ppo:TianshouPpo"),
    ),
    AlgorithmEntry(
        config_class=TensorforcePpoConfig,
        implementation=partial(ModelFreeAlgorithm, "drlinfluids.algorithms.tensorforce.ppo:TensorforcePpo"),
        extra="tensorforce",
        recorded_libraries=("tensorforce", "tf-keras"),
        std_parameterization="softplus",
    ),
)

ALGORITHMS = {entry.name: entry for entry in _ENTRIES}


def create_algorithm(problem: ControlProblem, config: AgentConfig, seed: int) -> Algorithm[Any]:
    """Create the algorithm that a configuration names.

    Args:
        problem: The control problem to solve.
        config: The agent configuration.
        seed: Seed of the run.

    Raises:
        InputError: If the algorithm requires an optional library that is not installed.
    """
    entry = ALGORITHMS[config.algorithm]
    if entry.extra:
        require_extra(entry.extra)
    return entry.implementation(problem, config, seed, entry.std_parameterization)
