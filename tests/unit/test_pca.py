"""The PCA projection, on readings that consist of a few modes."""

import numpy as np
import pytest

from drlinfluids.algorithms.pca import PcaProjection
from drlinfluids.common.numpy_mlp import NumpyMlp
from drlinfluids.envs.symmetry import ReflectionSymmetry

SAMPLE_COUNT = 200
READING_COUNT = 60
ACTUATOR_COUNT = 2
MODE_COUNT = 4
MAX_COMPONENT_COUNT = 12
PROJECTED_SIZE = 2 * MODE_COUNT + ACTUATOR_COUNT  # each mode and its reflection

# It reverses the order of the readings, and swaps and negates the two actions.
SYMMETRY = ReflectionSymmetry(
    permutation=np.append(np.arange(READING_COUNT)[::-1], [READING_COUNT + 1, READING_COUNT]),
    signs=np.append(np.tile([1, -1, -1, 1], READING_COUNT // 4), [-1, -1]).astype(np.float32),
    actuator_count=ACTUATOR_COUNT,
)


def create_linear_network(rng, input_size):
    return NumpyMlp({"weights.0": rng.normal(size=(3, input_size)), "biases.0": np.ones(3)}, "relu")


@pytest.fixture(params=range(5))
def rng(request):
    return np.random.default_rng(request.param)


@pytest.fixture
def observations(rng):
    readings = rng.normal(size=(SAMPLE_COUNT, MODE_COUNT)) @ rng.normal(size=(MODE_COUNT, READING_COUNT))
    actions = rng.uniform(-1, 1, (SAMPLE_COUNT, ACTUATOR_COUNT))
    return np.hstack([readings, actions]).astype(np.float32)


@pytest.fixture
def projection(observations):
    return PcaProjection.from_observations(observations, ACTUATOR_COUNT, SYMMETRY, MAX_COMPONENT_COUNT)


def test_projection_keeps_only_modes_and_their_reflections(projection, observations):
    assert projection.project_observations(observations).shape == (SAMPLE_COUNT, PROJECTED_SIZE)


def test_projection_allows_linear_reconstruction(projection, observations):
    projected = projection.project_observations(observations)
    reconstructed = projected @ np.linalg.lstsq(projected, observations)[0]
    np.testing.assert_allclose(reconstructed, observations, atol=1e-3)


def test_projection_commutes_with_reflection(projection, observations):
    expected = projection.project_observations(SYMMETRY.reflect_observation(observations))
    actual = projection.project_symmetry(SYMMETRY).reflect_observation(projection.project_observations(observations))
    np.testing.assert_allclose(actual, expected, atol=1e-4)


def test_merge_into_network_preserves_outputs(projection, observations, rng):
    network = create_linear_network(rng, PROJECTED_SIZE)
    expected = network(projection.project_observations(observations))
    np.testing.assert_allclose(projection.merge_into_network(network)(observations), expected, atol=1e-4)


def test_project_network_preserves_outputs_of_start_network(observations, rng):
    network = create_linear_network(rng, READING_COUNT + ACTUATOR_COUNT)
    projection = PcaProjection.from_observations(observations, ACTUATOR_COUNT, SYMMETRY, MAX_COMPONENT_COUNT, network)
    actual = projection.project_network(network)(projection.project_observations(observations))
    np.testing.assert_allclose(actual, network(observations), atol=1e-3)


@pytest.mark.parametrize("component_count", [0, READING_COUNT])
def test_from_observations_returns_none_without_reduction(observations, component_count):
    assert PcaProjection.from_observations(observations, ACTUATOR_COUNT, SYMMETRY, component_count) is None
