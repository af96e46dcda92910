"""Verification of more actuators than fit in one group."""

import pytest

from drlinfluids import InputError, RLOpenFOAM
from drlinfluids.openfoam.dictionary_writer import append_entries
from drlinfluids.simulation.actuator_check import verify_actuators


def make_lid_actuators(actuator_count):
    """Return actuators that each set the velocity of one face of the cavity's lid."""
    lid = {"type": "value", "field": "U", "wall": "movingWall", "direction": [1, 0], "range": [0, 2]}
    return [lid | {"box": [[0.005 * index, 0], [0.005 * (index + 1), 1]]} for index in range(actuator_count)]


def test_verify_actuators_detects_actuators_of_all_groups(cavity_directory):
    env = RLOpenFOAM(cavity_directory, overrides={"actuators": make_lid_actuators(18)})
    assert verify_actuators(env.control_problem.prepared_case) == [True] * 18


def test_verify_actuators_rejects_unused_entry_in_second_group(cavity_directory):
    append_entries(cavity_directory / "constant/transportProperties", "unused 1;")
    unused_entry = {"type": "entry", "file": "constant/transportProperties", "entry": "unused", "range": [0, 2]}
    env = RLOpenFOAM(cavity_directory, overrides={"actuators": [*make_lid_actuators(16), unused_entry]})
    with pytest.raises(InputError, match=r"actuators\.16: the action never reaches"):
        verify_actuators(env.control_problem.prepared_case)
