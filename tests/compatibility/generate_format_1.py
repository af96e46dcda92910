"""Generate the fixtures in tests/data/format-1, except control.toml and run/, which release 0.1.0 wrote.

This script runs under commit 54ae437 (release 0.3.0) with Tensorforce and OpenFOAM v2412 installed, and uses only that
release's public API and command line:

    python generate_format_1.py OUTPUT_DIRECTORY

The committed fixtures stand for files that users already have. Do not regenerate them to make a test pass.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from safetensors import safe_open
from safetensors.numpy import load_file

import drlinfluids
from drlinfluids.mesher import grow_layers

COMMAND = [sys.executable, "-m", "drlinfluids"]
# These select other floating-point kernels, so the mesher rounds as it would on an older processor.
OTHER_PROCESSOR_VARIABLES = {"OPENBLAS_CORETYPE": "Nehalem", "NPY_DISABLE_CPU_FEATURES": "X86_V3"}
EXTRA_ACTION_COUNT = 18

SHORT_TRAINING = {
    "control.episode": 12,
    "evaluation.actions": 8,
    "agent.hidden": [8],
    "agent.random_actions": 12,
    "agent.segment": 3,
    "agent.trial_every": 24,
    "agent.actions": 42,
}
SHORT_CYLINDER = SHORT_TRAINING | {
    "flow.warm_up": 0.25,
    "sensors": [{"field": "U", "points": [[x, y] for x in (0.075, 0.1, 0.15) for y in (-0.05, 0.05)]}],
}
SMALL_SAC = {"agent.batch": 16, "agent.replay": 1000}
CYLINDER_SAC = SHORT_CYLINDER | SMALL_SAC | {"agent.features": 4}

RECIPE_CONTROL_TOML = """\
[flow]
velocity = 1.0
length = 1.0
warm_up = 0.8

[mesh.default]
time_step = 0.04

[mesh.default.recipe]
shape = "circle"
jets.jet_top = { angle = 90, width = 0.2 }
jets.jet_bottom = { angle = 270, width = 0.2 }
nodes = 24
first_height = 0.08
layers = 3
extent = [-4, 8, -4, 4]
wake = 1
wake_growth = 1.5
far_growth = 1.8

[control]
period = 0.2

[[actuators]]
type = "jet"
patches = { jet_top = 1, jet_bottom = -1 }
limit = 0.5

[[sensors]]
field = "U"
points = [[1.5, 0.5], [1.5, -0.5]]

[forces]
patches = ["body", "jet_top", "jet_bottom"]
"""

USER_PRESET_TOML = """\
extends = "sac"
hidden = [8]
gamma = 0.9
batch = 16
actions = 18
segment = 3
random_actions = 12

[case]
control.episode = 6
evaluation = { actions = 4 }
"""


def read_learner_arrays(run_directory):
    """Return the networks, optimizer state, replay buffer and PCA projection in a run's checkpoint."""
    arrays = load_file(run_directory / "checkpoint.safetensors")
    return {name: array for name, array in arrays.items() if not name.startswith("progress/")}


def read_checkpoint_header(run_directory):
    with safe_open(run_directory / "checkpoint.safetensors", "np") as file:
        return json.loads(file.metadata()["drlinfluids"])


def compute_update_norms(arrays_before, arrays_after):
    """Return the L2 norm of the change in each network and optimizer, by the prefix of its arrays' names."""
    squared_norms = {}
    for name, before in arrays_before.items():
        if before.dtype.kind != "f" or before.ndim == 0 or "replay/" in name or "waiting/" in name:
            continue
        prefix = name.rpartition("/")[0]
        difference = arrays_after[name].astype(float) - before
        squared_norms[prefix] = squared_norms.get(prefix, 0.0) + float(np.sum(difference**2))
    return {prefix: value**0.5 for prefix, value in squared_norms.items()}


def write_json(path, data):
    """Write one top-level key on each line."""
    lines = [f" {json.dumps(key)}: {json.dumps(value)}" for key, value in data.items()]
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def format_set_options(overrides):
    options = []
    for key, value in overrides.items():
        toml_value = json.dumps(value).replace('":', '" =')
        options += ["--set", f"{key}={toml_value}"]
    return options


