"""The checkpoint file, its schedule, and the checks for resuming a run."""

import logging
import signal
from types import SimpleNamespace

import numpy as np
import pytest

from drlinfluids import InputError
from drlinfluids.common import checkpointing
from drlinfluids.common.checkpointing import (
    Checkpointer,
    check_resume_settings,
    find_run_to_resume,
    require_checkpoint,
)

REMEDIES_BY_RESULT_FILE = {"policy.safetensors": "First remedy.", "learning_curve.csv": "Second remedy."}


@pytest.fixture
def clock(monkeypatch):
    """The checkpointer's clock. It advances only when a test sets `seconds`, and by `write_seconds` in each write."""
    clock = SimpleNamespace(seconds=1000.0, write_seconds=0.0)
    save_arrays = checkpointing.save_arrays

    def save_arrays_slowly(*arguments):
        save_arrays(*arguments)
        clock.seconds += clock.write_seconds

    monkeypatch.setattr(checkpointing, "time", SimpleNamespace(monotonic=lambda: clock.seconds))
    monkeypatch.setattr(checkpointing, "save_arrays", save_arrays_slowly)
    return clock


def test_load_without_checkpoint_returns_none(tmp_path):
    assert Checkpointer(tmp_path, "checkpoint").load() is None


def test_load_returns_saved_arrays_and_metadata(tmp_path):
    Checkpointer(tmp_path, "checkpoint").save({"weights": np.array([1.0, 2.0])}, {"actions": 7})
    arrays, metadata = Checkpointer(tmp_path, "checkpoint").load()
    assert arrays["weights"].tolist() == [1.0, 2.0]
    assert metadata == {"actions": 7}


def test_elapsed_seconds_exclude_time_between_processes(tmp_path, clock):
    for _ in range(3):
        clock.seconds += 500
        checkpointer = Checkpointer(tmp_path, "checkpoint")
        checkpointer.load()
        clock.seconds += 20
        checkpointer.save({}, {})
    assert checkpointer.previous_seconds == 40
    assert checkpointer.get_elapsed_seconds() == 60


@pytest.mark.parametrize(("write_seconds", "expected_interval"), [(0.01, 5), (0.2, 20), (2, 30)])
def test_save_interval_is_100_write_times_within_bounds(write_seconds, expected_interval, tmp_path, clock):
    clock.write_seconds = write_seconds
    checkpointer = Checkpointer(tmp_path, "checkpoint", max_interval_seconds=30)
    checkpointer.save({}, {})
    clock.seconds += expected_interval - 0.1
    assert not checkpointer.is_save_due()
    clock.seconds += 0.2
    assert checkpointer.is_save_due()


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_first_interrupt_is_deferred_to_end_of_block(signal_number, tmp_path):
    checkpointer = Checkpointer(tmp_path, "checkpoint")
    with pytest.raises(KeyboardInterrupt, match="--resume --out"), checkpointer.defer_interrupts() as interrupt_event:
        signal.raise_signal(signal_number)
        assert interrupt_event.is_set()
        checkpointer.save({}, {})
    assert checkpointer.has_checkpoint()


def test_second_interrupt_is_raised_immediately(tmp_path):
    checkpointer = Checkpointer(tmp_path, "checkpoint")
    with pytest.raises(KeyboardInterrupt), checkpointer.defer_interrupts():
        signal.raise_signal(signal.SIGINT)
        signal.raise_signal(signal.SIGINT)
        checkpointer.save({}, {})
    assert not checkpointer.has_checkpoint()


def test_find_run_to_resume_requires_output_directory():
    with pytest.raises(InputError, match="--resume requires --out"):
        find_run_to_resume(None)


def test_find_run_to_resume_reports_empty_directory(tmp_path, caplog):
    caplog.set_level(logging.INFO, logger="drlinfluids")
    assert find_run_to_resume(tmp_path) is None
    assert caplog.messages == [f"{tmp_path} contains no run; starting a new one."]


def test_require_checkpoint_accepts_run_without_results(tmp_path):
    (tmp_path / "run.json").touch()
    require_checkpoint(tmp_path, REMEDIES_BY_RESULT_FILE)


def test_require_checkpoint_reports_remedy_of_existing_result(tmp_path):
    (tmp_path / "learning_curve.csv").touch()
    with pytest.raises(InputError, match=r"would overwrite learning_curve\.csv\. Second remedy\.$"):
        require_checkpoint(tmp_path, REMEDIES_BY_RESULT_FILE)


def test_check_resume_settings_reports_first_difference_that_is_not_ignored():
    stored = {"versions": {"numpy": "1"}, "preset": {"actions": 10, "hidden": [8, 8]}}
    requested = {"versions": {"torch": "2"}, "preset": {"actions": 20, "hidden": [8, 16]}}
    with pytest.raises(InputError, match=r"preset\.hidden\.1 was 8 and is now 16"):
        check_resume_settings(stored, requested, ignored_keys=("versions", "preset.actions"))
