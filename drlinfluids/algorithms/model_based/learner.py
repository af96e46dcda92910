"""One round of learning: encode the data, fit the dynamics model, and improve the policy."""

import logging
from dataclasses import dataclass

import numpy as np
import torch

from drlinfluids.algorithms.base import require_finite_weights
from drlinfluids.algorithms.model_based.config import ModelBasedConfig
from drlinfluids.algorithms.model_based.dataset import TrajectoryDataset
from drlinfluids.algorithms.model_based.exploration import UnsteadinessGauge
from drlinfluids.algorithms.model_based.objective import PolicyObjective, does_reward_favor_steadiness
from drlinfluids.algorithms.model_based.policy_optimizer import PolicyOptimizer
from drlinfluids.algorithms.model_based.progress import RoundSummary
from drlinfluids.algorithms.model_based.time_scale import measure_shedding_cycle
from drlinfluids.algorithms.model_based.world_model.dynamics_model import DynamicsEnsemble
from drlinfluids.algorithms.model_based.world_model.encoded_dataset import EncodedDataset
from drlinfluids.algorithms.model_based.world_model.encoder import LatentEncoder
from drlinfluids.algorithms.model_based.world_model.validation import predict_unseen_steps
from drlinfluids.algorithms.predictions import ModelPredictions
from drlinfluids.common.array_file import ArrayDict, add_key_prefix, select_by_prefix
from drlinfluids.common.torch_utils import to_tensor
from drlinfluids.controllers.policy import Policy
from drlinfluids.envs.control_problem import ControlProblem

logger = logging.getLogger(__name__)

_MAX_HORIZON = 1000  # in steps
# The cost of a steady actuation decays to this fraction over this number of rounds.
_MIN_MEAN_ACTION_FACTOR = 0.1
_MEAN_ACTION_ROUND_COUNT = 6
_MAX_DISCARD_FRACTION = 0.5
_RECENT_CYCLE_COUNT = 15
_GAIN_START_COUNT = 8


@dataclass(frozen=True)
class RoundInputs:
    """The data and the state from which a round starts.

    Attributes:
        dataset: All steps so far.
        round_index: The number of earlier rounds.
        policy: The result of the previous round. In the first round, the policy of a warm start or None.
        max_offset: The distance from the neutral action beyond which the solver has diverged.
        auxiliary_factor: The factor, from 0 to 1, on the auxiliary costs.
    """

    dataset: TrajectoryDataset
    round_index: int
    policy: Policy | None
    max_offset: float
    auxiliary_factor: float


@dataclass(frozen=True)
class RoundResult:
    """The products of a round.

    Attributes:
        policy: The improved policy.
        gauge: The measure of unsteadiness for exploration with `policy`.
        summary: The measurements of progress.
        predictions: The previous round's model on the new steps, or None in the first round.
    """

    policy: Policy
    gauge: UnsteadinessGauge
    summary: RoundSummary
    predictions: ModelPredictions | None


