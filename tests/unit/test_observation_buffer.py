import json

import numpy as np

from drlinfluids.envs.observation_buffer import ObservationBuffer, ObservationBufferSpec, SensorBufferSpec

TWO_SENSOR_SPEC = ObservationBufferSpec(
    (
        SensorBufferSpec(history_length=2, delay=0, noise_std=0.0),
        SensorBufferSpec(history_length=1, delay=2, noise_std=0.5),
    )
)


def test_observation_has_delayed_history_oldest_first_then_actuation():
    sensors = (SensorBufferSpec(history_length=2, delay=1, noise_std=0.0), SensorBufferSpec(1, 0, 0.0))
    buffer = ObservationBuffer(ObservationBufferSpec(sensors))
    for period in range(1, 6):
        buffer.append_readings([np.array([period, -period]), np.array([10 * period])], np.random.default_rng(0))
    observation = buffer.assemble_observation(np.array([0.5]))
    assert observation.tolist() == [3, -3, 4, -4, 50, 0.5]
    assert observation.dtype == np.float32


def test_noise_is_drawn_once_per_reading_of_noisy_sensor():
    buffer = ObservationBuffer(TWO_SENSOR_SPEC)
    rng = np.random.default_rng(7)
    readings = [np.ones(1), np.ones(1)]
    for _ in range(3):
        buffer.append_readings(readings, rng)
    first_noise = 0.5 * np.random.default_rng(7).standard_normal()
    np.testing.assert_allclose(buffer.assemble_observation(np.zeros(1)), [1, 1, 1 + first_noise, 0], rtol=1e-6)
    assert readings[1].tolist() == [1]


def test_fill_period_count_is_largest_sum_of_history_and_delay():
    assert TWO_SENSOR_SPEC.fill_period_count == 3


def test_spec_round_trips_through_stored_json():
    stored_json = '{"sensors": [{"history": 2, "delay": 0, "noise": 0.0}, {"history": 1, "delay": 2, "noise": 0.5}]}'
    assert json.dumps(TWO_SENSOR_SPEC.to_json()) == stored_json
    assert ObservationBufferSpec.from_json(json.loads(stored_json)) == TWO_SENSOR_SPEC
