"""Projection of many sensor readings onto their leading principal components.

Adjacent probes are strongly correlated. Without that redundancy, updates, the replay buffer and checkpoints cost the
same for ten thousand probes as for two hundred. The projection is linear, and is merged into the policy's first layer.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from drlinfluids.common.array_file import ArrayDict
from drlinfluids.common.numpy_mlp import NumpyMlp
from drlinfluids.envs.symmetry import ReflectionSymmetry

_RELATIVE_NOISE_LEVEL = 1e-6  # relative to the largest singular value
_MAX_SAMPLE_COUNT = 1000
_MIN_COMPONENTS_PER_ACTUATOR = 2  # each actuator affects a different set of probes
_FIRST_LAYER_WEIGHTS = "weights.0"


@dataclass(frozen=True)
class PcaProjection:
    """A linear projection of the readings in an observation. The actions at its end pass through unchanged.

    Attributes:
        basis: Shape (components, readings).
        signs: For each component, the factor of 1 or -1 by which the flow's reflection multiplies it.
    """

    basis: np.ndarray
    signs: np.ndarray

    @classmethod
    def from_observations(
        cls,
        observations: np.ndarray,
        actuator_count: int,
        symmetry: ReflectionSymmetry | None,
        component_count: int,
        start_network: NumpyMlp | None = None,
    ) -> Self | None:
        """Fit a projection whose components have a root mean square of 1 over `observations`.

        Args:
            observations: Normalized observations of one agent, shape (samples, observation size).
            actuator_count: Number of actions at the end of an observation.
            symmetry: The flow's reflection. If given, each component is symmetric or antisymmetric.
            component_count: Maximum number of components, raised to two for each actuator. 0 disables the projection.
            start_network: The network of a warm start. If given, the basis spans the rows of its first layer instead
                of the leading components, so that the network can be represented exactly.

        Returns:
            None if the projection is disabled, if there are no more readings or samples than components, or if all
            readings are zero.
        """
        if component_count <= 0:
            return None
        component_count = max(component_count, _MIN_COMPONENTS_PER_ACTUATOR * actuator_count)
        reading_count = observations.shape[1] - actuator_count
        if component_count >= min(len(observations), reading_count):
            return None

        rng = np.random.default_rng(0)
        sample_indices = rng.permutation(len(observations))[: max(_MAX_SAMPLE_COUNT, 2 * component_count)]
        samples = observations[sample_indices]
        if start_network:
            weights = start_network.arrays[_FIRST_LAYER_WEIGHTS]
            directions_by_sign = _find_principal_directions(weights, reading_count, symmetry, None)
        else:
            directions_by_sign = _find_principal_directions(samples, reading_count, symmetry, component_count)

        basis = np.vstack([_rotate_randomly(directions, rng) for directions in directions_by_sign.values()])
        if len(basis) == 0:
            return None
        basis /= np.sqrt(np.mean((samples[:, :reading_count] @ basis.T) ** 2))
        signs = np.repeat(list(directions_by_sign), [len(directions) for directions in directions_by_sign.values()])
        return cls(basis.astype(np.float32), signs.astype(np.float32))

    @classmethod
    def from_arrays(cls, arrays: ArrayDict) -> Self:
        """Restore a projection from a checkpoint.

        Args:
            arrays: The result of `to_arrays`.
        """
        return cls(basis=arrays["basis"], signs=arrays["signs"])

    @property
    def component_count(self) -> int:
        """The number of values that replace the readings."""
        return self.basis.shape[0]

    @property
    def reading_count(self) -> int:
        """The number of readings in a full observation."""
        return self.basis.shape[1]

    def to_arrays(self) -> ArrayDict:
        """Return the arrays by their keys in the checkpoint."""
        return {"basis": self.basis, "signs": self.signs}

    def project_observations(self, observations: np.ndarray) -> np.ndarray:
        """Replace the readings with their components.

        Args:
            observations: Normalized observations, shape (..., readings + actuators).

        Returns:
            Shape (..., components + actuators).
        """
        readings, actions = np.split(observations, [self.reading_count], axis=-1)
        return np.concatenate([np.tensordot(readings, self.basis, (-1, 1)), actions], axis=-1)

    def project_symmetry(self, symmetry: ReflectionSymmetry) -> ReflectionSymmetry:
        """Return the reflection of projected observations.

        Args:
            symmetry: The reflection of full observations to which this projection was fitted.
        """
        action_indices = symmetry.permutation[self.reading_count :] - self.reading_count + self.component_count
        permutation = np.append(np.arange(self.component_count), action_indices)
        signs = np.append(self.signs, symmetry.signs[self.reading_count :])
        return ReflectionSymmetry(permutation, signs, symmetry.actuator_count)

    def merge_into_network(self, network: NumpyMlp) -> NumpyMlp:
        """Return the equivalent network that takes full observations.

        Args:
            network: A network that takes projected observations.
        """
        weights = network.arrays[_FIRST_LAYER_WEIGHTS]
        component_weights, action_weights = np.split(weights, [self.component_count], axis=1)
        return _replace_first_weights(network, np.hstack([component_weights @ self.basis, action_weights]))

    def project_network(self, network: NumpyMlp) -> NumpyMlp:
        """Return the equivalent network that takes projected observations: the inverse of `merge_into_network`.

        Args:
            network: The `start_network` to which this projection was fitted.
        """
        weights = network.arrays[_FIRST_LAYER_WEIGHTS]
        reading_weights, action_weights = np.split(weights, [self.reading_count], axis=1)
        component_weights = reading_weights @ np.linalg.pinv(self.basis)
        return _replace_first_weights(network, np.hstack([component_weights, action_weights]))


def _find_principal_directions(
    rows: np.ndarray, reading_count: int, symmetry: ReflectionSymmetry | None, max_direction_count: int | None
) -> dict[int, np.ndarray]:
    """Return the leading right singular vectors of the symmetric (key 1) and antisymmetric (key -1) part of `rows`."""
    if symmetry:
        reflected_rows = symmetry.reflect_observation(rows)
        parts_by_sign = {1: (rows + reflected_rows) / 2, -1: (rows - reflected_rows) / 2}
    else:
        parts_by_sign = {1: rows}
    svd_by_sign = {
        sign: np.linalg.svd(part[:, :reading_count], full_matrices=False) for sign, part in parts_by_sign.items()
    }
    singular_values = np.sort(np.concatenate([svd.S for svd in svd_by_sign.values()]))[::-1]
    threshold = _RELATIVE_NOISE_LEVEL * singular_values[0]
    if max_direction_count is not None:
        threshold = max(singular_values[max_direction_count], threshold)
    return {sign: svd.Vh[threshold < svd.S] for sign, svd in svd_by_sign.items()}


def _rotate_randomly(directions: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Equalize the scales of the components.

    Adam takes steps of the same size for every weight, so it learns slowly from inputs of very different scales.
    """
    rotation = np.linalg.qr(rng.normal(size=(len(directions), len(directions)))).Q
    return rotation @ directions


def _replace_first_weights(network: NumpyMlp, weights: np.ndarray) -> NumpyMlp:
    return replace(network, arrays=network.arrays | {_FIRST_LAYER_WEIGHTS: weights})
