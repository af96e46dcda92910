"""Where notices appear. Each test runs a new interpreter, because pytest installs its own log handlers."""

import os
import subprocess
import sys

import pytest

LOG_NOTICE = "logging.getLogger('drlinfluids.training').info('Notice %d.', 1)"
CONFIGURE_ROOT_LOGGER = "logging.basicConfig(format='root: %(message)s')"


def capture_stderr(*statements, is_quiet=False):
    environment = os.environ | {"DRLINFLUIDS_QUIET": "1" if is_quiet else ""}
    command = [sys.executable, "-c", "\n".join(["import logging", *statements])]
    return subprocess.run(command, env=environment, capture_output=True, check=True).stderr.decode()


def test_notice_reaches_stderr_by_default():
    assert capture_stderr("import drlinfluids", LOG_NOTICE) == "Notice 1.\n"


@pytest.mark.parametrize("configuration", ["pass", CONFIGURE_ROOT_LOGGER])
def test_quiet_variable_suppresses_notice(configuration):
    assert capture_stderr("import drlinfluids", configuration, LOG_NOTICE, is_quiet=True) == ""


@pytest.mark.parametrize(
    "statements", [(CONFIGURE_ROOT_LOGGER, "import drlinfluids"), ("import drlinfluids", CONFIGURE_ROOT_LOGGER)]
)
def test_root_handler_of_application_receives_notice_once(statements):
    assert capture_stderr(*statements, LOG_NOTICE) == "root: Notice 1.\n"


def test_package_handler_of_application_receives_notice_once():
    add_handler = "logging.getLogger('drlinfluids').addHandler(logging.StreamHandler())"
    assert capture_stderr("import drlinfluids", add_handler, LOG_NOTICE) == "Notice 1.\n"


def test_import_keeps_level_of_application():
    set_level = "logging.getLogger('drlinfluids').setLevel(logging.ERROR)"
    assert capture_stderr(set_level, "import drlinfluids", LOG_NOTICE) == ""


def test_notice_is_not_appended_to_line_of_progress_bar():
    stderr = capture_stderr("import drlinfluids, tqdm", "progress_bar = tqdm.tqdm(total=10)", LOG_NOTICE)
    assert "\rNotice 1.\n" in stderr