def sample_observations(run_directory, case):
    """Return the first observations of an episode with seeded random actions."""
    settings = drlinfluids.Run(run_directory).record["settings"]
    overrides = {"sensors": settings["sensors"], "flow.warm_up": settings["flow"]["warm_up"]}
    rng = np.random.default_rng(0)
    with drlinfluids.RLOpenFOAM(case, overrides=overrides) as env:
        env.reset(seed=0)
        return np.array([env.step(rng.uniform(-1, 1, env.action_space.shape))[0] for _ in range(3)])


def store_run(run_directory, fixture_directory, case, neutral_paths=None):
    """Copy a run without its pictures, and record what this release computes from it in expected.json."""
    stored_directory = fixture_directory / "run"
    excluded = shutil.ignore_patterns("report.html", "figures", "history.png", "tensorboard", "flow", ".lock")
    shutil.copytree(run_directory, stored_directory, ignore=excluded)
    run = drlinfluids.Run(run_directory)
    (stored_directory / "run.json").write_text(json.dumps(run.record | (neutral_paths or {}), indent=1) + "\n")

    observations = sample_observations(run_directory, case)
    action_count = read_checkpoint_header(run_directory)["actions"]
    expected = {
        "observations": observations.tolist(),
        "actions": run.policy(observations).tolist(),
        "evaluation": drlinfluids.evaluate(run),
        "action_count": action_count,
        "resumed_action_count": action_count + EXTRA_ACTION_COUNT,
    }
    resumed_directory = shutil.copytree(run_directory, run_directory.with_name(f"{run_directory.name}-resumed"))
    drlinfluids.train(case, out=resumed_directory, resume=True, actions=expected["resumed_action_count"])
    expected["update_norms"] = compute_update_norms(
        read_learner_arrays(run_directory), read_learner_arrays(resumed_directory)
    )
    write_json(fixture_directory / "expected.json", expected)


def generate_built_in_runs(work_directory, output_directory):
    ppo_overrides = SHORT_CYLINDER | {"agent.update_every": 3}
    convection_overrides = SHORT_TRAINING | SMALL_SAC | {"flow.warm_up": 5, "agent.actions": 30}
    for name, case, agent, overrides in [
        ("sac-features", "cylinder", "sac", CYLINDER_SAC),
        ("ppo", "cylinder", "ppo", ppo_overrides | {"agent.batch": 9, "agent.epochs": 2}),
        ("tensorforce-ppo", "cylinder", "tensorforce-ppo", ppo_overrides | {"agent.steps": 2}),
        ("shared-policy", "convection", "sac", convection_overrides),
    ]:
        run = drlinfluids.train(case, agent=agent, seed=1, out=work_directory / name, overrides=overrides)
        store_run(run.path, output_directory / name, case)


def generate_interrupted_run(work_directory, output_directory):
    run_directory = work_directory / "interrupted"
    options = ["--out", run_directory, "--seed", "2", "--start-from", work_directory / "sac-features"]
    options += format_set_options(CYLINDER_SAC | {"agent.actions": 1000})
    with subprocess.Popen([*COMMAND, "train", "cylinder", *options]) as trainer:
        while trainer.poll() is None and not (run_directory / "policy.safetensors").exists():
            time.sleep(0.01)
        trainer.send_signal(signal.SIGTERM)
    if trainer.returncode != 130:
        raise RuntimeError(f"Expected exit status 130 after SIGTERM, got {trainer.returncode}.")
    store_run(run_directory, output_directory / "interrupted", "cylinder", {"start_from": "/home/user/runs/cylinder"})


