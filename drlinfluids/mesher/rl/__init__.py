"""The DQN mesher agent and its training."""
