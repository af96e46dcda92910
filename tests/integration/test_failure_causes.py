"""Failures that are attributed to their cause: an actuator, a probe, the case or the temporary directory."""

import os
import tempfile

import pytest
from cavity_variants import HEADER, add_mesh_motion, coarsen_cavity, set_lid_condition

from drlinfluids import InputError, RLOpenFOAM, SolverError, check
from drlinfluids.envs.verification import verify_environment
from drlinfluids.openfoam.dictionary_writer import append_entries
from drlinfluids.openfoam.process import run_program
from drlinfluids.simulation.errors import ActuationSolverError, ActuatorError, ProbeOutsideMeshError

VISCOSITY_ACTUATOR = {"type": "entry", "file": "constant/transportProperties", "entry": "nu", "range": [0.01, 0.03]}
TRANSLATION = "solidBodyMotionFunction linearMotion; velocity (1 0 0);"
FLOOR_JETS = [
    {"type": "jet", "limit": 0.1, "wall": "fixedWalls", "box": [[x, -1], [x + 0.01, 0.001]]} for x in (0.02, 0.07)
]


@pytest.fixture
def case_directory(cavity_directory):
    return coarsen_cavity(cavity_directory)


def verify_case(case_directory, overrides=None):
    return verify_environment(RLOpenFOAM(case_directory, overrides=overrides))


@pytest.mark.parametrize("field_name", ["U", "p"])
def test_probe_that_moving_mesh_leaves_is_named(field_name, case_directory):
    add_mesh_motion(case_directory, TRANSLATION)
    sensor = {"field": field_name, "points": [[0.09, 0.05], [0.008, 0.05]]}
    with pytest.raises(ProbeOutsideMeshError, match=r"sensors\.0: .*probe at \[0\.008, 0\.05\]") as error_info:
        verify_case(case_directory, {"actuators": [VISCOSITY_ACTUATOR], "sensors": [sensor]})
    assert error_info.value.point_indices == (1,)


def test_divergence_under_test_action_names_actuator(case_directory):
    with pytest.raises(ActuationSolverError, match=r"(?s)With actuators\.0 at the action .*actuator limit"):
        verify_case(case_directory, {"actuators.0.range": [0, 1e30]})


def test_divergence_of_unactuated_case_does_not_blame_actuator(case_directory):
    set_lid_condition(case_directory, "type uniformFixedValue; uniformValue table ((0.02 (1 0 0)) (1 (1e200 0 0)));")
    with pytest.raises(SolverError, match="fails without any actuator") as error_info:
        verify_case(case_directory, {"actuators": [VISCOSITY_ACTUATOR]})
    assert "actuator limit" not in str(error_info.value)


def test_exception_in_first_time_step_is_not_called_divergence(case_directory):
    append_entries(case_directory / "0/U", "internalField uniform (1e200 0 0);")
    with pytest.raises(SolverError, match="before a time step was complete") as error_info:
        RLOpenFOAM(case_directory)
    assert "diverged" not in str(error_info.value)


def test_zero_mean_jets_pass_in_closed_domain(case_directory):
    result = verify_case(case_directory, {"actuators": FLOOR_JETS, "control.zero_mean": True})
    assert result.undetected_actuator_indices == []


def test_jet_on_patch_that_moves_with_mesh_is_rejected(case_directory):
    add_mesh_motion(case_directory, TRANSLATION)
    append_entries(case_directory / "0/U", "boundaryField { fixedWalls { type fixedValue; } }")
    with pytest.raises(ActuatorError, match=r"actuators\.0: patch \S+ moves with the mesh"):
        verify_case(case_directory, {"actuators": [FLOOR_JETS[0] | {"angle": 90}]})


def test_actuator_on_wall_of_rotating_frame_is_rejected(case_directory):
    block_mesh_path = case_directory / "system/blockMeshDict"
    block_mesh_path.write_text(block_mesh_path.read_text().replace("(6 6 1)", "rotor (6 6 1)"))
    zone = "cellZone rotor; nonRotatingPatches (fixedWalls /* movingWall */); origin (0 0 0); axis (0 0 1); omega 1;"
    (case_directory / "constant/MRFProperties").write_text(f"{HEADER}MRF1 {{ {zone} }}")
    with pytest.raises(ActuatorError, match="movingWall turns with the zone MRF1"):
        RLOpenFOAM(case_directory)
    RLOpenFOAM(case_directory, overrides={"actuators.0.patches": {"fixedWalls": 1}})


def test_more_ranks_than_cells_are_rejected(case_directory):
    with pytest.raises(InputError, match="ranks=37 exceeds the number of cells, 36"):
        RLOpenFOAM(case_directory, overrides={"control.ranks": 37}).reset()


@pytest.mark.parametrize("rank_count", [1, 2])
def test_temporary_directory_may_have_any_name(rank_count, case_directory, tmp_path, monkeypatch):
    temporary_directory = tmp_path / "it's $my déjà; tmp"
    temporary_directory.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary_directory))
    append_entries(case_directory / "constant/transportProperties", f"newCacheKey {rank_count};")
    with RLOpenFOAM(case_directory, overrides={"control.ranks": rank_count}) as env:
        env.reset()
        assert env.step([1])[4]["time"] == pytest.approx(0.02)


def test_full_temporary_directory_is_named(case_directory, monkeypatch):
    append_entries(case_directory / "constant/transportProperties", "newCacheKey 0;")
    status = list(os.statvfs(case_directory))
    status[4] = 0  # f_bavail
    monkeypatch.setattr(os, "statvfs", lambda _path: os.statvfs_result(status))
    with pytest.raises(OSError, match=f"temporary directory {tempfile.gettempdir()}, .*TMPDIR"):
        check(case_directory)


def test_file_system_without_size_limit_is_not_full(case_directory, monkeypatch):
    unlimited_status = os.statvfs_result((4096, 4096, 0, 0, 0, 0, 0, 0, 0, 255))
    monkeypatch.setattr(os, "statvfs", lambda _path: unlimited_status)
    assert "End" in run_program(case_directory, "blockMesh").read_text()
