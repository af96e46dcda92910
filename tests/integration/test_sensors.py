"""Wall sensors, sensor delay and noise, and rewards that read function objects."""

from types import SimpleNamespace

import numpy as np
import pytest
from helpers import SHORT_CASE_OVERRIDES
from tutorials import CAVITY_CONTROL_TOML, copy_tutorial

from drlinfluids import InputError, RLOpenFOAM
from drlinfluids.openfoam.dictionary_writer import append_entries


class PeakVelocityEnv(RLOpenFOAM):
    def reward_function(self):
        return -self.output("peaks")["max"].mean()


@pytest.fixture(scope="module")
def wall_sensor_step():
    """The second step of the cylinder with 8 wall pressure probes, a force sensor and an action sensor."""
    sensors = [
        {"field": "p", "patch": ["cylinder", "jet_top", "jet_bottom"], "count": 8},
        {"field": "forces"},
        {"field": "actions", "history": 2},
    ]
    with RLOpenFOAM("cylinder", overrides=SHORT_CASE_OVERRIDES | {"sensors": sensors}) as env:
        env.reset()
        env.step([1])
        observation, _, _, _, info = env.step([1])
    return SimpleNamespace(env=env, observation=observation, info=info)


def test_wall_probes_are_equally_spaced_from_front(wall_sensor_step):
    complex_points = wall_sensor_step.env.control_problem.prepared_case.probe_sets[0].points[:, :2] @ [1, 1j]
    expected = -0.05 * np.exp(1j * np.pi * (np.arange(8) + 0.5) / 4)
    np.testing.assert_allclose(complex_points, expected, atol=1e-4)


def test_wall_probes_measure_stagnation_pressure_and_suction(wall_sensor_step):
    front_pressure = wall_sensor_step.observation[0]
    side_pressure = wall_sensor_step.observation[2]
    assert front_pressure > 0.3
    assert side_pressure < 0


def test_observation_contains_forces_and_action_history(wall_sensor_step):
    info = wall_sensor_step.info
    np.testing.assert_allclose(wall_sensor_step.observation[8:], [info["cd"], info["cl"], 0.6, 0.84, 0.84], rtol=1e-6)


def test_reflection_reverses_wall_probes_and_negates_lift_and_actions(wall_sensor_step):
    observation = wall_sensor_step.observation
    expected = [*observation[7::-1], observation[8], *-observation[9:]]
    np.testing.assert_array_equal(
        wall_sensor_step.env.control_problem.reflection_symmetry.reflect_observation(observation), expected
    )


def collect_observations(env, seed):
    observations = [env.reset(seed=seed)[0]]
    observations.extend(env.step([np.sin(step_index)])[0] for step_index in range(12))
    return np.array(observations)


@pytest.fixture(scope="module")
def noisy_episodes(tmp_path_factory):
    """Episodes whose observation columns 0, 1 and 2 are an exact, a delayed and a noisy reading of one probe."""
    case_directory = copy_tutorial("cavity", tmp_path_factory.mktemp("noisy_sensors"), CAVITY_CONTROL_TOML)
    probe = {"field": "p", "points": [[0.02, 0.09]]}
    sensors = [probe, probe | {"delay": 2}, probe | {"noise": 0.1}]
    with RLOpenFOAM(case_directory, overrides={"sensors": sensors}) as env:
        return SimpleNamespace(
            reference=collect_observations(env, seed=1),
            same_seed=collect_observations(env, seed=1),
            different_seed=collect_observations(env, seed=2),
            final_readings=env.readings,
        )


def test_sensor_delay_shifts_observations(noisy_episodes):
    np.testing.assert_array_equal(noisy_episodes.reference[2:, 1], noisy_episodes.reference[:-2, 0])


def test_sensor_noise_is_determined_by_seed(noisy_episodes):
    np.testing.assert_array_equal(noisy_episodes.reference, noisy_episodes.same_seed)
    assert (noisy_episodes.reference[:, 2] != noisy_episodes.different_seed[:, 2]).all()


def test_sensor_noise_has_configured_standard_deviation(noisy_episodes):
    noise = noisy_episodes.reference[:, 2] - noisy_episodes.reference[:, 0]
    assert 0.04 < np.std(noise) < 0.2


def test_readings_exclude_sensor_noise(noisy_episodes):
    assert noisy_episodes.final_readings[2] == noisy_episodes.final_readings[0]


@pytest.fixture
def peaks_case_directory(cavity_directory):
    """The cavity with a function object in its controlDict that writes only at write times."""
    entries = 'type fieldMinMax; libs ("libfieldFunctionObjects.so"); fields (U); writeControl writeTime;'
    append_entries(cavity_directory / "system/controlDict", f"functions {{ peaks {{ {entries} }} }}")
    return cavity_directory


def test_output_without_table_suggests_functions_table(peaks_case_directory):
    with PeakVelocityEnv(peaks_case_directory) as env:
        env.reset()
        with pytest.raises(InputError, match=r"an empty \[functions.peaks\]"):
            env.step([1])


@pytest.mark.parametrize(
    ("env_class", "overrides"),
    [
        pytest.param(PeakVelocityEnv, {"functions.peaks": {}}, id="subclass"),
        pytest.param(RLOpenFOAM, {"reward.terms": [{"output": "peaks", "column": "max", "weight": -1}]}, id="term"),
    ],
)
def test_reward_reads_function_object_from_control_dict(peaks_case_directory, env_class, overrides):
    with env_class(peaks_case_directory, overrides=overrides) as env:
        env.reset()
        reward = env.step([1])[1]
        assert reward == pytest.approx(-1.6, abs=1e-3)  # the maximum speed is that of the lid
        assert set(env.output("peaks")["field"]) == {"mag(U)"}
