"""Couplings, which advance a stock OpenFOAM solver by one control period."""
