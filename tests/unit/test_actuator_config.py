"""The values that an ``[[actuators]]`` table derives from its keys."""

import pytest

from drlinfluids.config.actuators import EntryActuatorConfig, JetActuatorConfig, SlotConfig, ValueActuatorConfig

JET_VALUES = {"type": "jet", "patches": {"jet": 1}, "limit": 2}
ENTRY_ACTUATOR = EntryActuatorConfig(type="entry", file="constant/transportProperties", entry="nu", range=(1, 3))


@pytest.mark.parametrize(
    ("actuator", "expected_bounds"),
    [
        (JetActuatorConfig(**JET_VALUES), (-2, 2)),
        (JetActuatorConfig(**JET_VALUES, range=(0, 1)), (0, 1)),
        (ValueActuatorConfig(type="value", patches={"floor": 1}, field="T", range=(290, 310)), (290, 310)),
        (ENTRY_ACTUATOR, (1, 3)),
    ],
)
def test_bounds_are_range_or_else_symmetric_limit(actuator, expected_bounds):
    assert actuator.bounds == expected_bounds


def test_extract_slot_replaces_wall_and_box_with_patch():
    box = ([0, 0], [1, 1])
    actuator, slot = JetActuatorConfig(type="jet", wall="body", box=box, limit=2).extract_slot("jet")
    assert actuator == JetActuatorConfig(**JET_VALUES)
    assert slot == SlotConfig(wall="body", box=box)


@pytest.mark.parametrize("actuator", [JetActuatorConfig(**JET_VALUES), ENTRY_ACTUATOR])
def test_extract_slot_keeps_actuator_without_box(actuator):
    assert actuator.extract_slot("slot") == (actuator, None)
