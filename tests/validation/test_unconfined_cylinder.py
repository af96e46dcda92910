"""The generated case of a circle in a uniform stream at Re 100, compared with published values."""

import pytest

from drlinfluids import mesh, simulate


def test_unconfined_cylinder_matches_published_drag_and_strouhal_number(tmp_path):
    mesh("circle", case=True, reynolds=100, out=tmp_path)
    # The shedding is periodic after 32 time units, although the case's warm-up is longer. 60 periods are four cycles.
    statistics = simulate(tmp_path, overrides={"flow.warm_up": 32, "evaluation.actions": 60, "evaluation.discard": 0})
    assert statistics["cd_mean"] == pytest.approx(1.325, rel=0.02)
    assert statistics["cl_std"] == pytest.approx(0.23, rel=0.05)
    assert statistics["strouhal"] == pytest.approx(0.1645, rel=0.02)
