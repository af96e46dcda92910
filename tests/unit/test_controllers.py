import pickle

import numpy as np
import pytest

from drlinfluids import Policy
from drlinfluids.common.numpy_mlp import NumpyMlp
from drlinfluids.controllers.base import NEUTRAL_CONTROLLER, FunctionController
from drlinfluids.controllers.exploration import RandomController, StochasticController
from drlinfluids.controllers.open_loop import OpenLoopController
from drlinfluids.controllers.policy import ObservationNormalizer
from drlinfluids.envs.spec import ActuatorSpec, ControlSpec, SensorSpec

# Agent 0 has the first sensor and the second actuator.
TWO_AGENT_SPEC = ControlSpec(
    sensors=tuple(SensorSpec("p", [[index, 0.0]], 1, 1, agent_index=index) for index in (0, 1)),
    actuators=tuple(ActuatorSpec("jet", -1, 1, agent_index=index) for index in (1, 0)),
    period=1.0,
    reference_length=1.0,
)
OBSERVATION = np.array([0.25, -0.5, 0, 0], np.float32)

# The mean is the agent's reading, and the standard deviation is exp(0) = 1.
POLICY = Policy(
    NumpyMlp({"weights.0": np.array([[1, 0], [0, 0]], np.float32), "biases.0": np.zeros(2, np.float32)}, "relu"),
    ObservationNormalizer(mean=np.zeros(2, np.float32), scale=np.ones(2, np.float32)),
    TWO_AGENT_SPEC,
)


@pytest.mark.parametrize(
    "controller",
    [
        NEUTRAL_CONTROLLER,
        FunctionController(np.tanh),
        OpenLoopController({}, np.array([[0.1, 0.2], [0.3, 0.4]])),
        POLICY,
        RandomController(TWO_AGENT_SPEC, seed=(1, 2)),
        StochasticController(POLICY, seed=(1, 2)),
    ],
    ids=lambda controller: type(controller).__name__,
)
def test_unpickled_controller_repeats_episode_after_reset(controller):
    controller.reset()
    expected_actions = [controller(OBSERVATION) for _ in range(2)]
    unpickled_controller = pickle.loads(pickle.dumps(controller))
    unpickled_controller.reset()
    np.testing.assert_equal([unpickled_controller(OBSERVATION) for _ in range(2)], expected_actions)


def test_open_loop_controller_returns_actions_in_order():
    controller = OpenLoopController({}, np.array([[0.1], [0.2]]))
    assert [controller(OBSERVATION).item() for _ in range(2)] == [0.1, 0.2]


def test_random_controller_draws_uniform_actions_in_agent_order():
    agent_actions = np.random.default_rng((1, 2)).uniform(-1, 1, 2).astype(np.float32)
    np.testing.assert_array_equal(RandomController(TWO_AGENT_SPEC, seed=(1, 2))(OBSERVATION), agent_actions[::-1])


def test_stochastic_controller_adds_noise_to_each_agents_mean():
    noise = np.random.default_rng((1, 2)).standard_normal(2, np.float32)
    expected = np.tanh([-0.5 + noise[1], 0.25 + noise[0]])
    np.testing.assert_allclose(StochasticController(POLICY, seed=(1, 2))(OBSERVATION), expected, rtol=1e-6)
