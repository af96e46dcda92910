"""Measure actions per second as a function of the worker count, with the real trainer and solvers that only sleep.

    python benchmarks/scaling.py [--seconds 0.05 1] [--workers 1 4 16 64 256]

A rollout takes `--seconds` per action, multiplied by log-normal noise of 10%. The model's prediction is
workers / max(time per action of the slowest worker, workers * learning time per action).
"""

import argparse
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
from measure import print_header, print_row

from drlinfluids import RLOpenFOAM, Run
from drlinfluids.algorithms.presets import load_agent_config
from drlinfluids.algorithms.registry import create_algorithm
from drlinfluids.common.filesystem import write_json
from drlinfluids.controllers.exploration import RandomController
from drlinfluids.training.executor import ThreadExecutor
from drlinfluids.training.factory import create_trainer
from drlinfluids.training.rollout_worker import RolloutRequest

ROLLOUT_LENGTH = 4
TIMED_ITERATION_COUNT = 2
DURATION_LOG_STD = 0.1
MAX_WORKER_COUNT = 256


class MeasurementCompleteError(Exception):
    """Stops the trainer after the timed iterations."""


class SleepingExecutor(ThreadExecutor):
    """Returns the same rollout for every request, after a simulated solver time."""

    def __init__(self, env, rollout, seconds_per_action):
        super().__init__(env)
        self.iteration_start_times = []
        self._rollout = rollout
        self._seconds_per_action = seconds_per_action
        self._thread_pool = ThreadPoolExecutor(MAX_WORKER_COUNT)
        self._rng = np.random.default_rng(0)

    def submit_rollout(self, request):
        if request.env_index == 0:
            self.iteration_start_times.append(time.perf_counter())
            if len(self.iteration_start_times) > TIMED_ITERATION_COUNT + 1:
                raise MeasurementCompleteError
        duration = ROLLOUT_LENGTH * self._seconds_per_action * self._rng.lognormal(0, DURATION_LOG_STD)
        is_warmup = len(self.iteration_start_times) <= 1  # the first iteration is not timed
        return self._thread_pool.submit(self._simulate_rollout, request.env_index, 0 if is_warmup else duration)

    def _simulate_rollout(self, env_index, duration):
        time.sleep(duration)
        return replace(self._rollout, env_index=env_index)


def collect_real_rollout(env):
    request = RolloutRequest(
        env_index=0,
        episode_id=0,
        episode_length=400,
        first_step=0,
        step_count=ROLLOUT_LENGTH,
        replay_actions=np.empty(0),
        controller=RandomController(env.control_problem.control_spec, seed=(0,)),
    )
    with closing(ThreadExecutor(env)) as executor:
        return replace(executor.submit_rollout(request).result(), history=None)


def measure_throughput(env, rollout, worker_count, seconds_per_action):
    """Return the number of actions per second."""
    actions_per_iteration = ROLLOUT_LENGTH * worker_count
    overrides = {
        "envs": worker_count,
        "segment": ROLLOUT_LENGTH,
        "random_actions": actions_per_iteration,
        "trial_every": 10**9,
    }
    algorithm = create_algorithm(env.control_problem, load_agent_config("sac", {}, overrides), seed=0)
    executor = SleepingExecutor(env, rollout, seconds_per_action)
    with tempfile.TemporaryDirectory() as run_directory, suppress(MeasurementCompleteError):
        write_json(Path(run_directory) / "run.json", {"seed": 0})
        create_trainer(algorithm, executor, Run(run_directory), baseline_reward=0).train()
    elapsed_seconds = executor.iteration_start_times[-1] - executor.iteration_start_times[1]
    return TIMED_ITERATION_COUNT * actions_per_iteration / elapsed_seconds


def predict_throughput(worker_count, seconds_per_action, learning_seconds_per_action):
    duration_factors = np.random.default_rng(0).lognormal(0, DURATION_LOG_STD, (1000, worker_count))
    slowest_worker_seconds = duration_factors.max(1).mean() * seconds_per_action
    return worker_count / max(slowest_worker_seconds, worker_count * learning_seconds_per_action)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, nargs="+", default=[0.05, 1])
    parser.add_argument("--workers", type=int, nargs="+", default=[1, 4, 16, 64, 256])
    arguments = parser.parse_args()

    env = RLOpenFOAM("cylinder")
    rollout = collect_real_rollout(env)
    measure_throughput(env, rollout, worker_count=4, seconds_per_action=0)  # imports torch before any timing
    learning_seconds = 1 / measure_throughput(env, rollout, worker_count=32, seconds_per_action=0)
    print(f"Learning takes {1e3 * learning_seconds:.1f} ms per action.\n")

    column_names = []
    for seconds in arguments.seconds:
        column_names += [f"Measured, {seconds:g} s per action", f"Model, {seconds:g} s per action"]
    print_header("Workers", *column_names)
    for worker_count in arguments.workers:
        cells = []
        for seconds in arguments.seconds:
            cells.append(f"{measure_throughput(env, rollout, worker_count, seconds):.3g}")
            cells.append(f"{predict_throughput(worker_count, seconds, learning_seconds):.3g}")
        print_row(worker_count, *cells)


if __name__ == "__main__":
    main()
