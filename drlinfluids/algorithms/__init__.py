"""Learning algorithms: they receive rollouts and produce a policy."""
