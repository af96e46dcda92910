"""Compatibility of the environment with Stable-Baselines3."""

from stable_baselines3 import SAC

from drlinfluids import RLOpenFOAM


def test_stable_baselines_trains_without_adapter(cavity_directory):
    with RLOpenFOAM(cavity_directory) as env:
        model = SAC("MlpPolicy", env, learning_starts=10, batch_size=8, policy_kwargs={"net_arch": [8]}, seed=0)
        model.learn(30)
    assert len(model.ep_info_buffer) == 2
