"""Environments from a user's case: file layouts, start times, sensed fields and missing rewards."""

import gzip

import numpy as np
import pytest
from helpers import replace_in_file
from tutorials import copy_tutorial

from drlinfluids import InputError, RLOpenFOAM, init, simulate, train
from drlinfluids.common.filesystem import copy_writable
from drlinfluids.openfoam.dictionary_writer import append_entries, set_entries
from drlinfluids.openfoam.process import ScratchDirectory, run_program

NO_REWARD_OVERRIDES = {"reward.terms": []}


def collect_observations(case_directory, overrides=None):
    """Return the observations after two opposite actions."""
    with RLOpenFOAM(case_directory, overrides=overrides) as env:
        env.reset()
        return np.array([env.step([action])[0] for action in (0.5, -0.5)])


def move_entries_to_included_files(case_directory):
    (case_directory.parent / "common").write_text("lid (1 0 0);\n")
    (case_directory / "0/include").mkdir()
    (case_directory / "0/include/times").write_text('#include "../../../common"\nstep 0.005;\n')
    replace_in_file(case_directory / "0/U", "dimensions", '#include "include/times"\ndimensions')
    replace_in_file(case_directory / "0/U", "uniform (1 0 0)", "uniform $lid")
    replace_in_file(case_directory / "0/U", "movingWall", '"moving.*"')
    replace_in_file(
        case_directory / "system/controlDict", "deltaT          0.005;", '#include "../0/include/times"\ndeltaT $step;'
    )


def move_fields_to_orig_directory(case_directory):
    (case_directory / "0").rename(case_directory / "0.orig")
    script_lines = [
        "#!/bin/sh",
        "cd ${0%/*} || exit",
        "runApplication blockMesh  # mesh",
        "restore0Dir",
        "runApplication icoFoam",
        "python3 plot_results.py",  # An unsupported command after the solver is ignored.
    ]
    (case_directory / "Allrun").write_text("\n".join(script_lines))


def compress_fields(case_directory):
    for path in (case_directory / "0").iterdir():
        path.with_suffix(".gz").write_bytes(gzip.compress(path.read_bytes()))
        path.unlink()


@pytest.fixture(
    params=[{"writeFormat": "binary"}, {"writeCompression": True, "writePrecision": 12}], ids=["binary", "compressed"]
)
def solved_cavity(request, cavity_directory):
    """The cavity after the user has solved it to t = 0.1, and the observations that a warm-up of 0.1 gives."""
    expected_observations = collect_observations(cavity_directory, {"flow.warm_up": 0.1})
    set_entries(cavity_directory / "system/controlDict", request.param | {"endTime": 0.1, "startFrom": "latestTime"})
    with ScratchDirectory() as working_directory:
        copy_writable(cavity_directory, working_directory)
        run_program(working_directory, "blockMesh")
        run_program(working_directory, "icoFoam")
        copy_writable(working_directory, cavity_directory)
    return cavity_directory, expected_observations


@pytest.mark.parametrize(
    "change_layout", [move_entries_to_included_files, move_fields_to_orig_directory, compress_fields]
)
def test_equivalent_case_layout_gives_same_observations(change_layout, cavity_directory):
    overrides = {"flow.warm_up": 0.02}
    expected_observations = collect_observations(cavity_directory, overrides)
    change_layout(cavity_directory)
    np.testing.assert_allclose(collect_observations(cavity_directory, overrides), expected_observations, atol=1e-12)


def test_episode_starts_from_latest_time_with_and_without_slot(solved_cavity):
    case_directory, expected_observations = solved_cavity
    np.testing.assert_allclose(collect_observations(case_directory), expected_observations, atol=1e-8)
    # Splitting a patch rewrites every field, including the flux, and must not change the flow.
    overrides = {"slots": {"slot": {"wall": "fixedWalls", "box": [[0.02, -1], [0.05, 0.001]]}}}
    np.testing.assert_allclose(collect_observations(case_directory, overrides), expected_observations, atol=1e-5)


def test_sensor_reads_field_of_function_object_in_control_toml(cavity_directory):
    append_entries(cavity_directory / "system/controlDict", "functions { #includeFunc vorticity\n}")
    overrides = {"sensors.0.field": "Q", "functions": {"Q": {"type": "Q"}}}
    first_observation, second_observation = collect_observations(cavity_directory, overrides)
    assert np.abs(first_observation - second_observation)[:-1].min() > 0


def test_sensor_reads_field_of_function_object_in_control_dict(cavity_directory):
    append_entries(cavity_directory / "system/controlDict", "functions { #includeFunc vorticity\n}")
    overrides = {"sensors.0": {"field": "vorticity", "points": [[0.05, 0.09]]}}
    with RLOpenFOAM(cavity_directory, overrides=overrides) as env:
        initial_observation = env.reset()[0]
        observation = env.step([1])[0]
    assert observation.shape == (2,)
    assert observation[0] < initial_observation[0] < -1  # The flow under the lid rotates clockwise.


def test_surface_field_works_as_only_sensor(cavity_directory):
    observations = collect_observations(cavity_directory, {"sensors.0.field": "phi"})
    assert np.ptp(observations[:, 0]) > 0


def test_simulate_accepts_case_without_reward(cavity_directory, tmp_path):
    result = simulate(cavity_directory, forcing="0.5,1", out=tmp_path / "out", overrides=NO_REWARD_OVERRIDES)
    assert result["reward_mean"] is None
    assert result["cd_mean"] is None
    assert result["action_peak"] == pytest.approx(0.5, abs=0.01)


def test_train_rejects_case_without_reward(cavity_directory, tmp_path):
    with pytest.raises(InputError, match="The case defines no reward"):
        train(cavity_directory, out=tmp_path / "run", overrides=NO_REWARD_OVERRIDES)


def test_total_pressure_entry_actuator_changes_inflow(tmp_path):
    case_directory = copy_tutorial("TJunction", tmp_path)
    init(case_directory)
    overrides = {
        "flow.warm_up": 0,
        "actuators": [{"type": "entry", "file": "0/p", "entry": "boundaryField/inlet/p0", "range": [20, 40]}],
        "functions.inflow": {
            "type": "surfaceFieldValue",
            "regionType": "patch",
            "name": "inlet",
            "operation": "sum",
            "fields": ["phi"],
            "writeFields": False,
        },
        "reward.terms": [{"output": "inflow", "weight": -1}],
    }
    with RLOpenFOAM(case_directory, overrides=overrides) as env:
        env.reset()
        low_pressure_inflow = env.step([-1])[1]
        env.reset()
        high_pressure_inflow = env.step([1])[1]
    assert high_pressure_inflow > 1.1 * low_pressure_inflow > 0
