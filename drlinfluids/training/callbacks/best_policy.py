"""The policy file of a run. Only a better policy replaces it, and the files derived from it are then deleted."""

from pathlib import Path
from typing import override

from drlinfluids.common.disk_cache import hash_files, hash_values
from drlinfluids.common.errors import SolverError
from drlinfluids.common.filesystem import atomic_path
from drlinfluids.controllers.policy import POLICY_FILE, Policy
from drlinfluids.envs.control_problem import ControlProblem
from drlinfluids.evaluation.episode import score_controller
from drlinfluids.evaluation.run_directory import EVALUATION_FILE, ONNX_FILE, REPORT_FILE, Run
from drlinfluids.simulation.field_recorder import delete_recording
from drlinfluids.training.callbacks.base import Callback
from drlinfluids.training.executor import RolloutExecutor
from drlinfluids.training.trainer_state import TrainerState

# Listed by name, so that files which a user has added to the run are kept.
_FIGURE_NAMES = ("learning", "predictions", "history", "spectra", "mesh", "mean_wake", "field", "vorticity")
_DERIVED_FILES = (
    EVALUATION_FILE,
    REPORT_FILE,
    ONNX_FILE,
    "history.png",
    "controlled_forces.csv",
    "controlled_actions.csv",
    "figures/vorticity.gif",
    *(f"figures/{name}.{suffix}" for name in _FIGURE_NAMES for suffix in ("csv", "pdf", "svg")),
)


class BestPolicyCallback(Callback):
    """Keeps the best policy in the policy file. The state holds its score, and a checksum of it and the flow."""

    def __init__(self, state: TrainerState, run: Run, problem: ControlProblem, executor: RolloutExecutor) -> None:
        """Create the callback. The policy file need not exist.

        Args:
            state: The state in which the score and the checksum are kept.
            run: The run that holds the file.
            problem: The problem whose action filter and observation buffer are stored with the policy.
            executor: The executor that evaluates a file whose score is unknown.
        """
        self._state = state
        self._run = run
        self._problem = problem
        self._executor = executor
        self._policy_path = run.path / POLICY_FILE

    @override
    def on_training_start(self) -> None:
        state = self._state
        has_policy = self._policy_path.exists()
        if has_policy and state.policy_checksum == self._compute_checksum():
            return
        # The file is not the one that the checkpoint records: a killed process can leave a newer one, for example.
        # Its score is unknown, and the derived files may belong to another policy.
        if has_policy:
            state.policy_score = self._evaluate_policy_file()
            state.policy_checksum = self._compute_checksum()
        else:
            state.best_score = None
            state.policy_score = None
        _delete_derived_files(self._run.path)

    def on_best_score(self, policy: Policy, score: float) -> None:
        """Replace the file if `score` is higher than the file's score.

        Args:
            policy: The candidate policy.
            score: The mean reward of its evaluation episode.
        """
        state = self._state
        if state.policy_score is not None and score <= state.policy_score:
            return
        self.save_policy(policy)
        state.policy_score = score
        state.policy_checksum = self._compute_checksum()

    def save_policy(self, policy: Policy) -> None:
        """Replace the file without recording a score. A resumed run then evaluates the file before it replaces it.

        Args:
            policy: The policy to save.
        """
        # If the write fails, the derived files are still valid.
        with atomic_path(self._policy_path) as temporary_path:
            policy.attach_specs(self._problem).save(temporary_path)
            _delete_derived_files(self._run.path)

    def _evaluate_policy_file(self) -> float | None:
        try:
            return self._executor.call_with_retries(score_controller, None, Policy.load(self._policy_path))
        except SolverError as error:
            raise SolverError(
                f"Cannot resume: the evaluation of {self._policy_path} failed. To continue without that policy, "
                f"move the file out of the run. {error}"
            ) from None

    def _compute_checksum(self) -> str:
        return hash_values(hash_files([self._policy_path]), self._run.record["flow_key"])


def _delete_derived_files(run_directory: Path) -> None:
    for name in _DERIVED_FILES:
        (run_directory / name).unlink(missing_ok=True)
    delete_recording(run_directory / "flow/controlled")
