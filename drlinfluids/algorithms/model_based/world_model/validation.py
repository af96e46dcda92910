"""The comparison of a dynamics model with steps that the solver computed after its training."""

import numpy as np
import torch

from drlinfluids.algorithms.model_based.world_model.dynamics_model import DynamicsEnsemble
from drlinfluids.algorithms.model_based.world_model.encoded_dataset import EncodedDataset
from drlinfluids.algorithms.model_based.world_model.encoder import AffineMap
from drlinfluids.algorithms.predictions import ModelPredictions


def predict_unseen_steps(
    model: DynamicsEnsemble, data: EncodedDataset, seen_rows: np.ndarray, seen_states: torch.Tensor
) -> ModelPredictions | None:
    """Predict the new steps of one episode from their actions, with the solver's state only every few cycles.

    Args:
        model: The model of the previous round.
        data: The data of this round.
        seen_rows: The rows on which `model` was trained.
        seen_states: Their states in the coordinates of `model`.

    Returns:
        The mean of the members' predictions, or None if no episode has a new step that can be predicted.
    """
    dataset = data.dataset
    is_unseen = data.space.has_full_memory & (dataset.remaining_steps > 0)
    is_unseen[seen_rows] = False
    if not is_unseen.any():
        return None
    episode_id = np.bincount(dataset.episode_ids[is_unseen]).argmax()
    source_rows = np.flatnonzero(is_unseen & (dataset.episode_ids == episode_id))
    horizon = data.windows.shape[1]
    start_rows = source_rows[::horizon]
    rows = np.minimum(start_rows + np.arange(horizon + 1)[:, None], source_rows[-1] + 1)

    to_model = AffineMap.fit_least_squares(data.sequences.states[seen_rows], seen_states, ridge=1e-5)
    states = to_model(data.sequences.states[start_rows]).expand(model.member_count, -1, -1)
    actuation = data.sequences.actuation[rows][:, None].expand(-1, model.member_count, -1, -1)
    _, outputs = model.predict_sequence(states, actuation)
    # The outputs have the units and the reward formula of the previous round.
    reward_model = data.reward_model.refit_dataset(dataset.select_rows(seen_rows))
    step_count = len(source_rows)
    outputs = outputs.mean(1).transpose(0, 1).flatten(0, 1)[:step_count]
    rewards = reward_model.predict_rewards(outputs, data.sequences.actuation[source_rows + 1])
    return ModelPredictions(
        step_numbers=dataset.step_numbers[source_rows + 1],
        lead_steps=1 + np.arange(step_count) % horizon,
        solved=np.column_stack([dataset.forces, dataset.rewards])[source_rows + 1],
        predicted=np.column_stack([reward_model.predict_forces(outputs), rewards]),
    )
