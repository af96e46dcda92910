"""Outlines, marching fronts and cell quality metrics."""
