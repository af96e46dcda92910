"""Train a controller for the cylinder with a custom reward: the drag reduction minus the magnitude of the lift.

python examples/quiet_lift.py
drlinfluids train cylinder --env examples/quiet_lift.py:QuietLift
"""

from drlinfluids import RLOpenFOAM, train


class QuietLift(RLOpenFOAM):
    symmetric_reward = True  # The reflected flow has the same reward, so reflected samples are also used for training.

    def reward_function(self) -> float:
        cd, cl = self.force_coeffs_sliding_average(0.025)
        return self.baseline.cd_mean - cd - abs(cl)


if __name__ == "__main__":
    run = train(QuietLift("cylinder"), out="runs/quiet")
    print(f"Cl std: {run.evaluation['baseline']['cl_std']:.3f} -> {run.evaluation['cl_std']:.3f}")

    with QuietLift("cylinder") as env:
        observation, _ = env.reset()
        print("First action:", run.policy(observation))
