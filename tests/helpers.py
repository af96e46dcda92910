"""Constants and functions that several test modules use."""

import time
from pathlib import Path

REPOSITORY_ROOT = Path(__file__).parent.parent

# Overrides that shorten the built-in cylinder and its training.
SHORT_CASE_OVERRIDES = {"flow.warm_up": 0.25, "control.episode": 12, "evaluation.actions": 12}
# A mesh of the built-in cylinder for tests that compare two solutions with each other, and not with published values.
COARSE_MESH_OVERRIDES = {
    "mesh.default.recipe.nodes": 36,
    "mesh.default.recipe.first_height": 0.04,
    "mesh.default.recipe.wall_size": 0.2,
    "mesh.default.recipe.wake_growth": 1.2,
    "mesh.default.recipe.far_growth": 1.4,
}
SMALL_PRESET_VALUES = {
    "random_actions": 12,
    "segment": 6,
    "trial_every": 24,
    "hidden": [16],
    "features": 6,
    "actions": 60,
}
SMALL_AGENT_OVERRIDES = {f"agent.{key}": value for key, value in SMALL_PRESET_VALUES.items()}
SHORT_TRAINING_OVERRIDES = SHORT_CASE_OVERRIDES | SMALL_AGENT_OVERRIDES
# The overrides above suit every algorithm. These also shorten the learning of the default one.
SHORT_ROUND_OVERRIDES = {
    "agent.model_steps": 2,
    "agent.policy_steps": 2,
    "agent.policy_horizon": 0.5,
    "agent.round_cycles": 1.5,
}
SMALL_MODEL_BASED_OVERRIDES = SMALL_AGENT_OVERRIDES | SHORT_ROUND_OVERRIDES
SHORT_MODEL_BASED_OVERRIDES = SHORT_TRAINING_OVERRIDES | SHORT_ROUND_OVERRIDES


def format_set_options(overrides):
    """Return `overrides` as the command-line arguments ``--set KEY=VALUE ...``."""
    return [argument for key, value in overrides.items() for argument in ("--set", f"{key}={value}")]


def replace_in_file(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new))


def is_process_running(pid):
    """Return whether the process exists and is not a zombie."""
    try:
        status_line = Path(f"/proc/{pid}/stat").read_text()
    except FileNotFoundError, ProcessLookupError:
        return False
    state = status_line.rsplit(")", 1)[1].split()[0]
    return state != "Z"


def wait_until(condition, timeout=20):
    """Poll `condition` for at most `timeout` seconds, and return its last value."""
    deadline = time.monotonic() + timeout
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)
    return condition()
