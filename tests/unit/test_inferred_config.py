"""The probes that `init` tries after a moving mesh has left some."""

from types import SimpleNamespace

import numpy as np
import pytest

from drlinfluids.preprocessing.inference.actuator_tables import InferredActuators, InferredSlot
from drlinfluids.preprocessing.inference.config import InferredConfig, _infer_period

SLOTS = {
    "jet_blowing": InferredSlot("wall", [np.array([0, 3]), np.array([2, 5])]),
    "jet_sucking": InferredSlot("wall", [np.array([0, -5]), np.array([2, -3])]),
}


def create_config(probe_points, slots=SLOTS):
    return InferredConfig(
        reference=None,
        period=1,
        warm_up=0,
        episode_length=10,
        sensor_field="U",
        probe_points=np.array(probe_points),
        actuators=InferredActuators("Jets.", [], slots),
    )


def test_without_probes_keeps_other_probes():
    assert create_config([[7, 0], [8, 0], [9, 0]]).without_probes((0, 2)).probe_points.tolist() == [[8, 0]]


def test_without_probes_uses_slot_centers_if_no_probe_remains():
    assert create_config([[7, 0], [8, 0]]).without_probes((0, 1)).probe_points.tolist() == [[1, 4], [1, -4]]


def test_without_probes_does_not_try_slot_centers_twice():
    slot_config = create_config([[7, 0]]).without_probes((0,))
    assert slot_config.without_probes((0,)).without_probes((0,)) is None


def test_without_probes_returns_none_without_slots():
    assert create_config([[7, 0]], slots={}).without_probes((0,)) is None


def test_without_probes_returns_none_for_sensors_of_user():
    assert create_config([]).without_probes((0,)) is None


@pytest.mark.parametrize(("end_time", "expected_period"), [(0.14, 0.02), (100, 0.04)])
def test_period_with_adjusted_time_step_leaves_several_periods_before_end_time(end_time, expected_period):
    inspector = SimpleNamespace(
        pilot=SimpleNamespace(time_step=0.004),
        body_patches=[],
        source=SimpleNamespace(time_step=5e-6, start_time=0, control_dict={"endTime": end_time}),
    )
    assert _infer_period(inspector, SimpleNamespace(size=10, velocity=1)) == expected_period
