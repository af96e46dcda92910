"""Construction of the trainer of a run directory, with its state, its collector and its callbacks."""

from typing import Any

from drlinfluids.algorithms.base import Algorithm
from drlinfluids.common.checkpointing import Checkpointer
from drlinfluids.controllers.migrations import migrate_checkpoint
from drlinfluids.controllers.policy import Policy
from drlinfluids.evaluation.run_directory import START_POLICY_FILE, Run
from drlinfluids.training.callbacks.adaptive_evaluation import AdaptiveEvaluationCallback
from drlinfluids.training.callbacks.base import Callback
from drlinfluids.training.callbacks.best_policy import BestPolicyCallback
from drlinfluids.training.callbacks.checkpoint import CheckpointCallback
from drlinfluids.training.callbacks.early_stopping import EarlyStoppingCallback
from drlinfluids.training.callbacks.evaluation import EvaluationCallback
from drlinfluids.training.callbacks.failure_limit import FailureLimitCallback
from drlinfluids.training.callbacks.metrics_logger import MetricsLogger
from drlinfluids.training.callbacks.progress_bar import ProgressBarCallback
from drlinfluids.training.collector import RolloutCollector
from drlinfluids.training.executor import RolloutExecutor
from drlinfluids.training.trainer import Trainer
from drlinfluids.training.trainer_state import TrainerState

_CHECKPOINT_KIND = "checkpoint"


def create_trainer(
    algorithm: Algorithm[Any],
    executor: RolloutExecutor,
    run: Run,
    baseline_reward: float,
    previous_record: dict[str, Any] | None = None,
) -> Trainer:
    """Create a trainer that continues from the run's checkpoint or start policy, if it has one.

    Args:
        algorithm: An algorithm that is not initialized yet.
        executor: The executor that runs the environments of the algorithm's problem.
        run: The run to write to.
        baseline_reward: Mean reward of the uncontrolled flow.
        previous_record: The contents of run.json when the checkpoint was written, if not those of `run`.

    Raises:
        InputError: If the checkpoint or the start policy is unreadable.
    """
    problem = algorithm.problem
    config = algorithm.config
    start_policy_path = run.path / START_POLICY_FILE
    start_policy = Policy.load(start_policy_path) if start_policy_path.exists() else None
    checkpointer = Checkpointer(run.path, _CHECKPOINT_KIND)
    checkpoint = checkpointer.load()
    if checkpoint:
        checkpoint = migrate_checkpoint(*checkpoint, previous_record or run.record)
        state = TrainerState.from_checkpoint(*checkpoint, problem.control_spec)
    else:
        state = TrainerState(episodes=[None] * config.envs, step_budget=config.actions)

    collector = RolloutCollector(algorithm, executor, state)
    best_policy = BestPolicyCallback(state, run, problem, executor)
    early_stopping = EarlyStoppingCallback(state, algorithm, baseline_reward)
    best_score_listeners = [best_policy.on_best_score, early_stopping.on_best_score]
    evaluation_arguments = (state, algorithm, collector, start_policy, best_score_listeners)
    evaluation = EvaluationCallback(*evaluation_arguments)
    if algorithm.evaluates_adaptively:
        evaluation = AdaptiveEvaluationCallback(*evaluation_arguments, best_policy.save_policy)
    callbacks: list[Callback] = [
        best_policy,
        early_stopping,
        ProgressBarCallback(state, algorithm),
        FailureLimitCallback(state, run.path),
        MetricsLogger(state, algorithm, run.path, checkpointer),
        evaluation,
        CheckpointCallback(state, algorithm, run.path, checkpointer),  # last, so that it saves the others' changes
    ]
    return Trainer(
        algorithm=algorithm,
        collector=collector,
        callbacks=callbacks,
        state=state,
        checkpointer=checkpointer,
        checkpoint=checkpoint,
        start_policy=start_policy,
        baseline_reward=baseline_reward,
    )
