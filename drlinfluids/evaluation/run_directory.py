"""The directory that stores a training run. docs/runs.md lists its files."""

import csv
import platform
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from drlinfluids import __version__
from drlinfluids.common.array_file import FORMAT_VERSION
from drlinfluids.common.checkpointing import RUN_RECORD_FILE
from drlinfluids.common.errors import InputError
from drlinfluids.common.filesystem import StrPath, read_json
from drlinfluids.controllers.policy import Policy
from drlinfluids.envs.control_problem import ControlProblem
from drlinfluids.openfoam.installation import get_installation

LEARNING_CURVE_FILE = "learning_curve.csv"
PREDICTIONS_FILE = "model_predictions.csv"
EVALUATION_FILE = "evaluation.json"
REPORT_FILE = "report.html"
ONNX_FILE = "policy.onnx"
START_POLICY_FILE = "start.safetensors"
FAILURE_LOG_DIRECTORY = "faults"

_RECORDED_LIBRARIES = ("tianshou", "torch", "gymnasium", "numpy")


class _Versions(BaseModel, strict=True):
    drlinfluids: str
    openfoam: str


class _FormatRecord(BaseModel, strict=True):
    format: int = 0


class _CaseRecord(BaseModel, strict=True):
    """The keys of run.json from which the case of a run is loaded again."""

    case: str
    mesh: str
    env: str | None
    wrappers: list[str] = []
    versions: _Versions
    settings: dict[str, Any]
    flow_key: str
    inputs: dict[str, str] = {}


def build_case_record(problem: ControlProblem) -> dict[str, Any]:
    """Return the entries of run.json that identify the case, its configuration and the software versions.

    Args:
        problem: The control problem that is trained or evaluated.
    """
    versions = {
        "drlinfluids": __version__,
        "openfoam": get_installation().version,
        "python": platform.python_version(),
    }
    versions |= {name: version(name) for name in _RECORDED_LIBRARIES}
    force_group = problem.prepared_case.default_force_group
    record = {
        "format": FORMAT_VERSION,
        "case": problem.case.reference,
        "mesh": problem.case.mesh_name,
        "env": problem.env_class_name,
        "versions": versions,
        "settings": problem.config.model_dump(mode="json", exclude_none=True),
        "area": force_group.area if force_group else None,
        "flow_key": problem.prepared_case.compute_flow_key(),
    }
    if problem.wrapper_names:
        record["wrappers"] = list(problem.wrapper_names)
    return record


class Run:
    """A training run, read from its directory.

    A `Run` is path-like, so it can be passed wherever a run directory is expected. Opening one never executes code from
    the directory.

    Attributes:
        path: The run directory.
        record: The contents of run.json: the case, its resolved settings, the agent preset, the seed and the software
            versions.
    """

    def __init__(self, path: StrPath) -> None:
        """Open a run directory.

        Args:
            path: The directory that `train` wrote.

        Raises:
            InputError: If run.json is missing or unreadable, or has a newer format than this release supports.
        """
        self.path = Path(path).expanduser()
        self.record: dict[str, Any] = read_json(self.path / RUN_RECORD_FILE)
        self._validate_record(_FormatRecord)
        if self.record.get("format", 0) > FORMAT_VERSION:
            raise InputError(
                f"{self.path} has format {self.record['format']}, from a later drlinfluids; "
                f"this release supports format {FORMAT_VERSION}. Upgrade drlinfluids to open it."
            )

    @cached_property
    def policy(self) -> Policy:
        """The policy that achieved the highest mean reward in an evaluation episode during training."""
        return Policy.load(self.path)

    @property
    def evaluation(self) -> dict[str, Any]:
        """The statistics of the controlled and uncontrolled flows and the training cost, from evaluation.json."""
        return read_json(self.path / EVALUATION_FILE)

    @property
    def learning_curve(self) -> list[dict[str, str]]:
        """The rows of learning_curve.csv, one for each episode. Each maps the column names to strings."""
        lines = (self.path / LEARNING_CURVE_FILE).read_text().splitlines()
        return list(csv.DictReader(lines))

    def summary(self) -> dict[str, Any]:
        """Return the result that ``train --json`` prints: the entries of `evaluation`, and ``path``."""
        return self.evaluation | {"path": str(self.path)}

    def require_case_record(self) -> None:
        """Check that run.json identifies a case.

        Raises:
            InputError: If one of the keys that `build_case_record` writes is missing or has the wrong type.
        """
        self._validate_record(_CaseRecord)

    def _validate_record(self, schema: type[BaseModel]) -> None:
        try:
            schema.model_validate(self.record)
        except ValidationError as error:
            detail = error.errors()[0]
            key = ".".join(map(str, detail["loc"]))
            raise InputError(f"{self.path / RUN_RECORD_FILE}: {key}: {detail['msg']}.") from None

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"
