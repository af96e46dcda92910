"""The contents of a worker's rollouts, and its use of controllers."""

from dataclasses import replace

import numpy as np
from training_fakes import NEUTRAL_ACTION, FakeEnv, make_problem

from drlinfluids import SolverError
from drlinfluids.common.errors import SolverTerminatedError
from drlinfluids.controllers.base import NEUTRAL_CONTROLLER
from drlinfluids.simulation.time_series import DEFAULT_FORCE_GROUP
from drlinfluids.training.rollout_worker import RolloutRequest, RolloutWorker


class RampController:
    """Its action is 0.125 times the number of calls since `reset`."""

    def reset(self):
        self.call_count = 0

    def __call__(self, observation):
        self.call_count += 1
        return np.array([0.125 * self.call_count])


def make_worker(**env_options):
    return RolloutWorker(FakeEnv(make_problem(), **env_options))


def make_request(**fields):
    request = RolloutRequest(
        env_index=0,
        episode_id=0,
        episode_length=4,
        first_step=0,
        step_count=2,
        controller=RampController(),
        replay_actions=np.empty(0),
    )
    return replace(request, **fields)


def test_rollout_holds_raw_values_of_each_step():
    rollout = make_worker().collect_rollout(make_request())
    assert rollout.observations.tolist() == [[0, 0, 0], [1, 0.125, 0.0625], [2, 0.375, 0.125]]
    assert rollout.actions.tolist() == [[0.125], [0.25]]
    assert rollout.actuation.tolist() == [[0.0625], [0.125]]
    assert rollout.end_times.tolist() == [1, 2]
    assert rollout.rewards.tolist() == [[0.125], [0.25]]


def test_rollout_forces_include_lookback():
    rollout = make_worker().collect_rollout(make_request(force_lookback=1.5))
    assert rollout.forces[DEFAULT_FORCE_GROUP].times.tolist() == [-1, 0, 1, 2]


def test_rollout_records_neutral_action_as_array():
    rollout = make_worker().collect_rollout(make_request(controller=NEUTRAL_CONTROLLER))
    assert rollout.actions.tolist() == [[NEUTRAL_ACTION]] * 2


def test_rollout_includes_step_that_diverged():
    rollout = make_worker(errors_by_time={2: SolverError("diverged")}).collect_rollout(make_request())
    assert rollout.diverged
    assert rollout.step_count == 2


def test_rollout_excludes_step_whose_solver_was_killed():
    rollout = make_worker(errors_by_time={2: SolverTerminatedError("killed")}).collect_rollout(make_request())
    assert not rollout.diverged
    assert rollout.step_count == 1


def test_evaluation_controller_keeps_state_between_rollouts():
    worker = make_worker()
    worker.collect_rollout(make_request(is_evaluation=True))
    rollout = worker.collect_rollout(make_request(is_evaluation=True, first_step=2, replay_actions=None))
    assert rollout.actions.tolist() == [[0.375], [0.5]]


def test_replay_restores_state_of_evaluation_controller():
    request = make_request(is_evaluation=True, first_step=2, replay_actions=np.array([[0.125], [0.25]]))
    assert make_worker().collect_rollout(request).actions.tolist() == [[0.375], [0.5]]


def test_replay_does_not_advance_exploration_controller():
    request = make_request(first_step=2, replay_actions=np.array([[0.125], [0.25]]))
    assert make_worker().collect_rollout(request).actions.tolist() == [[0.125], [0.25]]
