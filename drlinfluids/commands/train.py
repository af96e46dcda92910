"""``train``: learn a controller, evaluate it and write its report."""

import logging
import os
import time
from contextlib import closing
from pathlib import Path
from typing import Any

from drlinfluids.algorithms.base import Algorithm
from drlinfluids.algorithms.config import AgentConfig
from drlinfluids.algorithms.presets import (
    load_agent_config,
    load_resumed_agent_config,
    read_preset_case_overrides,
    validate_agent_config,
)
from drlinfluids.algorithms.registry import create_algorithm
from drlinfluids.cluster.config import LOCAL_CLUSTER, SlurmConfig, parse_cluster_option
from drlinfluids.commands.env_factory import EnvClass, make_env, make_env_from_run
from drlinfluids.commands.evaluate import report_evaluation
from drlinfluids.common.checkpointing import CHECKPOINT_FILE, RUN_RECORD_FILE, lock_run_directory
from drlinfluids.common.errors import InputError
from drlinfluids.common.filesystem import StrPath, require_empty_directory, resolve_output_directory, write_json
from drlinfluids.common.optional_libraries import require_extra
from drlinfluids.config.loader import ConfigOverrides
from drlinfluids.controllers.policy import Policy
from drlinfluids.envs.control_problem import ControlProblem
from drlinfluids.envs.gymnasium_env import RLOpenFOAM
from drlinfluids.envs.wrappers import CaseArgument, unwrap_env
from drlinfluids.evaluation.episode import (
    develop_flow_and_verify_actuators,
    run_baseline_episode,
    run_controlled_episode,
)
from drlinfluids.evaluation.run_directory import EVALUATION_FILE, START_POLICY_FILE, Run
from drlinfluids.preprocessing.inference.placeholder import reject_placeholder_reward
from drlinfluids.training.executor import RolloutExecutor, ThreadExecutor
from drlinfluids.training.factory import create_trainer
from drlinfluids.training.resume import (
    build_training_record,
    check_resume_compatibility,
    load_start_policy,
    open_run_to_resume,
)
from drlinfluids.training.reward_probe import REWARD_PROBE_KEY, check_same_reward, run_reward_probe

logger = logging.getLogger(__name__)

_DEFAULT_AGENT = "model-based"
_DEFAULT_SEED = 0
_AGENT_KEY_PREFIX = "agent."


def train(
    case: CaseArgument,
    *,
    agent: StrPath | None = None,
    seed: int | None = None,
    envs: int | None = None,
    actions: int | None = None,
    out: StrPath | None = None,
    resume: bool = False,
    start_from: StrPath | None = None,
    cluster: StrPath | None = None,
    mesh: str | None = None,
    overrides: ConfigOverrides | None = None,
    env: EnvClass = None,
    allow_mismatch: bool = False,
) -> Run:
    """Train a controller, evaluate it and write its report.

    Args:
        case: The name of a built-in case, a case directory, or an environment, which is copied for each solver.
            An environment may have Gymnasium wrappers that change its rewards or end its episodes.
        agent: The name or the file of a preset. The default is ``model-based``.
        seed: The random seed, 0 or greater. The default is 0.
        envs: Number of parallel environments. The default is the preset's.
        actions: Maximum number of steps. Training stops earlier if the best policy no longer improves. The default
            is the preset's.
        out: The run directory. The default is a new directory under ``runs``.
        resume: Whether to continue the run in `out`. Arguments that are not given keep their stored values.
        start_from: A run or a shipped controller whose policy initializes a new run.
        cluster: ``local``, the address of a Dask scheduler, or a Slurm configuration file.
        mesh: The name of one of the case's meshes.
        overrides: Values for control.toml by dotted key or, with keys such as ``agent.gamma``, for the preset.
        env: A subclass of `RLOpenFOAM`, or a reference to one as for ``--env``.
        allow_mismatch: Whether to accept a `start_from` policy that was trained with other actuators or another action
            filter.

    Returns:
        The completed run.

    Raises:
        InputError: If an argument or the case is invalid, or does not match the run to resume.
        SolverError: If the case cannot be solved, or training fails.
    """
    start_time = time.monotonic()
    if seed is not None and seed < 0:
        raise InputError(f"seed must be 0 or greater, got {seed}.")
    if allow_mismatch and not start_from:
        raise InputError("--allow-mismatch applies only to the policy of --start-from, which is not given.")
    case = unwrap_env(case)
    resumed_run = open_run_to_resume(out) if resume else None
    if resumed_run:
        _check_same_start_policy(start_from, resumed_run)
    else:
        _check_new_run(case, agent, out)
    case_overrides, agent_overrides = _split_overrides(overrides or {}, envs, actions)
    cluster_config = _load_cluster_config(cluster)
    if isinstance(cluster_config, SlurmConfig) and cluster_config.ranks:
        case_overrides = _get_rank_overrides(case, cluster_config.ranks) | case_overrides

    environment = _create_env(case, agent, mesh, case_overrides, env, resumed_run)
    problem = environment.control_problem
    config = _resolve_agent_config(agent, agent_overrides, problem, resumed_run)
    _check_trainable(problem, is_new_run=not resumed_run)
    for warning in problem.resolution_warnings:
        logger.warning("%s", warning)
    if cluster_config in (None, LOCAL_CLUSTER):
        _warn_of_oversubscription(config.envs, problem.config.control.ranks)
    defaults: dict[str, Any] = resumed_run.record if resumed_run else {"agent": _DEFAULT_AGENT, "seed": _DEFAULT_SEED}
    algorithm = create_algorithm(problem, config, defaults["seed"] if seed is None else seed)
    if resumed_run:
        start_from = resumed_run.record.get("start_from")
    start_policy = _resolve_start_policy(start_from, algorithm, resumed_run, allow_mismatch)
    record = build_training_record(algorithm, Path(agent).stem if agent else defaults["agent"])
    if start_from:
        record["start_from"] = os.fspath(start_from)
    if resumed_run:
        if REWARD_PROBE_KEY in resumed_run.record:  # Its comparison needs a solver, and follows below.
            record[REWARD_PROBE_KEY] = resumed_run.record[REWARD_PROBE_KEY]
        check_resume_compatibility(resumed_run, record, problem)

    with closing(_create_executor(environment, cluster_config, config.envs)) as executor:
        # This comes first, so that a case that cannot run leaves no run directory.
        executor.call_with_retries(develop_flow_and_verify_actuators)
        if problem.env_class_name or problem.wrapper_names:
            reward_probe = executor.call_with_retries(run_reward_probe)
            check_same_reward(record.get(REWARD_PROBE_KEY), reward_probe)
            record[REWARD_PROBE_KEY] = reward_probe
        run_directory = resumed_run.path if resumed_run else _choose_run_directory(out, problem)
        with lock_run_directory(run_directory):
            run = _initialize_run(run_directory, record, start_policy)
            _train_and_evaluate(algorithm, executor, run, resumed_run, start_time)
    return run


