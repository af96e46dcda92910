"""Each library's learner on a toy task, and its exported policy compared with the library's own actions."""

from dataclasses import dataclass, replace
from functools import partial
from pkgutil import resolve_name

import numpy as np
import onnxruntime
import pytest
import torch

from drlinfluids import Policy
from drlinfluids.algorithms.config import AgentConfig
from drlinfluids.algorithms.learner import Learner, LearnerRollout, LearnerSpec
from drlinfluids.algorithms.presets import load_agent_config
from drlinfluids.algorithms.registry import ALGORITHMS
from drlinfluids.common.torch_utils import use_seeded_single_thread
from drlinfluids.controllers.onnx_export import save_onnx
from drlinfluids.controllers.policy import ObservationNormalizer
from drlinfluids.envs.spec import ActuatorSpec, ControlSpec, SensorSpec

ACTUATOR_LIMIT = 3.0
CONTROL_SPEC = ControlSpec(
    sensors=(SensorSpec("U", points=[[0, 0]], component_count=2, history_length=1),),
    actuators=(ActuatorSpec("jet", -ACTUATOR_LIMIT, ACTUATOR_LIMIT),),
    period=1.0,
    reference_length=1.0,
)
LEARNER_SPEC = LearnerSpec(observation_size=3, actuator_count=1, symmetry=None, seed=0)
NORMALIZER = ObservationNormalizer(mean=np.float32([0.1, 0, 0]), scale=np.float32([0.5, 0.5, 2]))
TEST_OBSERVATIONS = np.random.default_rng(2).normal(0, 3, (50, 3)).astype(np.float32)
OVERRIDES_BY_PRESET = {
    "sac": {"hidden": [32, 32], "gamma": 0.5},
    "ppo": {"hidden": [32], "gamma": 0.5, "update_every": 4, "learning_rate": 0.003, "batch": 100},
    "tensorforce-ppo": {"hidden": [32], "gamma": 0.5, "update_every": 4, "learning_rate": 0.002},
}
EPISODE_COUNTS_BY_PRESET = {"sac": 20, "ppo": 80, "tensorforce-ppo": 100}


@dataclass(frozen=True)
class ToyTrainingResult:
    config: AgentConfig
    learner: Learner  # the resume test trains it further
    policy: Policy  # saved and loaded again
    reference_actions: np.ndarray  # for TEST_OBSERVATIONS, from the same weights as `policy`


def run_toy_episode(select_action, rng, step_count=50):
    """Simulate an unstable scalar state. An observation is the state, a noise reading, and the previous action."""
    observations = [rng.uniform(-1, 1, (1, 3)).astype(np.float32)]
    actions = []
    for _ in range(step_count):
        action = select_action(observations[-1])
        state = np.clip(1.1 * observations[-1][0, 0] + 0.6 * action[0, 0] + rng.normal(0, 0.1), -1, 1)
        observations.append(np.float32([[state, rng.normal(), action[0, 0]]]))
        actions.append(action)
    rewards = -np.abs(np.array(observations)[1:, :, 0])
    return LearnerRollout(np.array(observations), np.array(actions), rewards)


def compute_mean_reward(select_action):
    return run_toy_episode(select_action, np.random.default_rng(1), step_count=500).rewards.mean()


def create_learner(config):
    (class_path,) = ALGORITHMS[config.algorithm].implementation.args
    return resolve_name(class_path)(config, LEARNER_SPEC)


def export_policy(learner, config):
    return Policy(learner.export_actor(), NORMALIZER, CONTROL_SPEC, ALGORITHMS[config.algorithm].std_parameterization)


def train_on_toy_task(learner, config, episode_count, seed):
    rng = np.random.default_rng(seed)
    for _ in range(episode_count):
        rollout = run_toy_episode(partial(export_policy(learner, config).sample_action, rng=rng), rng)
        learner.add_rollout(replace(rollout, observations=NORMALIZER(rollout.observations)))
        while learner.run_update():
            pass
    return export_policy(learner, config)


def predict_reference_actions(learner, config):
    """Compute the deterministic actions for TEST_OBSERVATIONS with the learner's library, without any export."""
    observations = NORMALIZER(TEST_OBSERVATIONS)
    match config.algorithm:
        case "sac":
            with torch.no_grad():
                mean, _ = learner.tianshou_algorithm.policy.actor(torch.from_numpy(observations)).chunk(2, dim=1)
            return torch.tanh(mean).numpy()
        case "ppo":
            actions = [learner.tianshou_algorithm.policy.compute_action(row) for row in observations]
            return np.reshape(actions, (len(observations), -1))
        case "tensorforce-ppo":
            agent = learner.tensorforce_agent
            return np.array([agent.act(states=row, independent=True, deterministic=True) for row in observations])
    raise ValueError(f"No reference computation for algorithm {config.algorithm!r}.")


