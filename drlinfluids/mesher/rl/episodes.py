"""Meshing episodes. An episode adds layers without repair until the mesh is complete or a cell is invalid."""

from dataclasses import dataclass

import numpy as np

from drlinfluids.mesher.geometry.front import MarchingFront, shift_cyclic
from drlinfluids.mesher.geometry.quality import MeshQuality, find_invalid_cells
from drlinfluids.mesher.geometry.random_outlines import TRAINING_OUTLINE_GENERATORS, generate_random_outline
from drlinfluids.mesher.layers.marching import LayerSpec, MarchingState, create_initial_state
from drlinfluids.mesher.rl.agent import MesherAgent
from drlinfluids.mesher.rl.paper_scheme import PaperScheme

MAX_GENERATED_NODE_COUNT = 220

_PAPER_PENALTIES = (-20.0, -10.0)  # for the layer with an invalid cell, and for the layer before it
_GENERAL_PENALTY = -60.0  # lower than the return of any sequence of valid layers

# The general agent's reward shaping.
_MAX_QUALITY_REWARD = 10
_HEIGHT_DEVIATION_WEIGHT = 1.5
_CONCAVITY_THRESHOLD_RADIANS = 0.2
_CONTRACTION_THRESHOLD = 0.15  # the log ratio of an edge's lengths in successive fronts
_MAX_CONTRACTION = 2
_CONTRACTION_WEIGHT = 4

# The distribution of generated tasks.
_OUTLINE_KIND_PROBABILITIES = (0.1, 0.15, 0.22, 0.43, 0.1)  # in the order of TRAINING_OUTLINE_GENERATORS
_NODE_COUNT_RANGE = (40, MAX_GENERATED_NODE_COUNT)
_COARSE_NODE_COUNT_RANGE = (24, 48)
_COARSE_OUTLINE_PROBABILITY = 0.25
_FIRST_HEIGHT_RANGE = (0.0015, 0.01)
_THIN_FIRST_HEIGHT_RANGE = (1e-5, 1e-3)
_THIN_LAYER_PROBABILITY = 0.05
_GROWTH_RANGE = (1.1, 1.27)
_TOTAL_HEIGHT_RANGE = (0.35, 1.2)
_RAW_PROBABILITY = 0.55


@dataclass(frozen=True)
class MeshingTask:
    """The input of an episode.

    Attributes:
        nodes: The outline as complex numbers in counterclockwise order, shape (node_count,).
        layer_spec: The layers to build.
    """

    nodes: np.ndarray
    layer_spec: LayerSpec


@dataclass(frozen=True)
class MeshingEpisode:
    """The transitions of all nodes in an episode. One step builds one layer.

    Attributes:
        states: Network inputs, shape (step_count + 1, node_count, input_size).
        actions: Actions, shape (step_count, node_count, output_size).
        rewards: Training rewards, including shaping and penalties, shape (step_count, node_count).
        bootstrap_mask: Whether the Q-target includes the next state's value, shape (step_count, node_count).
        score: The sum of the mean quality rewards of the valid layers.
        valid_layer_count: The number of layers without an invalid cell.
    """

    states: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    bootstrap_mask: np.ndarray
    score: float
    valid_layer_count: int


