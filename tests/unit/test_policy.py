import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from drlinfluids import InputError, Policy, evaluate
from drlinfluids.common.array_file import save_arrays
from drlinfluids.envs.action_filter import ActionFilterSpec
from drlinfluids.envs.observation_buffer import ObservationBufferSpec, SensorBufferSpec

CYLINDER_OBSERVATION_SIZE = 295


def test_policy_runs_without_importing_torch():
    observation = [0.5] * CYLINDER_OBSERVATION_SIZE
    script = f"""
import sys, drlinfluids
print(drlinfluids.Policy.load("cylinder")({observation})[0])
assert not {{"torch", "tensorflow"}} & set(sys.modules)"""
    action = float(subprocess.check_output([sys.executable, "-c", script]))
    assert action == pytest.approx(Policy.load("cylinder")(observation)[0])


def test_policy_rejects_non_finite_observation():
    with pytest.raises(InputError, match="295 finite"):
        Policy.load("cylinder")(np.full(CYLINDER_OBSERVATION_SIZE, np.nan))


def test_policy_file_stores_filter_and_buffer_specs(tmp_path):
    filter_spec = ActionFilterSpec(smoothing=0.5, zero_mean=False, neutral_action=(0.0,), knot_count=2)
    buffer_spec = ObservationBufferSpec((SensorBufferSpec(history_length=1, delay=3, noise_std=0.1),))
    policy = replace(Policy.load("cylinder"), action_filter_spec=filter_spec, observation_buffer_spec=buffer_spec)
    policy.save(tmp_path / "policy.safetensors")
    loaded_policy = Policy.load(tmp_path)
    assert loaded_policy.action_filter_spec == filter_spec
    assert loaded_policy.observation_buffer_spec == buffer_spec


def test_policy_file_without_filter_and_buffer_specs_loads(tmp_path):
    policy = Policy.load("cylinder")
    metadata = {key: policy.to_metadata()[key] for key in ("activation", "deviation", "interface")}
    save_arrays(tmp_path / "policy.safetensors", "policy", policy.to_arrays(), metadata)
    loaded_policy = Policy.load(tmp_path)
    assert loaded_policy.action_filter_spec is None
    assert loaded_policy.observation_buffer_spec is None


def test_evaluate_requires_case_for_policy_file(tmp_path):
    policy_path = tmp_path / "policy.safetensors"
    Policy.load("cylinder").save(policy_path)
    with pytest.raises(InputError, match="--case is required"):
        evaluate(policy_path)


def test_policy_load_rejects_corrupt_file(tmp_path):
    (tmp_path / "policy.safetensors").write_bytes(b"not a policy")
    with pytest.raises(InputError, match="Cannot read"):
        Policy.load(tmp_path)
