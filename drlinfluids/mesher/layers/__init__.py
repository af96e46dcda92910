"""Marching of cell layers from an outline, and repair of invalid cells."""
