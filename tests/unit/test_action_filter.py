import json
from dataclasses import replace

import numpy as np
import pytest

from drlinfluids import InputError
from drlinfluids.envs.action_filter import ActionFilter, ActionFilterSpec

UNSMOOTHED_SPEC = ActionFilterSpec(smoothing=1.0, zero_mean=False, neutral_action=(0.0, 0.0, 0.0), knot_count=1)
TWO_KNOT_SPEC = ActionFilterSpec(smoothing=0.75, zero_mean=False, neutral_action=(-1.0,), knot_count=2)


def test_filter_halves_remaining_difference_at_each_knot():
    action_filter = ActionFilter(TWO_KNOT_SPEC)
    assert action_filter.filter_action([1]).tolist() == [[0], [0.5]]
    assert action_filter.filter_action([1]).tolist() == [[0.75], [0.875]]
    assert action_filter.actuation.tolist() == [0.875]


def test_filter_approaches_neutral_action_for_none():
    action_filter = ActionFilter(TWO_KNOT_SPEC)
    action_filter.actuation = np.ones(1)
    assert action_filter.filter_action(None).tolist() == [[0], [-0.5]]


def test_reset_restores_neutral_action():
    action_filter = ActionFilter(TWO_KNOT_SPEC)
    action_filter.filter_action([1])
    action_filter.reset()
    assert action_filter.actuation.tolist() == [-1]


def test_filter_clips_action():
    assert ActionFilter(UNSMOOTHED_SPEC).filter_action([-3, 0.5, 2]).tolist() == [[-1, 0.5, 1]]


@pytest.mark.parametrize(
    ("action", "expected"),
    [([0.6, 0, 0], [0.4, -0.2, -0.2]), ([1, -1, -1], [1, -0.5, -0.5])],
    ids=["within_limits", "rescaled_to_limits"],
)
def test_zero_mean_filter_subtracts_mean(action, expected):
    action_filter = ActionFilter(replace(UNSMOOTHED_SPEC, zero_mean=True))
    np.testing.assert_allclose(action_filter.filter_action(action), [expected])


@pytest.mark.parametrize("action", [[1, 1], [1, np.nan, 1]])
def test_filter_rejects_invalid_action_without_changing_state(action):
    action_filter = ActionFilter(UNSMOOTHED_SPEC)
    with pytest.raises(InputError, match="3 finite number"):
        action_filter.filter_action(action)
    assert action_filter.actuation.tolist() == [0, 0, 0]


def test_spec_round_trips_through_stored_json():
    stored_json = '{"smoothing": 0.75, "zero_mean": false, "neutral_action": [-1.0], "knots": 2}'
    assert json.dumps(TWO_KNOT_SPEC.to_json()) == stored_json
    assert ActionFilterSpec.from_json(json.loads(stored_json)) == TWO_KNOT_SPEC
