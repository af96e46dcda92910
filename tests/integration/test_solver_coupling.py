import os
import signal
import subprocess
import sys
import threading
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from helpers import COARSE_MESH_OVERRIDES, SHORT_CASE_OVERRIDES, is_process_running, wait_until

from drlinfluids import RLOpenFOAM
from drlinfluids.common.disk_cache import hash_files
from drlinfluids.openfoam.dictionary_writer import append_entries
from drlinfluids.openfoam.postprocessing import IncrementalTableReader
from drlinfluids.preprocessing.case import ControlCase
from drlinfluids.simulation.coupling.factory import create_coupling
from drlinfluids.simulation.prepared_case import PreparedCase
from drlinfluids.simulation.time_series import DEFAULT_FORCE_GROUP

RANDOM_ACTIONS = np.random.default_rng(0).uniform(-1, 1, (6, 1))


def run_episode(env, actions=RANDOM_ACTIONS):
    """Return the observations and the force rows of one episode."""
    observations = [env.reset()[0]]
    for action in actions:
        observations.append(env.step(action)[0])
    return np.array(observations), env.get_episode_history().forces[DEFAULT_FORCE_GROUP].to_table()


@pytest.mark.parametrize("knot_count", [1, 4])
def test_persistent_and_restart_couplings_give_same_flow(knot_count):
    overrides = SHORT_CASE_OVERRIDES | COARSE_MESH_OVERRIDES | {"control.knots": knot_count}
    with RLOpenFOAM("cylinder", overrides=overrides | {"control.coupling": "held"}) as env:
        persistent_observations, persistent_forces = run_episode(env)
    with RLOpenFOAM("cylinder", overrides=overrides | {"control.coupling": "restart"}) as env:
        restart_observations, restart_forces = run_episode(env)
    np.testing.assert_allclose(persistent_observations, restart_observations, atol=1e-6)
    np.testing.assert_allclose(persistent_forces, restart_forces, atol=1e-6)
    assert np.ptp(persistent_forces[:, 2]) > 1  # The comparison is meaningful only if the jets changed the lift.


@pytest.mark.parametrize("coupling_name", ["held", "restart"])
def test_force_groups_of_parts_sum_to_whole_body(coupling_name):
    case = ControlCase.load("cylinder", overrides=SHORT_CASE_OVERRIDES | {"control.coupling": coupling_name})
    prepared_case = PreparedCase.from_case(case)
    whole_body = prepared_case.default_force_group
    force_groups = {
        DEFAULT_FORCE_GROUP: whole_body,
        "wall": whole_body.model_copy(update={"patches": ["cylinder"]}),
        "jets": whole_body.model_copy(update={"patches": ["jet_top", "jet_bottom"]}),
    }
    actuation = np.ones((prepared_case.actuators.knot_count, 1))
    with closing(create_coupling(replace(prepared_case, force_groups=force_groups))) as coupling:
        coupling.start_episode(2)
        coupling.solve_period(actuation)
        forces = coupling.solve_period(actuation).forces
    np.testing.assert_allclose(forces["wall"].cd + forces["jets"].cd, forces[DEFAULT_FORCE_GROUP].cd, atol=1e-6)
    np.testing.assert_allclose(forces["wall"].cl + forces["jets"].cl, forces[DEFAULT_FORCE_GROUP].cl, atol=1e-6)
    assert np.abs(forces["jets"].cl).min() > 1e-3  # Otherwise the wall alone would give the sum.


def test_jet_fluxes_match_smoothed_action_and_sum_to_zero(cylinder_directory):
    for patch_name in ("jet_top", "jet_bottom"):
        append_entries(
            cylinder_directory / "system/controlDict",
            f"""functions {{ {patch_name} {{ type surfaceFieldValue; libs ("libfieldFunctionObjects.so");
            writeFields false; regionType patch; name {patch_name}; operation sum; fields (phi); }} }}""",
        )
    with RLOpenFOAM(cylinder_directory, overrides=SHORT_CASE_OVERRIDES) as env:
        run_episode(env)
        history = env.get_episode_history()
        force_times = history.forces[DEFAULT_FORCE_GROUP].times
        row_count = len(force_times)
        bottom_path, top_path = sorted(
            env._flow_simulator.coupling.working_directory.glob("postProcessing/jet_*/*/*.dat")
        )
        bottom_flux = IncrementalTableReader(bottom_path).read_new_rows()[-row_count:, 1]
        top_flux = IncrementalTableReader(top_path).read_new_rows()[-row_count:, 1]

    smoothed_actions = [0.0]
    for (action,) in RANDOM_ACTIONS:
        smoothed_actions.append(smoothed_actions[-1] + 0.6 * (action - smoothed_actions[-1]))
    expected_actuation = np.interp(force_times, [0, *history.times], smoothed_actions)
    peak_speed = 1.5
    cosine_profile_mean = 2 / np.pi
    jet_area = np.radians(10) * 0.05 * 0.1  # angle, radius, depth
    max_flux = peak_speed * cosine_profile_mean * jet_area
    # phi is positive for flow out of the domain.
    np.testing.assert_allclose(-top_flux, expected_actuation * max_flux, atol=2e-3 * max_flux)
    np.testing.assert_allclose(top_flux + bottom_flux, 0, atol=1e-10 * max_flux)


@pytest.mark.parametrize("coupling", ["held", "restart"])
def test_reset_discards_state_of_previous_episode(coupling):
    overrides = SHORT_CASE_OVERRIDES | {"control.coupling": coupling, "sensors.0.history": 2}
    with RLOpenFOAM("cylinder", overrides=overrides) as env:
        expected_observations, expected_forces = run_episode(env, RANDOM_ACTIONS[:3])
        run_episode(env, np.ones((5, 1)))
        observations, forces = run_episode(env, RANDOM_ACTIONS[:3])
    np.testing.assert_array_equal(observations, expected_observations)
    np.testing.assert_array_equal(forces, expected_forces)


def test_episode_does_not_modify_case_directory(cylinder_directory):
    expected_hash = hash_files([cylinder_directory])
    with RLOpenFOAM(cylinder_directory, overrides=SHORT_CASE_OVERRIDES) as env:
        run_episode(env)
    assert hash_files([cylinder_directory]) == expected_hash


def test_solver_outlives_starting_thread_until_close():
    with RLOpenFOAM("cylinder", overrides=SHORT_CASE_OVERRIDES) as env:
        thread = threading.Thread(target=env.reset)
        thread.start()
        thread.join()
        *_, info = env.step([0])
        assert info["cd"] > 2
        solver_pid = env._flow_simulator.coupling.solver.pid
        working_directory = env._flow_simulator.coupling.working_directory
    assert not is_process_running(solver_pid)
    assert not working_directory.exists()


def test_solver_and_working_directory_are_removed_when_parent_is_killed():
    script = f"""
from drlinfluids import RLOpenFOAM
env = RLOpenFOAM("cylinder", overrides={SHORT_CASE_OVERRIDES})
env.reset()
print(env._flow_simulator.coupling.solver.pid, env._flow_simulator.coupling.working_directory, flush=True)
input()"""
    with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        solver_pid, working_directory = parent.stdout.readline().decode().split()
        assert is_process_running(solver_pid)
        os.kill(parent.pid, signal.SIGKILL)
    assert wait_until(lambda: not is_process_running(solver_pid) and not Path(working_directory).exists())
