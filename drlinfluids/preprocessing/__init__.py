"""Conversion of a user's OpenFOAM case into a meshed working copy."""
