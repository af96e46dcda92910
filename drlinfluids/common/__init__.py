"""Utilities that do not depend on OpenFOAM or on a case."""
