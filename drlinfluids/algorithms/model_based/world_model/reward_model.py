"""The prediction of rewards from the outputs of the dynamics model.

A network rounds off the kink of a term such as |Cl|, which is exactly where a controller should hold the flow. So the
reward, whether from control.toml or from a subclass, is regressed on the terms in Cd, Cl and the actuation that are
usual in flow control. The dynamics model predicts the forces, and the remainder that those terms do not explain.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch

from drlinfluids.algorithms.model_based.dataset import TrajectoryDataset
from drlinfluids.algorithms.model_based.world_model.encoder import get_force_signs
from drlinfluids.common.torch_utils import to_tensor
from drlinfluids.envs.control_problem import ControlProblem

# Both are root mean square errors, relative to the standard deviation of the reward.
_NEGLIGIBLE_ERROR = 1e-4
_MAX_FORMULA_ERROR = 0.3

_SIGNIFICANT_ERROR_RATIO = 1.2  # for the choice of a window, and for the removal of a term
_MIN_ROWS_PER_TERM = 3
_OUTPUT_SCALE_FACTOR = 2  # in standard deviations


@dataclass(frozen=True)
class RewardTerms:
    """The candidate terms of a reward formula.

    Attributes:
        lift_targets: The values from which terms measure the distance of Cl.
        neutral_action: The actuation from which terms measure the distance, shape (actuators,).
        max_window: The largest number of steps over which the forces may be averaged.
    """

    lift_targets: torch.Tensor
    neutral_action: torch.Tensor
    max_window: int

    @classmethod
    def from_problem(cls, problem: ControlProblem, max_window: int) -> Self:
        """Return the terms that include those of the case's ``[reward]`` table.

        Args:
            problem: A problem whose uncontrolled flow is solved unless it is cached.
            max_window: The value of that attribute if the case has forces.
        """
        neutral_action = torch.tensor(problem.action_filter_spec.neutral_action, dtype=torch.float64)
        if not problem.prepared_case.default_force_group:
            return cls(torch.empty(0, dtype=torch.float64), neutral_action, 1)
        targets = [0.0, problem.compute_baseline_statistics().cl_mean]
        if not isinstance(problem.config.reward.lift_target, str):
            targets.append(problem.config.reward.lift_target)
        return cls(torch.tensor(targets, dtype=torch.float64), neutral_action, max_window)

    def compute_values(self, forces: torch.Tensor, actuation: torch.Tensor, window: int) -> torch.Tensor:
        """Return the terms, the most usual first, with shape (steps, ..., terms).

        Args:
            forces: Cd and Cl of consecutive steps, shape (steps, ..., 2), or (steps, ..., 0) without forces.
            actuation: Shape (steps, ..., actuators).
            window: The number of steps over which the forces are averaged.
        """
        offset = actuation - self.neutral_action
        terms = [offset.square().mean(-1, keepdim=True), offset.abs().mean(-1, keepdim=True)]
        if forces.shape[-1]:
            padded = torch.cat([forces[:1].expand(window - 1, *forces.shape[1:]), forces])
            cd, cl = padded.unfold(0, window, 1).mean(-1).split(1, -1)
            terms = [cd, (cl - self.lift_targets).abs(), cl, *terms, cl.square(), cd.square()]
        return torch.cat(terms, -1)


@dataclass(frozen=True)
class RewardFormula:
    """A weighted sum of `RewardTerms`.

    Attributes:
        window: The number of steps over which the forces are averaged.
        weights: The weight of each term, shape (terms,).
        is_exact: Whether the formula differs from the reward only by a constant.
    """

    window: int
    weights: torch.Tensor
    is_exact: bool

    @classmethod
    def from_dataset(cls, dataset: TrajectoryDataset, terms: RewardTerms) -> Self:
        """Return the formula with the fewest terms that explains the rewards. It is 0 if none explains most of them.

        Args:
            dataset: The solver's steps.
            terms: The candidate terms.
        """
        max_window = max(1, min(terms.max_window, int(np.median(dataset.step_numbers))))
        rows = dataset.step_numbers >= max_window
        rewards = dataset.rewards[rows] - dataset.rewards[rows].mean()

        def compute_centered_terms(window: int) -> np.ndarray:
            values = terms.compute_values(torch.tensor(dataset.forces), torch.tensor(dataset.actuation), window)
            samples = values.numpy()[rows]
            return samples - samples.mean(0)

        errors = []
        for window in range(1, max_window + 1):
            errors.append(_solve_least_squares(compute_centered_terms(window), rewards)[1])
            if errors[-1] <= _NEGLIGIBLE_ERROR:
                break
        window = 1 if errors[0] < _SIGNIFICANT_ERROR_RATIO * min(errors) else 1 + int(np.argmin(errors))
        values = compute_centered_terms(window)
        weights = np.zeros(values.shape[1])
        if errors[window - 1] > _MAX_FORMULA_ERROR or len(rewards) < _MIN_ROWS_PER_TERM * len(weights):
            return cls(1, torch.tensor(weights), is_exact=False)

        # Nearly equal terms would get large weights of opposite signs, so the redundant ones are removed.
        max_error = max(_SIGNIFICANT_ERROR_RATIO * errors[window - 1], _NEGLIGIBLE_ERROR)
        kept_indices = list(range(len(weights)))
        for index in reversed(range(len(weights))):
            other_indices = [other_index for other_index in kept_indices if other_index != index]
            if _solve_least_squares(values[:, other_indices], rewards)[1] <= max_error:
                kept_indices = other_indices
        weights[kept_indices], error = _solve_least_squares(values[:, kept_indices], rewards)
        return cls(window, torch.tensor(weights), is_exact=error <= _NEGLIGIBLE_ERROR)


@dataclass(frozen=True)
class RewardModel:
    """Converts between the solver's forces and rewards and the outputs of the dynamics model.

    The outputs are the standardized Cd and Cl, if the case has forces, and the remainder of the reward.

    Attributes:
        terms: The candidate terms of `formula`.
        formula: The part of the reward that is computed from the forces and the actuation.
        output_signs: The factor by which the model's reflection multiplies each output, shape (outputs,).
        output_mean: The offset of each output, shape (outputs,).
        output_scale: The unit of each output, shape (outputs,).
        outputs: The outputs in each row of the dataset, shape (rows, outputs).
    """

    terms: RewardTerms
    formula: RewardFormula
    output_signs: torch.Tensor
    output_mean: torch.Tensor
    output_scale: torch.Tensor
    outputs: torch.Tensor

    @classmethod
    def from_dataset(
        cls, dataset: TrajectoryDataset, problem: ControlProblem, is_symmetric: bool, max_window: int
    ) -> Self:
        """Fit the formula and the units of the outputs.

        Args:
            dataset: The solver's steps.
            problem: The problem that `dataset` belongs to.
            is_symmetric: Whether the dynamics model uses the reflection ``flow.mirror``.
            max_window: The largest number of steps over which the forces may be averaged.
        """
        force_signs = get_force_signs(problem) if is_symmetric else np.ones(dataset.forces.shape[1])
        return cls._fit_dataset(dataset, RewardTerms.from_problem(problem, max_window), np.append(force_signs, 1))

    def refit_dataset(self, dataset: TrajectoryDataset) -> Self:
        """Return the result of `from_dataset` for other steps of the same problem.

        Args:
            dataset: Those steps.
        """
        return self._fit_dataset(dataset, self.terms, self.output_signs.numpy())

    def predict_forces(self, outputs: torch.Tensor) -> torch.Tensor:
        """Return Cd and Cl, with shape (..., 2), or (..., 0) if the case has no forces.

        Args:
            outputs: Outputs of the dynamics model.
        """
        return outputs[..., :-1] * self.output_scale[:-1] + self.output_mean[:-1]

    def predict_rewards(self, outputs: torch.Tensor, actuation: torch.Tensor) -> torch.Tensor:
        """Return the rewards of consecutive steps, with shape (steps, ...).

        Args:
            outputs: Outputs of the dynamics model, shape (steps, ..., outputs).
            actuation: The actuation at the end of each step, shape (steps, ..., actuators).
        """
        values = self.terms.compute_values(self.predict_forces(outputs), actuation, self.formula.window)
        rewards = values @ self.formula.weights + self.output_mean[-1]
        if self.formula.is_exact:
            return rewards
        return rewards + outputs[..., -1] * self.output_scale[-1:]

    def compute_lift_penalty(self, outputs: torch.Tensor) -> torch.Tensor:
        """Return the reward that the formula subtracts for the distance of Cl from its target, with shape (...).

        Args:
            outputs: Outputs of the dynamics model, shape (..., outputs).
        """
        targets = self.terms.lift_targets
        penalty_weights = (-self.formula.weights[1 : 1 + len(targets)]).relu()
        return (self.predict_forces(outputs)[..., 1:] - targets).abs() @ penalty_weights

    @classmethod
    def _fit_dataset(cls, dataset: TrajectoryDataset, terms: RewardTerms, output_signs: np.ndarray) -> Self:
        formula = RewardFormula.from_dataset(dataset, terms)
        term_values = terms.compute_values(
            torch.tensor(dataset.forces), torch.tensor(dataset.actuation), formula.window
        )
        remainder = dataset.rewards - (term_values @ formula.weights).numpy()
        has_full_window = dataset.step_numbers >= formula.window
        remainder[~has_full_window] = remainder[has_full_window].mean()
        values = np.column_stack([dataset.forces, remainder])
        mean = np.where(output_signs > 0, values.mean(0), 0)
        scale = _OUTPUT_SCALE_FACTOR * np.append(dataset.forces.std(0), dataset.rewards[has_full_window].std())
        standardized = np.divide(values - mean, scale, out=np.zeros_like(values), where=scale > 0)
        signs = to_tensor(output_signs)
        return cls(terms, formula, signs, torch.tensor(mean), torch.tensor(scale), to_tensor(standardized))


def _solve_least_squares(terms: np.ndarray, rewards: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the weights of centered terms, and the error relative to the deviation of the centered rewards."""
    weights = np.linalg.lstsq(terms, rewards)[0]
    return weights, float(np.linalg.norm(terms @ weights - rewards) / (np.linalg.norm(rewards) or 1))