def run_episode(agent: MesherAgent, task: MeshingTask, epsilon: float, rng: np.random.Generator) -> MeshingEpisode:
    """Build the layers of `task` until all are complete or one has an invalid cell.

    Args:
        agent: The policy.
        task: The outline and the layer specification.
        epsilon: The probability that a node explores.
        rng: The random number generator for exploration. It is unused if `epsilon` is 0.
    """
    scheme = agent.scheme
    uses_paper_rewards = isinstance(scheme, PaperScheme)
    layer_count = task.layer_spec.layer_count
    marching_state = create_initial_state(task.nodes, task.layer_spec)
    states = [scheme.compute_states(marching_state)]
    actions = []
    layer_rewards = []
    score = 0.0
    valid_layer_count = 0
    is_penalized = np.zeros(len(task.nodes), bool)

    while marching_state.layer_index < layer_count and not is_penalized.any():
        # This is the paper's sub-episode: the rewards are known only after every node has acted.
        layer_actions = agent.select_actions(states[-1])
        if epsilon > 0:
            layer_actions = scheme.apply_exploration(layer_actions, epsilon, rng)
        actions.append(layer_actions)
        previous_state = marching_state
        displacements = scheme.compute_displacements(previous_state, layer_actions)
        marching_state = previous_state.apply_displacements(previous_state.clip_displacements(displacements))

        inner_nodes = previous_state.front.nodes
        outer_nodes = marching_state.front.nodes
        quality_rewards = MeshQuality.from_fronts(inner_nodes, outer_nodes).reward
        is_penalized = _mark_penalized_nodes(find_invalid_cells(inner_nodes, outer_nodes))
        if not is_penalized.any():
            score += float(quality_rewards.mean())
            valid_layer_count += 1
        if uses_paper_rewards:
            layer_rewards.append(quality_rewards)
        else:
            layer_rewards.append(_compute_local_reward(quality_rewards, previous_state, marching_state))

        if marching_state.layer_index < layer_count:
            states.append(scheme.compute_states(marching_state))
        else:
            states.append(states[-1])  # a placeholder, which the bootstrap mask excludes

    rewards = np.array(layer_rewards)
    bootstrap_mask = np.ones(rewards.shape, bool)
    if uses_paper_rewards:
        bootstrap_mask[-1] = False
        for step_rewards, penalty in zip(rewards[::-1], _PAPER_PENALTIES, strict=False):
            step_rewards[is_penalized] = penalty
    else:
        # For a node far from the invalid cells, the episode is truncated and not terminated.
        bootstrap_mask[-1] = ~is_penalized & (marching_state.layer_index < layer_count)
        rewards[-1, is_penalized] = _GENERAL_PENALTY
    return MeshingEpisode(np.array(states), np.array(actions), rewards, bootstrap_mask, score, valid_layer_count)


def _mark_penalized_nodes(is_invalid_cell: np.ndarray) -> np.ndarray:
    """Return a mask of the two nodes of each invalid cell, and two more nodes on each side."""
    if not is_invalid_cell.any():
        return is_invalid_cell
    return np.any([shift_cyclic(is_invalid_cell, -offset) for offset in range(-2, 4)], axis=0)


def _compute_local_reward(
    quality_rewards: np.ndarray, previous_state: MarchingState, next_state: MarchingState
) -> np.ndarray:
    """Return the general agent's reward: shaped, at most 0, and averaged over the nodes that an action affects."""
    inner_front = previous_state.front
    outer_front = next_state.front
    rewards = quality_rewards
    if not previous_state.layer_spec.raw:
        # The user requested the nominal heights.
        rewards = rewards - _HEIGHT_DEVIATION_WEIGHT * np.abs(np.log(next_state.step_ratios))

    # Sharpening concavities and contracting edges precede a folded cell by several layers, so they are early signals.
    concavity = np.clip(-outer_front.turning_angles - _CONCAVITY_THRESHOLD_RADIANS, 0, None)
    log_length_ratios = np.log(inner_front.edge_lengths / outer_front.edge_lengths)
    contraction = np.clip(log_length_ratios - _CONTRACTION_THRESHOLD, 0, _MAX_CONTRACTION)
    rewards = rewards - concavity**2 - _CONTRACTION_WEIGHT * (contraction + shift_cyclic(contraction, -1))

    # On a uniform circle, the average is by node index and not by arc length.
    circle = MarchingFront.from_unit_circle(len(rewards))
    radii_in_nodes = 2.2 + 2.5 * previous_state.nominal_height / inner_front.node_spacing
    return circle.smooth_values(rewards - _MAX_QUALITY_REWARD, circle.edge_lengths * radii_in_nodes)


def generate_task(rng: np.random.Generator) -> MeshingTask:
    """Sample an outline of size 1 from the training distribution, and a layer specification for it.

    Args:
        rng: The random number generator.
    """
    outline_kind = str(rng.choice(list(TRAINING_OUTLINE_GENERATORS), p=_OUTLINE_KIND_PROBABILITIES))
    is_coarse = rng.random() < _COARSE_OUTLINE_PROBABILITY
    outline = generate_random_outline(outline_kind, rng, _COARSE_NODE_COUNT_RANGE if is_coarse else _NODE_COUNT_RANGE)

    is_thin = rng.random() < _THIN_LAYER_PROBABILITY
    min_height, max_height = _THIN_FIRST_HEIGHT_RANGE if is_thin else _FIRST_HEIGHT_RANGE
    first_height = np.exp(rng.uniform(np.log(min_height), np.log(max_height)))
    growth = rng.uniform(*_GROWTH_RANGE)
    total_height = rng.uniform(*_TOTAL_HEIGHT_RANGE)
    layer_count = round(np.log1p(total_height * (growth - 1) / first_height) / np.log(growth))
    is_raw = rng.random() < _RAW_PROBABILITY
    return MeshingTask(outline @ [1, 1j], LayerSpec(layer_count, first_height, growth, raw=is_raw))
