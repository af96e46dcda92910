"""Several agents that share one policy, on the convection case."""

import numpy as np
import onnxruntime
import pytest
from helpers import SHORT_ROUND_OVERRIDES
from pettingzoo.test import parallel_api_test

from drlinfluids import InputError, ParallelOpenFOAM, export, train

SHORT_CONVECTION_OVERRIDES = {"flow.warm_up": 2, "control.episode": 6, "evaluation.actions": 6}
AGENT_COUNT = 12


@pytest.fixture(scope="module")
def parallel_env():
    """An environment in which each agent has its own reward term."""
    terms = [{"sensor": AGENT_COUNT + index, "weight": 1, "agent": index} for index in range(AGENT_COUNT)]
    env = ParallelOpenFOAM("convection", overrides=SHORT_CONVECTION_OVERRIDES | {"reward.terms": terms})
    with env.env:
        yield env


@pytest.fixture(scope="module")
def shared_policy_run(tmp_path_factory):
    agent_overrides = {"agent.random_actions": 12, "agent.segment": 6, "agent.hidden": [16], "agent.trial_every": 12}
    run_directory = tmp_path_factory.mktemp("shared_policy")
    return train(
        "convection",
        out=run_directory,
        actions=30,
        overrides=SHORT_CONVECTION_OVERRIDES | SHORT_ROUND_OVERRIDES | agent_overrides,
    )


def step_with_agent_3_only(env):
    env.reset()
    observations, rewards, *_ = env.step({name: [float(name == "agent_3")] for name in env.agents})
    return observations, rewards


def test_parallel_env_passes_pettingzoo_api_test(parallel_env):
    parallel_api_test(parallel_env, num_cycles=8)


def test_parallel_env_returns_separate_rewards(parallel_env):
    observations, rewards = step_with_agent_3_only(parallel_env)
    expected = pytest.approx(observations["agent_3"][6:9].mean())
    assert rewards["agent_3"] == expected
    assert rewards["agent_9"] != expected


def test_parallel_env_applies_zero_mean_actuation(parallel_env):
    observations, _ = step_with_agent_3_only(parallel_env)
    assert observations["agent_3"][-1] > 0 > observations["agent_4"][-1]
    assert parallel_env.env.actuation.sum() == pytest.approx(0)


@pytest.mark.parametrize("arguments", [{"mesh": "fine"}, {"overrides": {"control.episode": 3}}])
def test_parallel_env_rejects_case_arguments_for_existing_env(parallel_env, arguments):
    with pytest.raises(InputError, match="cannot be applied to an existing environment"):
        ParallelOpenFOAM(parallel_env.env, **arguments)


def test_evaluation_without_forces_reports_only_rewards(shared_policy_run):
    assert shared_policy_run.evaluation["cd_mean"] is None
    assert shared_policy_run.evaluation["baseline"]["reward_mean"] < -0.9


def test_shared_policy_joint_action_matches_per_agent_actions(shared_policy_run, parallel_env):
    policy = shared_policy_run.policy
    agent_observations, _ = parallel_env.reset()
    joint_observation, _ = parallel_env.env.reset()
    expected = [policy.act(observation)[0] for observation in agent_observations.values()]
    np.testing.assert_allclose(policy(joint_observation), expected, atol=1e-6)


def test_shared_policy_onnx_export_matches_joint_action(shared_policy_run, parallel_env):
    joint_observation, _ = parallel_env.env.reset()
    session = onnxruntime.InferenceSession(export(shared_policy_run)["path"])
    actions, wall_temperatures = session.run(None, {"observation": joint_observation[None]})
    joint_action = shared_policy_run.policy(joint_observation)
    expected = joint_action - joint_action.mean()  # control.zero_mean
    np.testing.assert_allclose(actions[0], expected, atol=1e-4)
    np.testing.assert_allclose((wall_temperatures[0] - 301) / 0.75, expected, atol=1e-4)


def test_shared_policy_rejects_different_agents(tmp_path):
    overrides = SHORT_CONVECTION_OVERRIDES | {"sensors.3.history": 2, "flow.mirror": None}
    with pytest.raises(InputError, match="requires identical agents"):
        train("convection", out=tmp_path, overrides=overrides)
