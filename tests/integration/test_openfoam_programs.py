"""Tests of running OpenFOAM's utilities, and of how they read edited dictionaries."""

import pytest

from drlinfluids import SolverError
from drlinfluids.openfoam.dictionary_writer import set_entries
from drlinfluids.openfoam.process import run_program

CONTROL_DICT = """FoamFile { version 2.0; format ascii; class dictionary; object controlDict; }
endTime 5;
#include "overrides"
"""


@pytest.fixture
def control_dict_path(tmp_path):
    (tmp_path / "overrides").write_text("endTime 9;\n")
    path = tmp_path / "controlDict"
    path.write_text(CONTROL_DICT)
    return path


def read_entry_with_openfoam(path, entry_path):
    log_path = run_program(path.parent, "foamDictionary", "-entry", entry_path, "-value", path.name)
    return log_path.read_text().strip()


def test_set_entries_overrides_later_include(control_dict_path):
    set_entries(control_dict_path, {"endTime": 7})
    assert read_entry_with_openfoam(control_dict_path, "endTime") == "7"


def test_set_entries_adds_missing_nested_entry(control_dict_path):
    set_entries(control_dict_path, {"a/b": "word"})
    assert read_entry_with_openfoam(control_dict_path, "a/b") == "word"


def test_run_program_error_quotes_log(tmp_path):
    with pytest.raises(SolverError, match=r"(?s)blockMesh exited.*cannot find file.*controlDict"):
        run_program(tmp_path, "blockMesh")