def _check_new_run(case: StrPath | RLOpenFOAM, agent: StrPath | None, output_directory: StrPath | None) -> None:
    if isinstance(case, RLOpenFOAM) and read_preset_case_overrides(agent or _DEFAULT_AGENT):
        raise InputError(
            f"The preset {agent} changes control.toml, so case cannot be an environment instance. "
            "Pass the case's name, and your class as env=."
        )
    if output_directory:
        require_empty_directory(output_directory)  # before any solver runs


def _check_same_start_policy(start_from: StrPath | None, resumed_run: Run) -> None:
    """Accept only the value with which the run was started, so that a requeued job can repeat its command."""
    if not start_from:
        return
    stored_source = resumed_run.record.get("start_from")
    if not stored_source or Path(stored_source).expanduser().resolve() != Path(start_from).expanduser().resolve():
        raise InputError(
            f"--resume continues {resumed_run.path} from its checkpoint, so --start-from {os.fspath(start_from)} "
            "cannot apply. Remove --start-from, or start a new run with another --out."
        )


def _get_rank_overrides(case: StrPath | RLOpenFOAM, rank_count: int) -> dict[str, int]:
    """Return the overrides that apply the `ranks` of a Slurm configuration."""
    if not isinstance(case, RLOpenFOAM):
        return {"control.ranks": rank_count}
    if case.settings.control.ranks != rank_count:
        raise InputError(
            f"The cluster has ranks = {rank_count}, but the environment has control.ranks = "
            f"{case.settings.control.ranks}. Create it with overrides={{'control.ranks': {rank_count}}}."
        )
    return {}


def _warn_of_oversubscription(env_count: int, rank_count: int) -> None:
    """Warn instead of running fewer solvers: `env_count` determines the result, and paused MPI ranks stay busy."""
    core_count = len(os.sched_getaffinity(0))
    if rank_count > 1 and env_count * rank_count > core_count:
        logger.warning(
            "%d environment(s) with control.ranks = %d need %d cores, but %d are available, so training will be slow. "
            "Reduce control.ranks or --envs.",
            env_count,
            rank_count,
            env_count * rank_count,
            core_count,
        )


