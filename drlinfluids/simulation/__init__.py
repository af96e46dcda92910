"""A prepared case, and the OpenFOAM solver stepped one control period at a time."""
