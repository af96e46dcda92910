"""Measure resource usage during a long training run, and the cost of a long episode, on a cavity of 100 cells.

python benchmarks/longevity.py [--actions 100000]
"""

import argparse
import itertools
import os
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil
from cavities import copy_cavity_tutorial
from measure import print_header, print_row

from drlinfluids import RLOpenFOAM, init, train

CASE_OVERRIDES = {"control.period": 0.005, "sensors.0.points": [[0.05, 0.08]]}
AGENT_OVERRIDES = {"agent.hidden": [16], "agent.updates": 0.02, "agent.replay": 5000, "agent.patience": 10**9}
SAMPLE_INTERVAL_STEPS = 2000
SAMPLE_OFFSET_STEPS = 200  # so that samples are taken in the middle of an episode
DISCARDED_SAMPLE_COUNT = 2
STAT_BLOCK_BYTES = 512


@dataclass(frozen=True)
class ResourceSample:
    cpu_seconds: float
    memory_mb: float
    open_file_count: int
    scratch_mb: float


# These are module-level, because the trainer steps deep copies of the environment.
resource_samples: list[ResourceSample] = []
step_counter = itertools.count()


def get_cpu_seconds():
    """Return the CPU time of this process and its running and finished solvers, which excludes other workloads."""
    times = os.times()
    cpu_seconds = times.user + times.system + times.children_user + times.children_system
    for child in psutil.Process().children():
        child_times = child.cpu_times()
        cpu_seconds += child_times.user + child_times.system
    return cpu_seconds


def sample_resources():
    process = psutil.Process()
    scratch_paths = Path(tempfile.gettempdir()).glob("drlinfluids-*/**/*")
    scratch_bytes = STAT_BLOCK_BYTES * sum(path.lstat().st_blocks for path in scratch_paths)
    return ResourceSample(get_cpu_seconds(), process.memory_info().rss / 1e6, process.num_fds(), scratch_bytes / 1e6)


class ResourceMonitorEnv(RLOpenFOAM):
    def step(self, action):
        if next(step_counter) % SAMPLE_INTERVAL_STEPS == SAMPLE_OFFSET_STEPS:
            resource_samples.append(sample_resources())
        return super().step(action)


def print_resource_table(samples):
    print_header("Fifth of the run", "CPU per action (ms)", "Memory (MB)", "Open files", "Scratch (MB)")
    for part_number, indices in enumerate(np.array_split(np.arange(len(samples)), 5), start=1):
        part_samples = [samples[index] for index in indices]
        step_seconds = np.diff([sample.cpu_seconds for sample in part_samples]).mean() / SAMPLE_INTERVAL_STEPS
        print_row(
            part_number,
            f"{1e3 * step_seconds:.2f}",
            f"{max(sample.memory_mb for sample in part_samples):.0f}",
            max(sample.open_file_count for sample in part_samples),
            f"{max(sample.scratch_mb for sample in part_samples):.1f}",
        )


def measure_episode_cpu_seconds(case_directory, action_count):
    with RLOpenFOAM(case_directory, overrides=CASE_OVERRIDES) as env:
        initial_cpu_seconds = get_cpu_seconds()
        env.reset(options={"actions": action_count})
        for action in np.sin(np.arange(action_count)):
            env.step([action])
    return get_cpu_seconds() - initial_cpu_seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--actions", type=int, default=100_000)
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch_directory:
        tempfile.tempdir = scratch_directory  # so that only this process's working directories are measured
        case_directory = Path(scratch_directory) / "cavity"
        copy_cavity_tutorial(case_directory, column_count=10, row_count=10)
        init(case_directory)
        env = ResourceMonitorEnv(case_directory, overrides=CASE_OVERRIDES)
        train(
            env,
            agent="sac",
            envs=1,
            actions=arguments.actions,
            out=Path(scratch_directory) / "run",
            overrides=AGENT_OVERRIDES,
        )
        print_resource_table(resource_samples[DISCARDED_SAMPLE_COUNT:])
        short_seconds = measure_episode_cpu_seconds(case_directory, 1000)
        long_seconds = measure_episode_cpu_seconds(case_directory, 10_000)
    print(f"\nAn episode of 10,000 actions costs {long_seconds / short_seconds:.1f} times one of 1,000.")


if __name__ == "__main__":
    main()
