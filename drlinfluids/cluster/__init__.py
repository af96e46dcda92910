"""Rollouts on Dask distributed workers: on this machine, on an existing scheduler, or in Slurm jobs."""
