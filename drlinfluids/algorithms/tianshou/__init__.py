"""SAC and PPO from Tianshou."""
