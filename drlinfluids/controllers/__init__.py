"""Controllers, which map an observation to an action, and their exporters."""
