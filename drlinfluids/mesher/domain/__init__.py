"""Meshes of a whole flow domain around a body."""
