"""The CSV files that store the history of an episode."""

import csv
from pathlib import Path

import numpy as np

from drlinfluids.common.filesystem import write_csv
from drlinfluids.simulation.time_series import DEFAULT_FORCE_GROUP, EpisodeHistory, ForceSeries

_FORCE_COLUMNS = ("time", "cd", "cl")


def save_history(directory: Path, name: str, history: EpisodeHistory) -> None:
    """Write ``NAME_forces.csv`` with one row per time step, and ``NAME_actions.csv`` with one row per period.

    The first file holds the default force group. It has only a header if the case has no forces.

    Args:
        directory: The directory to write to.
        name: The prefix of the file names, such as "controlled".
        history: The episode.
    """
    force_rows = history.forces[DEFAULT_FORCE_GROUP].to_table().tolist() if history.forces else []
    write_csv(directory / f"{name}_forces.csv", _FORCE_COLUMNS, force_rows)
    action_columns = [f"action_{index}" for index in range(history.actuation.shape[1])]
    action_rows = np.column_stack([history.times, history.rewards, history.actuation])
    write_csv(directory / f"{name}_actions.csv", ("time", "reward", *action_columns), action_rows.tolist())


def load_history(directory: Path, name: str) -> EpisodeHistory:
    """Read the files that `save_history` wrote.

    Args:
        directory: The directory that contains the files.
        name: The prefix of the file names, such as "controlled".
    """
    force_rows = _read_data_rows(directory / f"{name}_forces.csv")
    action_rows = _read_data_rows(directory / f"{name}_actions.csv")
    return EpisodeHistory(
        forces={DEFAULT_FORCE_GROUP: ForceSeries.from_table(force_rows)} if len(force_rows) else {},
        times=action_rows[:, 0],
        actuation=action_rows[:, 2:],
        rewards=action_rows[:, 1],
    )


def _read_data_rows(path: Path) -> np.ndarray:
    with path.open(newline="") as file:
        return np.array(list(csv.reader(file))[1:], float)
