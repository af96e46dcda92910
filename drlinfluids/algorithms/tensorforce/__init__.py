"""PPO from Tensorforce."""
