"""Training and evaluation use what the `step` and `reset` of a subclass or a Gymnasium wrapper return."""

import gymnasium
import numpy as np
import pytest
from gymnasium import wrappers
from helpers import SMALL_MODEL_BASED_OVERRIDES
from tutorials import CAVITY_CONTROL_TOML, copy_tutorial

from drlinfluids import InputError, ParallelOpenFOAM, RLOpenFOAM, evaluate, simulate, train
from drlinfluids.controllers.base import FunctionController
from drlinfluids.envs.wrappers import unwrap_env
from drlinfluids.training.reward_probe import run_reward_probe
from drlinfluids.training.rollout_worker import RolloutRequest, RolloutWorker

TRAINING_OVERRIDES = SMALL_MODEL_BASED_OVERRIDES | {"agent.actions": 18}


class ActionRewardEnv(RLOpenFOAM):
    """Its reward is 3 plus the action, which it then increases in place. It also doubles the observations."""

    def reset(self, **arguments):
        observation, info = super().reset(**arguments)
        return 2 * observation, info

    def step(self, action):
        reward = 3 + action[0]
        action += 0.125
        observation, _, _, truncated, info = super().step(action)
        return 2 * observation, reward, reward > 3.4, truncated, info


class ObservationScaler(gymnasium.Wrapper):
    def step(self, action):
        observation, *other_values = self.env.step(action)
        observation *= 2
        return observation, *other_values


class ActionInverter(gymnasium.Wrapper):
    def step(self, action):
        return self.env.step(-action)


class ActionRepeater(gymnasium.Wrapper):
    def step(self, action):
        self.env.step(action)
        return self.env.step(action)


@pytest.fixture(scope="module")
def case_directory(tmp_path_factory):
    return copy_tutorial("cavity", tmp_path_factory.mktemp("case"), CAVITY_CONTROL_TOML)


@pytest.fixture(scope="module")
def plain_env(case_directory):
    return RLOpenFOAM(case_directory)


def wrap_with_offset(env, offset):
    return wrappers.TransformReward(wrappers.TimeLimit(env, 5), lambda reward: reward + offset)


@pytest.fixture(scope="module")
def wrapped_run(plain_env, tmp_path_factory):
    return train(wrap_with_offset(plain_env, 100), out=tmp_path_factory.mktemp("run"), overrides=TRAINING_OVERRIDES)


def test_rollout_holds_what_subclass_returns(case_directory, plain_env):
    actions = iter([[0.25], [0.5], [0.25]])
    controller = FunctionController(lambda _: np.array(next(actions)))
    worker = RolloutWorker(ActionRewardEnv(case_directory))
    with worker.env, plain_env:
        rollout = worker.collect_rollout(RolloutRequest(0, 0, 8, 0, 8, controller, np.empty(0)))
        plain_observations = [plain_env.reset()[0], plain_env.step([0.375])[0], plain_env.step([0.625])[0]]
    assert rollout.terminated
    assert rollout.actions.tolist() == [[0.25], [0.5]]
    assert rollout.rewards.tolist() == [[3.25], [3.5]]
    assert rollout.history.rewards.tolist() == [3.25, 3.5]
    np.testing.assert_array_equal(rollout.observations, 2 * np.array(plain_observations))


def test_baseline_has_reward_of_subclass_and_no_actuation(case_directory, tmp_path):
    assert simulate(ActionRewardEnv(case_directory), out=tmp_path)["reward_mean"] == 3
    assert np.loadtxt(tmp_path / "uncontrolled_actions.csv", delimiter=",", skiprows=1)[:, 2].tolist() == [0] * 12


def test_step_defines_reward_of_case_without_one(case_directory):
    assert simulate(ActionRewardEnv(case_directory, overrides={"reward.terms": []}))["reward_mean"] == 3


