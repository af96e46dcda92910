"""The training loop, rollout collection and resumption."""
