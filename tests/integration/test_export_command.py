"""The ONNX export of a trained run."""

import json

import onnxruntime
import pytest

from drlinfluids import InputError, export
from drlinfluids.common import optional_libraries


def test_export_stores_sensor_points_in_metadata(trained_run, tmp_path):
    session = onnxruntime.InferenceSession(export(trained_run, out=tmp_path / "policy.onnx")["path"])
    metadata = json.loads(session.get_modelmeta().custom_metadata_map["drlinfluids"])
    assert len(metadata["interface"]["sensors"][0]["points"]) == 147


def test_export_stores_filter_and_buffer_specs_in_metadata(trained_run, tmp_path):
    session = onnxruntime.InferenceSession(export(trained_run, out=tmp_path / "policy.onnx")["path"])
    metadata = json.loads(session.get_modelmeta().custom_metadata_map["drlinfluids"])
    control = trained_run.record["settings"]["control"]
    assert metadata["action_filter"] == {
        "smoothing": control["smoothing"],
        "zero_mean": False,
        "neutral_action": [0],
        "knots": control["knots"],
    }
    assert metadata["observation_buffer"] == {"sensors": [{"history": 1, "delay": 0, "noise": 0}]}


def test_export_rejects_existing_output_file(trained_run, tmp_path):
    export(trained_run, out=tmp_path / "policy.onnx")
    with pytest.raises(InputError, match="already exists and is never overwritten"):
        export(trained_run, out=tmp_path / "policy.onnx")


def test_export_without_onnx_names_install_command(monkeypatch, trained_run):
    monkeypatch.setattr(optional_libraries, "find_spec", lambda _: None)
    with pytest.raises(InputError, match="drlinfluids install onnx"):
        export(trained_run)
