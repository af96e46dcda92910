"""Train the default agent on each task with several seeds, and compare each result with the task's target.

    python benchmarks/model_based.py OUTPUT_DIRECTORY [TASK...] [--first-seed 201] [--seed-count N]

Each run uses the preset unchanged and stops by itself. Finished runs are kept, so an interrupted benchmark continues.
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from measure import print_header, print_row

from drlinfluids import RLOpenFOAM, Run, mesh, train

EXAMPLES_DIRECTORY = Path(__file__).parent.parent / "examples"
# The drag of the steady flow on the default mesh; see "Comparison with the paper" in docs/results.md.
CYLINDER_FLOOR = 2.9278
SQUARE_FLOOR = 1.3039


class ScaledReward(RLOpenFOAM):
    def reward_function(self):
        cd, cl = self.force_coeffs_sliding_average(self.settings.control.period)
        return 1000 * (self.baseline.cd_mean - cd - 0.1 * abs(cl))


class LiftAmplitudeReward(RLOpenFOAM):
    def reward_function(self):
        """Return the distance of Cl from its mean over a shedding cycle, which a steady jet does not increase."""
        cycle_duration = self.settings.flow.length / self.settings.flow.velocity / self.baseline.strouhal
        _, cl = self.force_coeffs_sliding_average(self.settings.control.period)
        _, mean_cl = self.force_coeffs_sliding_average(cycle_duration)
        return abs(cl - mean_cl)


@dataclass(frozen=True)
class Task:
    """The arguments of `train`, and of `mesh` for a generated case, with the target of each run."""

    case: str
    max_actions: int
    seed_count: int
    meets_target: Callable[[dict], bool]
    train_options: dict = field(default_factory=dict)
    mesh_options: dict | None = None


def create_floor_target(floor, drag_tolerance, max_cl_std=float("inf"), max_mean_cl=float("inf")):
    def meets_target(result):
        is_near_floor = abs(result["cd_mean"] / floor - 1) <= drag_tolerance
        return is_near_floor and result["cl_std"] <= max_cl_std and abs(result["cl_mean"]) <= max_mean_cl

    return meets_target


def compute_lift_ratio(result):
    return result["cl_std"] / result["baseline"]["cl_std"]


def create_body_task(shape, max_actions, seed_count, max_lift_ratio, **mesh_options):
    def meets_target(result):
        return compute_lift_ratio(result) <= max_lift_ratio

    return Task(shape, max_actions, seed_count, meets_target, mesh_options=mesh_options)


CYLINDER_TARGET = create_floor_target(CYLINDER_FLOOR, 0.003, max_cl_std=0.005, max_mean_cl=0.05)
CUSTOM_REWARD_TARGET = create_floor_target(CYLINDER_FLOOR, 0.005, max_mean_cl=0.05)
TASKS = {
    "cylinder": Task("cylinder", 1500, 10, CYLINDER_TARGET),
    "no-mirror": Task("cylinder", 1500, 10, CYLINDER_TARGET, {"overrides": {"flow.mirror": None}}),
    "square": Task("square", 4000, 5, create_floor_target(SQUARE_FLOOR, 0.005, max_cl_std=0.005)),
    "wall-pressure": Task(
        "cylinder",
        2000,
        3,
        create_floor_target(CYLINDER_FLOOR, 0.003, max_cl_std=0.01),
        {"agent": EXAMPLES_DIRECTORY / "wall_pressure.toml"},
    ),
    "rotation": Task("rotating-cylinder", 2000, 3, create_floor_target(CYLINDER_FLOOR, 0.003, max_cl_std=0.005)),
    "convection": Task(
        "convection", 2500, 3, lambda result: result["reward_mean"] >= 0.75 * result["baseline"]["reward_mean"]
    ),
    "quiet-lift": Task(
        "cylinder", 3000, 3, CUSTOM_REWARD_TARGET, {"env": f"{EXAMPLES_DIRECTORY}/quiet_lift.py:QuietLift"}
    ),
    "scaled-reward": Task("cylinder", 3000, 3, CUSTOM_REWARD_TARGET, {"env": ScaledReward}),
    "amplitude": Task(
        "cylinder", 3000, 3, lambda result: compute_lift_ratio(result) >= 1.5, {"env": LiftAmplitudeReward}
    ),
    "triangle": create_body_task(str(EXAMPLES_DIRECTORY / "triangle.dat"), 3000, 2, 0.05, reynolds=100),
    "airfoil": create_body_task("naca4412", 3000, 2, 0.05, angle=40),
}


def run_task(task, task_directory, seed):
    """Return the result of one seed, which is trained unless it has finished before."""
    case = task.case
    if task.mesh_options is not None:
        case = task_directory / "case"
        if not case.exists():
            mesh(task.case, case=True, out=case, **task.mesh_options)
    run_directory = task_directory / f"seed{seed}"
    if not (run_directory / "evaluation.json").exists():
        train(case, seed=seed, out=run_directory, resume=True, **task.train_options)
    return Run(run_directory).evaluation


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("tasks", nargs="*", choices=TASKS, help="the default is all of them")
    parser.add_argument("--first-seed", type=int, default=201)
    parser.add_argument("--seed-count", type=int, help="the default depends on the task")
    arguments = parser.parse_intermixed_args()

    print_header("Task", "Seed", "Mean reward", "Cd", "Cl std", "Mean Cl", "Actions", "Meets the target")
    for name in arguments.tasks or TASKS:
        task = TASKS[name]
        for seed in range(arguments.first_seed, arguments.first_seed + (arguments.seed_count or task.seed_count)):
            result = run_task(task, arguments.output_directory / name, seed)
            values = [result[key] for key in ("reward_mean", "cd_mean", "cl_std", "cl_mean")]
            cells = ["" if value is None else f"{value:.4f}" for value in values]
            is_met = task.meets_target(result) and result["actions"] <= task.max_actions
            print_row(name, seed, *cells, f"{result['actions']:,}", "yes" if is_met else "no")


if __name__ == "__main__":
    main()
