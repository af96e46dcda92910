"""The states, actions and penalties of the mesher agent agree with Lim et al. (2024)."""

import numpy as np
import pytest

from drlinfluids.config.loader import read_preset
from drlinfluids.mesher import load_outline
from drlinfluids.mesher.geometry.front import to_complex
from drlinfluids.mesher.layers.marching import LayerSpec, create_initial_state
from drlinfluids.mesher.rl.agent import MesherAgent
from drlinfluids.mesher.rl.config import MesherTrainingConfig
from drlinfluids.mesher.rl.episodes import MeshingTask, run_episode

ONE_HOT_ACTIONS = np.eye(35)
HEART_NODE_COUNT = 34
HEART_TIP_INDEX = 17
LAYER_ENCODING_COLUMN = 18  # the sine of the layer number
COLLISION_LAYER_NUMBER = 12


class CollidingAgent(MesherAgent):
    """Moves every node along its normal, except that in one layer nodes 40 and 41 move toward each other."""

    def select_actions(self, states):
        action_indices = np.full(len(states), 2)
        if np.isclose(states[0, LAYER_ENCODING_COLUMN], np.sin(COLLISION_LAYER_NUMBER)):
            action_indices[40] = 4
            action_indices[41] = 0
        return ONE_HOT_ACTIONS[action_indices]


def load_scheme(preset_name):
    return MesherTrainingConfig.validate_config(read_preset(preset_name, "mesher"), preset_name).scheme


@pytest.fixture(scope="module")
def heart_state():
    return create_initial_state(to_complex(load_outline("heart")), LayerSpec(20, 0.005, 1.2, raw=True))


@pytest.fixture(scope="module")
def tip_displacements(heart_state):
    """The displacement of the heart's tip for each action."""
    scheme = load_scheme("paper")
    displacements = []
    for action in ONE_HOT_ACTIONS:
        actions = np.tile(action, (HEART_NODE_COUNT, 1))
        displacements.append(scheme.compute_displacements(heart_state, actions)[HEART_TIP_INDEX])
    return np.array(displacements)


@pytest.fixture(scope="module")
def collision_episode():
    task = MeshingTask(to_complex(load_outline("circle")), LayerSpec(20, 0.015, 1.2, raw=True))
    return run_episode(CollidingAgent(load_scheme("paper"), network=None), task, epsilon=0, rng=None)


@pytest.mark.parametrize(
    ("preset_name", "expected_size"), [("A1", 18), ("A2", 40), ("B1", 44), ("B2", 42), ("C1", 28), ("C7", 60)]
)
def test_state_size_matches_paper(heart_state, preset_name, expected_size):
    assert load_scheme(preset_name).compute_states(heart_state).shape == (HEART_NODE_COUNT, expected_size)


def test_action_step_lengths_match_paper(tip_displacements):
    np.testing.assert_allclose(np.abs(tip_displacements[::5]), 0.005 * np.arange(0.75, 2.3, 0.25))


def test_action_angles_match_paper(tip_displacements):
    # The heart's tip points down, and has an outer angle of 270 degrees.
    angles = np.degrees(np.angle(tip_displacements[:5] / -1j))
    np.testing.assert_allclose(angles, [-45, -22.5, 0, 22.5, 45], atol=1e-3)


def test_episode_ends_at_invalid_cell(collision_episode):
    assert collision_episode.valid_layer_count == COLLISION_LAYER_NUMBER - 1


def test_episode_penalizes_six_nodes_in_last_two_layers(collision_episode):
    rewards = collision_episode.rewards
    expected_indices = list(range(38, 44))
    assert np.flatnonzero(rewards[-1] == -20).tolist() == expected_indices
    assert np.flatnonzero(rewards[-2] == -10).tolist() == expected_indices
    assert (rewards < 0).sum() == 12
