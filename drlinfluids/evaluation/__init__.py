"""Evaluation episodes, their metrics, and the run directory that stores them."""
