"""OpenFOAM's installation, processes and file formats."""
