"""Actuators, which convert actions to boundary values and dictionary entries."""
