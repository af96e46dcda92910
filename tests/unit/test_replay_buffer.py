"""The n-step returns, the reflection and the capacity of the replay buffer."""

import numpy as np
import pytest

from drlinfluids.algorithms.buffers import NStepReplayBuffer
from drlinfluids.algorithms.learner import LearnerRollout, LearnerSpec
from drlinfluids.common.torch_utils import use_seeded_single_thread
from drlinfluids.envs.symmetry import ReflectionSymmetry

SCALAR_SPEC = LearnerSpec(observation_size=1, actuator_count=1, symmetry=None, seed=0)


def make_scalar_rollout(rewards, terminated=False):
    """Return a rollout of one agent whose observations are 0, 1, 2, ... and whose actions are 10, 11, 12, ..."""
    observations = np.arange(len(rewards) + 1.0).reshape(-1, 1, 1)
    return LearnerRollout(observations, observations[:-1] + 10, np.reshape(rewards, (-1, 1)), terminated)


def get_rows(buffer):
    """Return (observation, action, next observation, return, discount) for each transition."""
    return buffer.state_dict()["rows"].tolist()


def test_returns_span_n_steps_or_rest_of_rollout():
    buffer = NStepReplayBuffer(SCALAR_SPEC, capacity=10, n_step=3, gamma=0.5)
    buffer.add_rollout(make_scalar_rollout([1, 2, 8, 16]))
    assert get_rows(buffer) == [
        [0, 10, 3, 1 + 1 + 2, 0.125],
        [1, 11, 4, 2 + 4 + 4, 0.125],
        [2, 12, 4, 8 + 8, 0.25],
        [3, 13, 4, 16, 0.5],
    ]


def test_returns_that_reach_terminal_state_do_not_bootstrap():
    buffer = NStepReplayBuffer(SCALAR_SPEC, capacity=10, n_step=3, gamma=0.5)
    buffer.add_rollout(make_scalar_rollout([1, 2, 8, 16], terminated=True))
    assert [row[-2:] for row in get_rows(buffer)] == [[4, 0.125], [10, 0], [16, 0], [16, 0]]


def test_each_agent_has_its_own_return():
    buffer = NStepReplayBuffer(SCALAR_SPEC, capacity=10, n_step=2, gamma=0.5)
    buffer.add_rollout(LearnerRollout(np.zeros((3, 2, 1)), np.zeros((2, 2, 1)), np.array([[1, 10], [2, 20]])))
    assert [row[-2] for row in get_rows(buffer)] == [2, 20, 2, 20]


def test_full_buffer_replaces_oldest_transitions():
    buffer = NStepReplayBuffer(SCALAR_SPEC, capacity=3, n_step=1, gamma=0.5)
    buffer.add_rollout(make_scalar_rollout([1, 2]))
    buffer.add_rollout(make_scalar_rollout([3, 4]))
    assert [row[-2] for row in get_rows(buffer)] == [4, 2, 3]


@pytest.mark.parametrize(
    ("field_name", "expected_original", "expected_reflection"),
    [
        ("observations", [1, 2, 3, 4, 5], [2, 1, -3, -5, -4]),
        ("actions", [0.25, 0.5], [-0.5, -0.25]),
        ("next_observations", [6, 7, 8, 9, 10], [7, 6, -8, -10, -9]),
        ("rewards", [3], [3]),
        ("discounts", [0.5], [0.5]),
    ],
)
def test_every_second_sample_is_reflected(field_name, expected_original, expected_reflection):
    # Two readings swap, the third changes its sign, and the two actuators do both.
    symmetry = ReflectionSymmetry(np.array([1, 0, 2, 4, 3]), np.float32([1, 1, -1, -1, -1]), actuator_count=2)
    buffer = NStepReplayBuffer(LearnerSpec(5, 2, symmetry, seed=0), capacity=10, n_step=1, gamma=0.5)
    buffer.add_rollout(LearnerRollout(np.arange(1.0, 11).reshape(2, 1, 5), np.array([[[0.25, 0.5]]]), np.array([[3]])))
    with use_seeded_single_thread(0):
        batch = buffer.sample_batch(4)
    assert getattr(batch, field_name).tolist() == [expected_reflection, expected_original] * 2
