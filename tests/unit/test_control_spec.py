import json
from dataclasses import replace

import numpy as np
import pytest

from drlinfluids import InputError
from drlinfluids.envs.matching.channels import compute_channel_permutation
from drlinfluids.envs.spec import ActuatorSpec, ControlSpec, SensorSpec


@pytest.mark.parametrize(
    ("spec", "stored_json"),
    [
        (SensorSpec("forces", [], 2, 1), '{"field": "forces", "points": [], "components": 2, "history": 1}'),
        (
            SensorSpec("p", [[0.5, 0.0]], 1, 3, is_on_wall=True, agent_index=0),
            '{"field": "p", "points": [[0.5, 0.0]], "components": 1, "history": 3, "wall": true, "agent": 0}',
        ),
        (ActuatorSpec("jet", -1.5, 1.5), '{"type": "jet", "limit": 1.5}'),
        (
            ActuatorSpec("jet", 0.0, 2.0, frequency=5.0, agent_index=0),
            '{"type": "jet", "range": [0.0, 2.0], "frequency": 5.0, "agent": 0}',
        ),
    ],
)
def test_spec_round_trips_through_stored_json(spec, stored_json):
    assert json.dumps(spec.to_json()) == stored_json
    assert type(spec).from_json(json.loads(stored_json)) == spec


def test_split_actions_groups_by_agent_and_merge_actions_inverts_it():
    actuators = tuple(ActuatorSpec("jet", -1, 1, agent_index=index) for index in (1, 0, 0, 1))
    spec = ControlSpec((SensorSpec("forces", [], 2, 1),), actuators, period=1, reference_length=1)
    agent_actions = spec.split_actions(np.array([[10, 20, 30, 40]]))
    assert agent_actions.tolist() == [[[20, 30], [10, 40]]]
    assert spec.merge_actions(agent_actions).tolist() == [[10, 20, 30, 40]]


def test_forces_sensor_does_not_match_reversed_lift_direction():
    def make_spec(directions):
        sensor = replace(SensorSpec("forces", [], 2, 1), force_directions=directions)
        return ControlSpec((sensor,), (ActuatorSpec("jet", -1, 1),), period=1, reference_length=1)

    reversed_spec = make_spec([[1, 0, 0], [0, -1, 0]])
    assert compute_channel_permutation(make_spec(None), reversed_spec).tolist() == [0, 1, 2]
    with pytest.raises(InputError, match="Directions of drag and lift"):
        compute_channel_permutation(make_spec([[1, 0, 0], [0, 1, 0]]), reversed_spec)
