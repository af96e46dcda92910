import numpy as np

from drlinfluids.evaluation.serialization import load_history, save_history
from drlinfluids.simulation.time_series import DEFAULT_FORCE_GROUP, EpisodeHistory


def test_load_history_reads_quoted_fields_and_crlf_line_endings(tmp_path):
    (tmp_path / "controlled_forces.csv").write_bytes(b'time,cd,cl\r\n"0.5","3","-1"\r\n')
    (tmp_path / "controlled_actions.csv").write_bytes(b"time,reward,action_0,action_1\r\n0.5,2,0.25,-0.25\r\n")
    history = load_history(tmp_path, "controlled")
    forces = history.forces[DEFAULT_FORCE_GROUP]
    assert [forces.times.tolist(), forces.cd.tolist(), forces.cl.tolist()] == [[0.5], [3], [-1]]
    assert history.times.tolist() == [0.5]
    assert history.rewards.tolist() == [2]
    assert history.actuation.tolist() == [[0.25, -0.25]]


def test_history_without_forces_or_rewards_round_trips(tmp_path):
    history = EpisodeHistory({}, times=np.array([0.5]), actuation=np.array([[0.25]]), rewards=np.array([np.nan]))
    save_history(tmp_path, "uncontrolled", history)
    assert (tmp_path / "uncontrolled_forces.csv").read_text() == "time,cd,cl\n"
    np.testing.assert_equal(vars(load_history(tmp_path, "uncontrolled")), vars(history))
