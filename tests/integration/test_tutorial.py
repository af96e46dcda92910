"""The control.toml of docs/tutorial.md gives the `check` output that the page shows."""

import re

from helpers import REPOSITORY_ROOT
from tutorials import copy_tutorial

from drlinfluids.cli import main

TUTORIAL_PAGE = REPOSITORY_ROOT / "docs/tutorial.md"
CHECK_COUNTS_PATTERN = re.compile(r"(?m)^Cells +(\S+)\nAction size +(\S+)\nObservation size +(\S+)$")


def test_check_prints_documented_cell_action_and_observation_counts(tmp_path, capsys):
    page_text = TUTORIAL_PAGE.read_text()
    (control_toml,) = re.findall(r"(?ms)^```toml\n(.*?)^```", page_text)
    (expected_counts,) = CHECK_COUNTS_PATTERN.findall(page_text)
    case_directory = copy_tutorial("cavity", tmp_path, control_toml)

    exit_status = main(["check", str(case_directory), "--out", str(tmp_path / "check.png")])

    assert exit_status == 0
    assert CHECK_COUNTS_PATTERN.findall(capsys.readouterr().out) == [expected_counts]