@pytest.fixture(scope="module", params=OVERRIDES_BY_PRESET)
def training_result(request, tmp_path_factory):
    config = load_agent_config(request.param, {}, OVERRIDES_BY_PRESET[request.param])
    policy_directory = tmp_path_factory.mktemp("policy")
    with use_seeded_single_thread(0):
        learner = create_learner(config)
        policy = train_on_toy_task(learner, config, EPISODE_COUNTS_BY_PRESET[request.param], seed=0)
        reference_actions = predict_reference_actions(learner, config)
    policy.save(policy_directory / "policy.safetensors")
    return ToyTrainingResult(config, learner, Policy.load(policy_directory), reference_actions)


def test_toy_task_has_low_reward_without_control():
    assert compute_mean_reward(lambda _: np.zeros((1, 1))) < -0.7


def test_learner_learns_toy_task(training_result):
    assert compute_mean_reward(training_result.policy) > -0.15


def test_exported_policy_matches_library_actions(training_result):
    actions = training_result.policy(TEST_OBSERVATIONS)
    np.testing.assert_allclose(actions, training_result.reference_actions, atol=1e-5)


def test_onnx_model_matches_library_actions(training_result, tmp_path):
    save_onnx(training_result.policy, tmp_path / "policy.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "policy.onnx")
    actions, actuator_values = session.run(None, {"observation": TEST_OBSERVATIONS})
    np.testing.assert_allclose(actions, training_result.reference_actions, atol=1e-5)
    np.testing.assert_allclose(actuator_values / ACTUATOR_LIMIT, training_result.reference_actions, atol=1e-5)


def test_load_actor_weights_reproduces_library_actions(training_result):
    with use_seeded_single_thread(1):
        warm_started = create_learner(training_result.config)
        warm_started.load_actor_weights(training_result.policy.network)
        actions = predict_reference_actions(warm_started, training_result.config)
    np.testing.assert_allclose(actions, training_result.reference_actions, atol=1e-5)


def test_load_state_dict_continues_training_identically(training_result):
    learner = training_result.learner
    config = training_result.config
    with use_seeded_single_thread(1):
        train_on_toy_task(learner, config, episode_count=1, seed=3)  # leaves a pending trajectory in the PPO learners
        state = {key: array.copy() for key, array in learner.state_dict().items()}
        uninterrupted_policy = train_on_toy_task(learner, config, episode_count=3, seed=4)
        resumed_learner = create_learner(config)
        resumed_learner.load_state_dict(state)
        resumed_policy = train_on_toy_task(resumed_learner, config, episode_count=3, seed=4)
    expected = uninterrupted_policy(TEST_OBSERVATIONS)
    np.testing.assert_allclose(resumed_policy(TEST_OBSERVATIONS), expected, atol=1e-6)
    assert np.abs(expected - training_result.reference_actions).max() > 1e-4  # the comparison includes an update


def test_same_seed_gives_same_initial_weights(training_result):
    networks = []
    for _ in range(2):
        with use_seeded_single_thread(0):
            networks.append(create_learner(training_result.config).export_actor())
        np.random.random()  # noqa: NPY002  # the state of the caller's global generator must not matter
    np.testing.assert_equal(networks[0].arrays, networks[1].arrays)


def test_pending_trajectory_stays_terminated_after_load_state_dict():
    config = load_agent_config("ppo", {}, OVERRIDES_BY_PRESET["ppo"])
    rollout = run_toy_episode(lambda _: np.zeros((1, 1), np.float32), np.random.default_rng(0))
    trajectories = []
    with use_seeded_single_thread(0):
        learner = create_learner(config)
        for terminated in (False, True, False, False):
            learner.add_rollout(replace(rollout, terminated=terminated))
        resumed_learner = create_learner(config)
        resumed_learner.load_state_dict(learner.state_dict())
    resumed_learner.update_networks = trajectories.extend
    resumed_learner.run_update()
    assert [trajectory.terminated for trajectory in trajectories] == [False, True, False, False]


@pytest.mark.parametrize(("terminated", "expect_same_weights"), [(True, True), (False, False)])
def test_ppo_update_uses_last_observation_only_without_termination(terminated, expect_same_weights):
    config = load_agent_config("ppo", {}, OVERRIDES_BY_PRESET["ppo"] | {"update_every": 1})
    rollout = run_toy_episode(lambda observation: np.tanh(observation[:, :1]), np.random.default_rng(0))
    weights = []
    for last_observation in (-5, 5):
        rollout.observations[-1] = last_observation
        with use_seeded_single_thread(0):
            learner = create_learner(config)
            learner.add_rollout(replace(rollout, terminated=terminated))
            learner.run_update()
        weights.append(learner.export_actor().arrays["weights.0"])
    assert np.array_equal(*weights) == expect_same_weights