def test_training_uses_reward_of_wrapper(wrapped_run):
    rewards = [float(row["reward_mean"]) for row in wrapped_run.learning_curve]
    assert rewards == pytest.approx([100] * len(rewards), abs=1)
    assert wrapped_run.evaluation["reward_mean"] == pytest.approx(100, abs=1)


def test_baseline_has_reward_of_wrapper_over_whole_episode(wrapped_run, plain_env):
    expected = simulate(plain_env)["reward_mean"] + 100
    assert wrapped_run.evaluation["baseline"]["reward_mean"] == pytest.approx(expected, abs=1e-9)


def test_evaluation_ends_at_time_limit_of_wrapper(wrapped_run):
    assert len((wrapped_run.path / "controlled_actions.csv").read_text().splitlines()) == 1 + 5


def test_evaluate_with_wrappers_reproduces_stored_reward(wrapped_run, plain_env):
    result = evaluate(wrapped_run, case=wrap_with_offset(plain_env, 100))
    assert result["reward_mean"] == pytest.approx(wrapped_run.evaluation["reward_mean"])


def test_evaluate_without_wrappers_names_them(wrapped_run):
    with pytest.raises(InputError, match="TransformReward, TimeLimit"):
        evaluate(wrapped_run)


@pytest.mark.usefixtures("disable_report")
def test_resume_accepts_same_reward(wrapped_run, plain_env):
    assert train(wrap_with_offset(plain_env, 100), out=wrapped_run, resume=True).evaluation["actions"] == 18


@pytest.mark.usefixtures("disable_report")
def test_resume_rejects_edited_reward(wrapped_run, plain_env):
    with pytest.raises(InputError, match="the reward changed"):
        train(wrap_with_offset(plain_env, 101), out=wrapped_run, resume=True)


def test_parallel_env_returns_reward_and_truncation_of_wrapper(plain_env):
    env = ParallelOpenFOAM(wrappers.TransformReward(wrappers.TimeLimit(plain_env, 1), lambda _: 7))
    env.reset()
    _, rewards, _, truncations, _ = env.step({"agent_0": [0.0]})
    env.close()
    assert (rewards, truncations, env.agents) == ({"agent_0": 7}, {"agent_0": True}, [])


@pytest.mark.parametrize(
    ("create_wrapper", "expected_message"),
    [
        (wrappers.NormalizeObservation, "NormalizeObservation .* changes the observations"),
        (lambda env: wrappers.FrameStackObservation(env, 2), "FrameStackObservation .* changes the observations"),
        (
            lambda env: wrappers.RescaleAction(env, np.float32([0]), np.float32([1])),
            "RescaleAction .* changes the actions",
        ),
        (wrappers.NormalizeReward, "NormalizeReward"),
        (wrappers.Autoreset, "Autoreset"),
        (ObservationScaler, "ObservationScaler .* changes the observations"),
        (ActionInverter, "ActionInverter .* changes the actions"),
        (ActionRepeater, "ActionRepeater .* solves 2 control periods"),
    ],
)
@pytest.mark.usefixtures("disable_report")
def test_train_names_unsupported_wrapper(create_wrapper, expected_message, plain_env, tmp_path):
    with pytest.raises(InputError, match=expected_message):
        train(create_wrapper(plain_env), out=tmp_path)
    assert list(tmp_path.iterdir()) == []


def test_result_of_gymnasium_make_is_equivalent_to_its_environment():
    env = gymnasium.make("drlinfluids.envs:drlinfluids/Cylinder-v0", render_mode=None)
    assert unwrap_env(env) is env.unwrapped


@pytest.mark.usefixtures("disable_report")
def test_train_rejects_other_environment():
    with pytest.raises(InputError, match="case must be"):
        train(gymnasium.make("CartPole-v1"))


def test_reward_probe_tolerates_subclass_that_repeats_actions(case_directory):
    class RepeatingEnv(RLOpenFOAM):
        def step(self, action):
            super().step(action)
            return super().step(action)

    assert run_reward_probe(RepeatingEnv(case_directory), None)["rewards"] is None