class ModelBasedLearner:
    """Keeps the dynamics model between rounds. The encoder and the optimizers are new in each round."""

    def __init__(
        self, problem: ControlProblem, config: ModelBasedConfig, seed: int, cycle_length: float, baseline_reward: float
    ) -> None:
        """Create a learner without a model.

        Args:
            problem: The control problem.
            config: The agent configuration.
            seed: Seed of the run.
            cycle_length: The time scale of the flow, in steps.
            baseline_reward: Mean reward of the uncontrolled flow.
        """
        self._problem = problem
        self._config = config
        self._seed = seed
        self._cycle_length = cycle_length
        self._baseline_reward = baseline_reward
        self._has_shedding = measure_shedding_cycle(problem) is not None
        symmetry = problem.reflection_symmetry if config.mirror else None
        self._encoder = LatentEncoder(problem, symmetry, config.features, cycle_length, self._has_shedding)
        self._model: DynamicsEnsemble | None = None
        # The rows on which the model was last trained, and their states in its coordinates.
        self._fitted_row_keys = np.empty(0, int)
        self._fitted_states = torch.empty(0)

    def state_dict(self) -> ArrayDict:
        """Return the arrays that an exact resume requires."""
        if self._model is None:
            return {}
        arrays = {"row_keys": self._fitted_row_keys, "states": self._fitted_states.numpy()}
        return arrays | add_key_prefix("dynamics", self._model.to_arrays())

    def load_state_dict(self, arrays: ArrayDict) -> None:
        """Restore the learner from a checkpoint.

        Args:
            arrays: The result of `state_dict`.
        """
        if arrays:
            self._fitted_row_keys = arrays["row_keys"]
            self._fitted_states = torch.tensor(arrays["states"])
            self._model = DynamicsEnsemble.from_arrays(select_by_prefix("dynamics", arrays))

    def run_round(self, inputs: RoundInputs) -> RoundResult:
        """Learn from all data. The result depends only on `inputs`, the seed and the state of this learner.

        Args:
            inputs: The data and the present policy.

        Raises:
            SolverError: If the weights are no longer finite.
        """
        torch.manual_seed(int(np.random.default_rng([self._seed, inputs.round_index]).integers(2**63)))
        dataset = inputs.dataset
        data = EncodedDataset.from_dataset(dataset, self._encoder, self._problem, self._cycle_length)
        model, predictions = self._fit_model(data)

        optimizer = PolicyOptimizer(self._problem, self._config, data, model)
        if inputs.policy and inputs.round_index == 0:
            optimizer.imitate_policy(inputs.policy)
        elif inputs.policy:
            optimizer.load_policy(inputs.policy)
        reward_changes = dataset.rewards[dataset.step_numbers > 0] - self._baseline_reward
        reward_unit = float(np.sqrt(np.mean(reward_changes**2))) or 1.0
        window_rewards = dataset.rewards[data.windows].mean(1) / reward_unit
        favors_steadiness = does_reward_favor_steadiness(data.oscillations, window_rewards)
        objective = self._create_objective(data, inputs, reward_unit, favors_steadiness)
        latest_rows = data.windows[data.latest_window_indices].ravel()
        previous_reward = self._predict_reward(optimizer, data, latest_rows)
        cost = optimizer.minimize_cost(objective, self._compute_start_weights(data), self._policy_horizon)
        policy = optimizer.export_policy()
        require_finite_weights(policy.network)

        mean_outputs = data.reward_model.outputs[torch.tensor(latest_rows)].mean(0)
        summary = RoundSummary(
            reward=float(dataset.rewards[latest_rows].mean() - self._baseline_reward),
            oscillation=float(data.oscillations[data.latest_window_indices].mean()),
            favors_steadiness=favors_steadiness,
            predicted_gain=self._predict_reward(optimizer, data, latest_rows) - previous_reward,
            mean_lift_penalty=float(data.reward_model.compute_lift_penalty(mean_outputs)),
        )
        logger.debug("Round %d has the cost %.3g and %s", inputs.round_index, cost, summary)
        return RoundResult(policy, data.create_gauge(), summary, predictions)

    @property
    def _policy_horizon(self) -> int:
        return max(2, min(self._count_steps(self._config.policy_horizon), self._problem.config.evaluation.actions))

    @property
    def _discard_fraction(self) -> float:
        return min(_MAX_DISCARD_FRACTION, self._problem.config.evaluation.discard)

    def _count_steps(self, cycle_count: float) -> int:
        return int(np.clip(round(cycle_count * self._cycle_length), 1, _MAX_HORIZON))

    def _fit_model(self, data: EncodedDataset) -> tuple[DynamicsEnsemble, ModelPredictions | None]:
        config = self._config
        step_count = config.model_steps
        predictions = None
        if self._model is None:
            self._model = DynamicsEnsemble.create_random(config.ensemble, config.model_hidden, data.sequences)
            step_count *= 2
        else:
            _, old_rows, rows = np.intersect1d(self._fitted_row_keys, data.dataset.row_keys, return_indices=True)
            old_states = self._fitted_states[old_rows]
            predictions = predict_unseen_steps(self._model, data, rows, old_states)
            self._model.change_coordinates(old_states, data.sequences.states[rows])
        self._model.fit_sequences(data.sequences, self._count_steps(config.model_horizon), step_count)
        self._fitted_row_keys = data.dataset.row_keys
        self._fitted_states = data.sequences.states
        return self._model, predictions

    def _create_objective(
        self, data: EncodedDataset, inputs: RoundInputs, reward_unit: float, favors_steadiness: bool
    ) -> PolicyObjective:
        mean_action_factor = 0.0
        if self._has_shedding:  # A steady jet weakens vortex shedding, which is a local optimum of most rewards.
            mean_action_factor = max(_MIN_MEAN_ACTION_FACTOR, 1 - (inputs.round_index + 1) / _MEAN_ACTION_ROUND_COUNT)
        return PolicyObjective(
            data=data,
            reward_weight=self._config.reward_scale / reward_unit,
            gamma=self._config.gamma,
            discard_fraction=self._discard_fraction,
            oscillation_factor=inputs.auxiliary_factor if favors_steadiness else 0.0,
            mean_action_factor=inputs.auxiliary_factor * mean_action_factor,
            neutral_action=to_tensor(self._problem.action_filter_spec.neutral_action),
            max_offset=inputs.max_offset,
        )

    def _compute_start_weights(self, data: EncodedDataset) -> torch.Tensor:
        """Start half of the predictions anywhere in the data, and the other half in the latest rounds.

        If the evaluation includes the transient, further predictions start where an episode does.
        """
        round_indices = data.dataset.round_indices
        is_usable = data.space.has_full_memory
        recent_round_count = max(1, round(_RECENT_CYCLE_COUNT / self._config.round_cycles))
        is_recent = is_usable & (round_indices > round_indices.max() - recent_round_count)
        is_initial = is_usable & (data.dataset.step_numbers == 0)
        initial_weight = 2 * (1 - self._discard_fraction / _MAX_DISCARD_FRACTION)
        usable, recent, initial = (mask / max(1, mask.sum()) for mask in (is_usable, is_recent, is_initial))
        return to_tensor(usable + recent + initial_weight * initial)

    def _predict_reward(self, optimizer: PolicyOptimizer, data: EncodedDataset, start_rows: np.ndarray) -> float:
        """Return the mean reward in the second half of long predictions, always with the same sensor noise."""
        rows = torch.tensor(start_rows[np.linspace(0, len(start_rows) - 1, _GAIN_START_COUNT).astype(int)])
        with torch.no_grad(), torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            trajectories = optimizer.predict_trajectories(rows, 2 * self._policy_horizon)
        rewards = data.reward_model.predict_rewards(trajectories.outputs, trajectories.actuation)
        return float(rewards[self._policy_horizon :].mean())
