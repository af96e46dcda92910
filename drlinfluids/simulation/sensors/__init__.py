"""Sensors: probes, wall samples, forces and function objects."""