def generate_recipe_run(work_directory, output_directory):
    """Run with OTHER_PROCESSOR_VARIABLES and an empty cache."""
    generated_directory = work_directory / "generated-case"
    drlinfluids.mesh("circle", case=True, out=generated_directory)
    case_directory = work_directory / "case"
    for name in ("0", "constant", "system"):
        excluded = shutil.ignore_patterns("polyMesh", "blockMeshDict")
        shutil.copytree(generated_directory / name, case_directory / name, ignore=excluded)
    (case_directory / "control.toml").write_text(RECIPE_CONTROL_TOML)

    run = drlinfluids.train(case_directory, seed=1, out=work_directory / "recipe", overrides=SHORT_TRAINING | SMALL_SAC)
    fixture_directory = output_directory / "recipe"
    store_run(run.path, fixture_directory, case_directory, {"case": "/home/user/case"})
    shutil.copytree(case_directory, fixture_directory / "case")
    for name in ("flow/uncontrolled/constant/polyMesh/points", "flow/uncontrolled/recording.foam"):
        destination = fixture_directory / "run" / name
        destination.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(run.path / name, destination)


def generate_mesher_runs(work_directory, output_directory):
    common_overrides = {"hidden": [8], "batch": 16, "replay": 200}
    for name, shape, episode_count, overrides in [
        ("mesher-paper", "heart", 3, common_overrides | {"layers": 3}),
        # With seed 0 the first episode folds early, which keeps the stored replay buffer small.
        ("mesher-general", "generated", 1, common_overrides),
    ]:
        run_directory = work_directory / name
        drlinfluids.mesh_train(shape, seed=0, episodes=episode_count, out=run_directory, overrides=overrides)
        excluded = shutil.ignore_patterns("*.png", ".lock")
        shutil.copytree(run_directory, output_directory / name / "run", ignore=excluded)
        layers = grow_layers("heart", layers=3, agent=run_directory)
        arrays_before = read_learner_arrays(run_directory)
        drlinfluids.mesh_train(shape, episodes=episode_count + 1, out=run_directory, resume=True)
        expected = {
            "shape": shape,
            "episode_count": episode_count,
            "score": layers.score,
            "outer_layer": layers.points[-1].tolist(),
            "update_norms": compute_update_norms(arrays_before, read_learner_arrays(run_directory)),
        }
        write_json(output_directory / name / "expected.json", expected)


def generate_configuration_files(work_directory, output_directory):
    tutorials_directory = Path(drlinfluids.doctor()["openfoam"]["root"]) / "tutorials"
    case_directory = work_directory / "cavity"
    shutil.copytree(tutorials_directory / "incompressible/icoFoam/cavity/cavity", case_directory)
    fixture_directory = output_directory / "configuration"
    fixture_directory.mkdir()
    shutil.copyfile(drlinfluids.init(case_directory)["path"], fixture_directory / "control.toml")
    preset_path = fixture_directory / "preset.toml"
    preset_path.write_text(USER_PRESET_TOML)

    with drlinfluids.RLOpenFOAM(case_directory) as env:
        env.reset(seed=0)
        observation, reward, *_ = env.step([0.5])
    run = drlinfluids.train(case_directory, agent=preset_path, out=work_directory / "user-preset")
    expected = {"observation": observation.tolist(), "reward": reward, "preset": run.record["preset"]}
    write_json(fixture_directory / "expected.json", expected)


def main():
    if drlinfluids.__version__ != "0.3.0":
        sys.exit(f"Expected drlinfluids 0.3.0, got {drlinfluids.__version__}.")
    output_directory = Path(sys.argv[1]).absolute()
    with tempfile.TemporaryDirectory() as temporary_name:
        work_directory = Path(temporary_name)
        if sys.argv[2:] == ["recipe"]:
            generate_recipe_run(work_directory, output_directory)
            return
        generate_built_in_runs(work_directory, output_directory)
        generate_interrupted_run(work_directory, output_directory)
        generate_mesher_runs(work_directory, output_directory)
        generate_configuration_files(work_directory, output_directory)
        # numpy reads the variables on import, so this fixture needs a new process.
        variables = os.environ | OTHER_PROCESSOR_VARIABLES | {"DRLINFLUIDS_CACHE": str(work_directory / "cache")}
        subprocess.run([sys.executable, __file__, output_directory, "recipe"], env=variables, check=True)


if __name__ == "__main__":
    main()
