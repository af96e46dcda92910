"""Mesh a triangle from its three vertices, generate its case, and train a controller to suppress vortex shedding."""

from drlinfluids import mesh, train

mesh([(0, 0), (0.866, -0.5), (0.866, 0.5)], case=True, reynolds=100, out="triangle")
run = train("triangle", out="runs/triangle")
print(f"Cl std: {run.evaluation['baseline']['cl_std']:.3f} -> {run.evaluation['cl_std']:.3f}")
