"""Measure the time and memory of `mesh` as a function of the node count, through the API and the command line.

python benchmarks/mesher_speed.py [SHAPE...]
"""

import sys
import tempfile
import tracemalloc
from pathlib import Path

import numpy as np
from measure import measure_seconds, print_header, print_row, run_command

from drlinfluids import mesh
from drlinfluids.mesher import grow_layers, load_outline
from drlinfluids.mesher.geometry.outline import SPLINE_SAMPLE_COUNT
from drlinfluids.mesher.geometry.resampling import resample_outline


def benchmark_outline(shape, node_count, scratch_directory):
    outline_path = Path(scratch_directory) / "outline.dat"
    np.savetxt(outline_path, resample_outline(load_outline(shape, detail=SPLINE_SAMPLE_COUNT), node_count))
    tracemalloc.start()
    repaired_node_count = grow_layers(outline_path).repaired_nodes
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()

    repeat_count = 3 if node_count < 20_000 else 1
    measurements = []
    for _ in range(repeat_count):
        layer_seconds = measure_seconds(grow_layers, outline_path)
        api_seconds = measure_seconds(mesh, outline_path, out=tempfile.mkdtemp(dir=scratch_directory))
        result = run_command("mesh", outline_path, "--out", tempfile.mkdtemp(dir=scratch_directory))
        measurements.append((layer_seconds, api_seconds, result["wall_seconds"]))
    time_cells = [f"{seconds:.3g}" for seconds in np.min(measurements, axis=0)]
    print_row(shape, f"{node_count:,}", *time_cells, f"{peak_bytes / 1e6:.1f}", repaired_node_count)


def main():
    print_header("Outline", "Nodes", "`grow_layers` (s)", "`mesh` (s)", "Command (s)", "Arrays (MB)", "Repaired nodes")
    with tempfile.TemporaryDirectory() as scratch_directory:
        for shape in sys.argv[1:] or ["naca2415"]:
            for node_count in (200, 2000, 20_000, 200_000):
                benchmark_outline(shape, node_count, scratch_directory)
        result = run_command("mesh", "naca4412", "--case", "--out", tempfile.mkdtemp(dir=scratch_directory))
    print(f"\nOutline to runnable case: {result['wall_seconds']:.1f} s")


if __name__ == "__main__":
    main()
