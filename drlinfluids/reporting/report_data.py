"""The input data of a report, read from the directory of a run or an evaluation."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np

from drlinfluids.common.array_file import ArrayDict, load_arrays
from drlinfluids.common.checkpointing import RUN_RECORD_FILE
from drlinfluids.common.errors import InputError
from drlinfluids.config.control import ControlConfig
from drlinfluids.evaluation.metrics import complete_summary
from drlinfluids.evaluation.run_directory import LEARNING_CURVE_FILE, PREDICTIONS_FILE, Run
from drlinfluids.evaluation.serialization import load_history
from drlinfluids.simulation.field_recorder import SUMMARY_FILE_NAME
from drlinfluids.simulation.time_series import EpisodeHistory

FLOW_NAMES = ("uncontrolled", "controlled")


@dataclass(frozen=True)
class ReportData:
    """The stored results of one run or evaluation.

    Attributes:
        run_directory: Directory from which the results were read.
        record: Contents of ``run.json``.
        config: The case configuration that `record` stores.
        summary: Contents of ``evaluation.json``, with any metrics that an earlier release did not store.
        histories: The evaluation episodes, by name in `FLOW_NAMES`.
        learning_curve: Rows of ``learning_curve.csv``. Empty if there was no training.
        predictions: The columns of ``model_predictions.csv`` by name. Empty unless the agent learned a model.
    """

    run_directory: Path
    record: dict[str, Any]
    config: ControlConfig
    summary: dict[str, Any]
    histories: dict[str, EpisodeHistory]
    learning_curve: list[dict[str, str]]
    predictions: ArrayDict = field(default_factory=dict)

    @classmethod
    def load(cls, run_directory: Path) -> Self:
        """Read the results from a directory.

        Args:
            run_directory: Directory of a finished run or evaluation.

        Raises:
            InputError: If a file is missing or invalid.
        """
        run = Run(run_directory)
        summary = run.evaluation
        config = ControlConfig.validate_config(run.record.get("settings", {}), run_directory / RUN_RECORD_FILE)
        try:
            histories = {flow_name: load_history(run_directory, flow_name) for flow_name in FLOW_NAMES}
            predictions = _read_predictions(run_directory / PREDICTIONS_FILE)
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot read the histories of {run_directory}: {error}") from None
        summary = complete_summary(summary, config, histories["controlled"], histories["uncontrolled"])
        learning_curve = run.learning_curve if (run_directory / LEARNING_CURVE_FILE).exists() else []
        return cls(run_directory, run.record, config, summary, histories, learning_curve, predictions)

    @property
    def run_label(self) -> str:
        """The name of the run in tables and legends."""
        if "seed" in self.record:
            return f"{self.run_directory.resolve().name} (seed {self.record['seed']})"
        return self.run_directory.name

    @property
    def has_recordings(self) -> bool:
        """Whether both flow recordings exist. They are large, so the user may have deleted them."""
        return all((self.get_recording_directory(flow_name) / SUMMARY_FILE_NAME).exists() for flow_name in FLOW_NAMES)

    def get_recording_directory(self, flow_name: str) -> Path:
        """Return the OpenFOAM case directory that holds the recorded fields of one flow.

        Args:
            flow_name: One of `FLOW_NAMES`.
        """
        return self.run_directory / "flow" / flow_name

    def load_flow_summary(self, flow_name: str) -> ArrayDict:
        """Read the time averages of one recorded flow.

        Args:
            flow_name: One of `FLOW_NAMES`.

        Returns:
            ``mean_velocity``, of shape (cell_count, 3), and ``power``, the jet power divided by the density.
        """
        arrays, _ = load_arrays(self.get_recording_directory(flow_name) / SUMMARY_FILE_NAME, "flow summary")
        return arrays


def _read_predictions(path: Path) -> ArrayDict:
    if not path.exists():
        return {}
    table = np.genfromtxt(path, delimiter=",", names=True, ndmin=1)
    return {name: table[name] for name in table.dtype.names or ()}
