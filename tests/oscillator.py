"""A Stuart-Landau oscillator as a control problem: the normal form of vortex shedding, without OpenFOAM."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
from training_fakes import FakeExecutor, MeshlessProblem, make_problem

from drlinfluids import Run, SolverError
from drlinfluids.algorithms.presets import load_agent_config
from drlinfluids.algorithms.registry import create_algorithm
from drlinfluids.common.filesystem import write_json
from drlinfluids.envs.action_filter import ActionFilter, ActionFilterSpec
from drlinfluids.envs.symmetry import ReflectionSymmetry
from drlinfluids.simulation.statistics import FlowStatistics
from drlinfluids.simulation.time_series import DEFAULT_FORCE_GROUP, EpisodeHistory, ForceSeries
from drlinfluids.training.factory import create_trainer

CYCLE_LENGTH = 8
EVALUATION_LENGTH = 80
SMALL_AGENT_VALUES = {
    "random_actions": 60,
    "segment": 20,
    "round_cycles": 5,
    "ensemble": 2,
    "model_hidden": [16],
    "model_steps": 40,
    "model_horizon": 0.5,
    "hidden": [8],
    "policy_steps": 15,
    "policy_horizon": 2.5,
    "learning_rate": 0.05,
    "patience": 40,
}


class OscillatorProblem(MeshlessProblem):
    def compute_baseline_statistics(self):
        return FlowStatistics(reward_mean=None, cells=1, cd_mean=2.0, cl_mean=0.0, strouhal=1 / CYCLE_LENGTH)

    def describe_actuator_effects(self):
        return ()


def make_oscillator_problem(is_symmetric=False):
    problem = make_problem({"control.episode": 200, "evaluation.actions": EVALUATION_LENGTH, "flow.mirror": "y"})
    forces = SimpleNamespace(drag_direction=[1, 0, 0], lift_direction=[0, 1, 0])
    problem.prepared_case.default_force_group = forces
    symmetry = ReflectionSymmetry(np.arange(3), -np.ones(3, np.float32), 1) if is_symmetric else None
    filter_spec = ActionFilterSpec(0.6, zero_mean=False, neutral_action=(0.0,), knot_count=1)
    return OscillatorProblem(**vars(replace(problem, action_filter_spec=filter_spec, reflection_symmetry=symmetry)))


class OscillatorEnv:
    """The complex amplitude has the magnitude 1 without control. Cd is 1 + its square, and Cl is its real part."""

    is_episode_in_progress = True

    def __init__(self, problem, compute_reward, max_action=np.inf):
        self.outermost_env = self
        self.episode_step_records = []
        self.control_problem = problem
        self.settings = problem.config
        self._compute_reward = compute_reward
        self._max_action = max_action

    def reset(self, seed, options):
        self._filter = ActionFilter(self.control_problem.action_filter_spec)
        self._amplitude = 1 + 0j
        self._rows = []
        self.time = 0.0
        self.actuation = np.zeros(1)
        self.agent_rewards = np.zeros(1)
        self._episode_length = options["actions"]
        return self._get_observation(), {}

    def step(self, action):
        self.actuation = self._filter.filter_action(action)[-1]
        self.time += 1
        if abs(self.actuation[0]) > self._max_action:
            raise SolverError("The flow diverged.")
        growth_rate = 0.05 * (1 - abs(self._amplitude) ** 2)
        self._amplitude *= np.exp(growth_rate + 2j * np.pi / CYCLE_LENGTH)
        self._amplitude += 0.3 * self.actuation[0]
        cd, cl = self._get_forces()
        reward = self._compute_reward(cd, cl, self.actuation[0])
        self.agent_rewards = np.array([reward])
        self._rows.append((self.time, cd, cl, self.actuation[0], reward))
        return self._get_observation(), reward, False, self.time == self._episode_length, {}

    def get_recent_forces(self, duration):
        return {DEFAULT_FORCE_GROUP: ForceSeries.from_table(np.array([[self.time, *self._get_forces()]]))}

    def get_episode_history(self):
        table = np.array(self._rows)
        forces = {DEFAULT_FORCE_GROUP: ForceSeries.from_table(table)}
        return EpisodeHistory(forces, table[:, 0], table[:, 3:4], table[:, 4])

    def _get_forces(self):
        return 1 + abs(self._amplitude) ** 2, self._amplitude.real

    def _get_observation(self):
        return np.float32([self._amplitude.real, self._amplitude.imag, self.actuation[0]])


def run_oscillator_episode(env, controller):
    """Return the history of the second half of an evaluation episode."""
    observation, _ = env.reset(0, {"actions": EVALUATION_LENGTH})
    for _ in range(EVALUATION_LENGTH):
        observation, *_ = env.step(controller(observation))
    return env.get_episode_history().discard_transient(0.5)


def train_oscillator(run_directory, env, seed=0, **agent_values):
    """Train the default preset with small networks, or resume the run in `run_directory`. Return the final state."""
    config = load_agent_config("model-based", {}, SMALL_AGENT_VALUES | agent_values)
    write_json(run_directory / "run.json", {"preset": config.model_dump(), "flow_key": "oscillator"})
    baseline_reward = run_oscillator_episode(env, lambda _: None).rewards.mean()
    algorithm = create_algorithm(env.control_problem, config, seed)
    trainer = create_trainer(algorithm, FakeExecutor(env), Run(run_directory), baseline_reward)
    trainer.train()
    return trainer.state
