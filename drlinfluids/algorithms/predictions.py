"""The predictions of a learned model for steps on which it was not trained."""

from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np

from drlinfluids.common.array_file import ArrayDict
from drlinfluids.common.filesystem import write_csv


@dataclass(frozen=True)
class ModelPredictions:
    """Consecutive steps of one episode. The quantities are Cd and Cl, if the case has forces, and the reward.

    Attributes:
        step_numbers: The number of each step in its episode, shape (steps,).
        lead_steps: The number of steps since the model last received the solver's state, shape (steps,).
        solved: The solver's values, shape (steps, quantities).
        predicted: The model's values, shape (steps, quantities).
    """

    step_numbers: np.ndarray
    lead_steps: np.ndarray
    solved: np.ndarray
    predicted: np.ndarray

    def to_arrays(self) -> ArrayDict:
        """Return the arguments of the constructor, whose names are also their keys in the checkpoint."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def save_csv(self, path: Path) -> None:
        """Write one row for each step.

        Args:
            path: The file to create or replace.
        """
        names = ["cd", "cl", "reward"][-self.solved.shape[1] :]
        header = ["step", "lead", *names, *(f"{name}_model" for name in names)]
        columns = [self.step_numbers, self.lead_steps, *self.solved.T, *self.predicted.T]
        write_csv(path, header, zip(*(column.tolist() for column in columns), strict=True))
