import numpy as np
import pytest

from drlinfluids.reporting.tables import compute_confidence_interval
from drlinfluids.reporting.time_series_plots import compute_power_spectrum

SINE_FREQUENCY = 0.3
SINE_AMPLITUDE = 2
DURATION = 50


@pytest.fixture(params=[pytest.param(1, id="uniform_times"), pytest.param(1.2, id="growing_time_step")])
def sine_spectrum(request):
    times = DURATION * np.linspace(0, 1, 2000) ** request.param
    return compute_power_spectrum(times, 3 + SINE_AMPLITUDE * np.sin(2 * np.pi * SINE_FREQUENCY * times))


def test_power_spectrum_peaks_at_signal_frequency(sine_spectrum):
    frequencies, density = sine_spectrum
    assert frequencies[density.argmax()] == pytest.approx(SINE_FREQUENCY, abs=0.005)


def test_power_spectrum_integrates_to_variance(sine_spectrum):
    frequencies, density = sine_spectrum
    assert np.trapezoid(density, frequencies) == pytest.approx(SINE_AMPLITUDE**2 / 2, rel=0.01)


def test_power_spectrum_peak_matches_amplitude(sine_spectrum):
    _, density = sine_spectrum
    noise_bandwidth = 1.5 / DURATION  # of a Hann window
    assert density.max() == pytest.approx(SINE_AMPLITUDE**2 / 2 / noise_bandwidth, rel=0.01)


def test_confidence_interval_uses_t_distribution():
    t_value = 4.303  # The 97.5% quantile for two degrees of freedom.
    assert compute_confidence_interval([1, 2, 3]) == pytest.approx((2, t_value / 3**0.5), rel=1e-3)