def _split_overrides(
    overrides: ConfigOverrides, env_count: int | None, step_budget: int | None
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the overrides of control.toml and those of the preset."""
    case_overrides = {}
    agent_overrides = {}
    for key, value in overrides.items():
        if key.startswith(_AGENT_KEY_PREFIX):
            agent_overrides[key.removeprefix(_AGENT_KEY_PREFIX)] = value
        else:
            case_overrides[key] = value
    if env_count is not None:
        agent_overrides["envs"] = env_count
    if step_budget is not None:
        agent_overrides["actions"] = step_budget
    return case_overrides, agent_overrides


def _load_cluster_config(cluster: StrPath | None) -> SlurmConfig | str | None:
    if not cluster:
        return None
    cluster_config = parse_cluster_option(cluster)
    require_extra("cluster")
    return cluster_config


def _create_env(
    case: StrPath | RLOpenFOAM,
    agent: StrPath | None,
    mesh_name: str | None,
    case_overrides: dict[str, Any],
    env_class: EnvClass,
    resumed_run: Run | None,
) -> RLOpenFOAM:
    if resumed_run:
        return make_env_from_run(resumed_run, case, mesh_name, case_overrides, env_class, keep_stored_config=True)
    return make_env(case, mesh_name, read_preset_case_overrides(agent or _DEFAULT_AGENT) | case_overrides, env_class)


def _resolve_agent_config(
    agent: StrPath | None, agent_overrides: dict[str, Any], problem: ControlProblem, resumed_run: Run | None
) -> AgentConfig:
    """Return the stored configuration if the resumed run keeps its agent, and otherwise that of the preset."""
    if not resumed_run:
        return load_agent_config(agent or _DEFAULT_AGENT, problem.config.agents, agent_overrides)
    if agent is None or agent == resumed_run.record["agent"]:
        record_path = resumed_run.path / RUN_RECORD_FILE
        return validate_agent_config(dict(resumed_run.record["preset"]), record_path, agent_overrides)
    return load_resumed_agent_config(agent, resumed_run.record["preset"], problem.config.agents, agent_overrides)


def _check_trainable(problem: ControlProblem, is_new_run: bool) -> None:
    if not problem.has_reward:
        raise InputError(
            "The case defines no reward: add [forces] or [[reward.terms]] to control.toml, "
            "or pass a subclass with --env. `init` writes commented examples at the end of control.toml."
        )
    if is_new_run and problem.has_configured_reward:
        reject_placeholder_reward(problem.case)
    problem.control_spec.check_identical_agents()


def _resolve_start_policy(
    start_from: StrPath | None, algorithm: Algorithm[Any], resumed_run: Run | None, allow_mismatch: bool
) -> Policy | None:
    """Load the policy for a warm start, unless the resumed run already has a copy of it or a checkpoint."""
    if not start_from:
        return None
    if resumed_run and any((resumed_run.path / name).exists() for name in (START_POLICY_FILE, CHECKPOINT_FILE)):
        return None
    # A resumed run accepted the policy when it was started.
    return load_start_policy(os.fspath(start_from), algorithm, allow_mismatch or resumed_run is not None)


def _create_executor(env: RLOpenFOAM, cluster_config: SlurmConfig | str | None, env_count: int) -> RolloutExecutor:
    if not cluster_config:
        return ThreadExecutor(env)
    from drlinfluids.cluster.dask_executor import DaskExecutor

    return DaskExecutor(env, cluster_config, env_count)


def _choose_run_directory(output_directory: StrPath | None, problem: ControlProblem) -> Path:
    """Return `output_directory` or a default, which is never inside the case, because the case is not written to."""
    is_inside_case = Path.cwd().is_relative_to(problem.case.directory)
    parent_directory = problem.case.directory.parent if is_inside_case else Path()
    return resolve_output_directory(output_directory, str(parent_directory / "runs" / problem.case.name))


def _initialize_run(run_directory: Path, record: dict[str, Any], start_policy: Policy | None) -> Run:
    write_json(run_directory / RUN_RECORD_FILE, record)
    if start_policy:
        start_policy.save(run_directory / START_POLICY_FILE)
    return Run(run_directory)


def _train_and_evaluate(
    algorithm: Algorithm[Any], executor: RolloutExecutor, run: Run, resumed_run: Run | None, start_time: float
) -> None:
    baseline_history = executor.call_with_retries(run_baseline_episode, run.path)
    baseline_reward = algorithm.problem.compute_statistics(baseline_history).reward_mean or 0.0
    previous_record = resumed_run.record if resumed_run else None
    trainer = create_trainer(algorithm, executor, run, baseline_reward, previous_record)
    trainer.train()

    controlled_history = executor.call_with_retries(run_controlled_episode, run.path, run.policy)
    training_summary = {"actions": trainer.state.step_count, "faults": len(trainer.state.failures)}
    summary = report_evaluation(algorithm.problem, controlled_history, baseline_history, run.path, training_summary)
    elapsed_seconds = trainer.checkpointer.previous_seconds + time.monotonic() - start_time
    write_json(run.path / EVALUATION_FILE, summary | {"seconds": elapsed_seconds})
