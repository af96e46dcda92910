"""Files in stored format 1, as releases 0.1.0 and 0.3.0 wrote them, stay usable. See generate_format_1.py."""

import json
import shutil
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from generate_format_1 import compute_update_norms, read_checkpoint_header, read_learner_arrays
from helpers import replace_in_file
from tutorials import copy_tutorial

from drlinfluids import InputError, Policy, RLOpenFOAM, Run, doctor, evaluate, export, make_report, mesh_train, train
from drlinfluids.envs.action_filter import ActionFilter
from drlinfluids.mesher import grow_layers

FIXTURE_DIRECTORY = Path(__file__).parent.parent / "data/format-1"
ONE_RUN_PER_ALGORITHM = ["sac-features", "ppo", "tensorforce-ppo"]
FINISHED_RUNS = [*ONE_RUN_PER_ALGORITHM, "shared-policy", "recipe"]
ALL_RUNS = [*FINISHED_RUNS, "interrupted"]
MESHER_RUNS = ["mesher-paper", "mesher-general"]
FIXTURE_OPENFOAM_VERSION = "v2412"


def read_expected(name):
    return json.loads((FIXTURE_DIRECTORY / name / "expected.json").read_text())


def copy_run(name, tmp_path):
    """Return the path of a writable copy of a fixture's run directory."""
    return shutil.copytree(FIXTURE_DIRECTORY / name / "run", tmp_path / "run")


def prepare_case(name, tmp_path):
    """Return the `case` argument for a fixture: a built-in case's name, or a copy of the stored case."""
    if (FIXTURE_DIRECTORY / name / "case").is_dir():
        return shutil.copytree(FIXTURE_DIRECTORY / name / "case", tmp_path / "case")
    return json.loads((FIXTURE_DIRECTORY / name / "run/run.json").read_text())["case"]


def skip_without_backend(name):
    if name == "tensorforce-ppo" and not find_spec("tensorflow"):
        pytest.skip("The tensorforce extra is not installed.")


def assert_learner_state_rewritten(run_directory, name):
    """Assert that the checkpoint was saved again, and that it has the fixture's learner arrays."""
    stored_directory = FIXTURE_DIRECTORY / name / "run"
    assert read_checkpoint_header(run_directory)["seconds"] > read_checkpoint_header(stored_directory)["seconds"]
    actual_arrays = read_learner_arrays(run_directory)
    for array_name, expected_array in read_learner_arrays(stored_directory).items():
        np.testing.assert_array_equal(actual_arrays[array_name], expected_array, err_msg=array_name)


def assert_updates_match_release(run_directory, name):
    """Assert that each network and optimizer changed by as much as it did when release 0.3.0 resumed the run."""
    stored_arrays = read_learner_arrays(FIXTURE_DIRECTORY / name / "run")
    update_norms = compute_update_norms(stored_arrays, read_learner_arrays(run_directory))
    assert update_norms == pytest.approx(read_expected(name)["update_norms"], rel=2e-2)


@pytest.fixture(scope="module")
def fixture_openfoam():
    """Skip a test that needs the OpenFOAM version that the fixtures were solved with."""
    version = doctor()["openfoam"]["version"]
    if version != FIXTURE_OPENFOAM_VERSION:
        pytest.skip(f"The fixtures need OpenFOAM {FIXTURE_OPENFOAM_VERSION}, found {version}.")


@pytest.mark.parametrize("name", ALL_RUNS)
def test_policy_returns_recorded_actions(name, tmp_path):
    expected = read_expected(name)
    actions = Run(copy_run(name, tmp_path)).policy(expected["observations"])
    np.testing.assert_allclose(actions, expected["actions"], atol=1e-5)


@pytest.mark.parametrize("name", ALL_RUNS)
def test_onnx_export_returns_recorded_actions(name, tmp_path):
    expected = read_expected(name)
    session = onnxruntime.InferenceSession(export(copy_run(name, tmp_path))["path"])
    (actions,) = session.run(["action"], {"observation": np.array(expected["observations"], np.float32)})
    action_filter = ActionFilter(replace(Policy.load(tmp_path / "run").action_filter_spec, smoothing=1))
    expected_actions = [action_filter.filter_action(action)[-1] for action in expected["actions"]]  # with zero_mean
    np.testing.assert_allclose(actions, expected_actions, atol=1e-5)


@pytest.mark.parametrize("name", FINISHED_RUNS)
def test_report_shows_stored_result(name, tmp_path):
    run = Run(copy_run(name, tmp_path))
    page = Path(make_report(run)["path"]).read_text()
    result = run.evaluation["cd_mean"] or run.evaluation["reward_mean"]
    assert f"{abs(result):.4f}" in page


@pytest.mark.usefixtures("fixture_openfoam")
@pytest.mark.parametrize("name", ALL_RUNS)
def test_evaluate_reproduces_recorded_statistics(name, tmp_path):
    expected = read_expected(name)["evaluation"]
    # Naming a case makes `evaluate` read its control.toml, so point the run at the case to use the stored settings.
    run = Run(copy_run(name, tmp_path))
    (run.path / "run.json").write_text(json.dumps(run.record | {"case": str(prepare_case(name, tmp_path))}))
    actual = evaluate(run.path)
    keys = [key for key in ("reward_mean", "cd_mean", "cl_mean", "action_rms", "cells") if expected[key] is not None]
    # Another processor rounds a recipe's mesh differently, which changed these values by up to 0.0012.
    assert [actual[key] for key in keys] == pytest.approx([expected[key] for key in keys], rel=1e-2, abs=2e-3)


@pytest.mark.usefixtures("fixture_openfoam")
@pytest.mark.parametrize("name", ONE_RUN_PER_ALGORITHM)
@pytest.mark.usefixtures("disable_report")
def test_resume_without_new_actions_restores_learner_state(name, tmp_path):
    skip_without_backend(name)
    run_directory = copy_run(name, tmp_path)
    train(prepare_case(name, tmp_path), out=run_directory, resume=True, actions=read_expected(name)["action_count"])
    assert_learner_state_rewritten(run_directory, name)


@pytest.mark.usefixtures("fixture_openfoam")
@pytest.mark.parametrize("name", ALL_RUNS)
@pytest.mark.usefixtures("disable_report")
def test_resume_continues_training(name, tmp_path):
    skip_without_backend(name)
    run_directory = copy_run(name, tmp_path)
    stored_rows = Run(run_directory).learning_curve
    action_count = read_expected(name)["resumed_action_count"]

    run = train(prepare_case(name, tmp_path), out=run_directory, resume=True, actions=action_count)

    assert run.evaluation["actions"] == action_count
    assert run.learning_curve[: len(stored_rows)] == stored_rows
    assert len(run.learning_curve) > len(stored_rows) > 0
    assert_updates_match_release(run_directory, name)


def test_start_policy_of_interrupted_run_returns_source_actions(tmp_path):
    expected = read_expected("sac-features")
    policy = Policy.load(copy_run("interrupted", tmp_path) / "start.safetensors")
    np.testing.assert_allclose(policy(expected["observations"]), expected["actions"], atol=1e-5)


@pytest.mark.usefixtures("fixture_openfoam")
@pytest.mark.usefixtures("disable_report")
def test_resume_rejects_recipe_case_with_edited_viscosity(tmp_path):
    case_directory = prepare_case("recipe", tmp_path)
    with (case_directory / "constant/transportProperties").open("a") as file:
        file.write("nu 0.02;\n")
    action_count = read_expected("recipe")["resumed_action_count"]
    with pytest.raises(InputError, match="Cannot resume"):
        train(case_directory, out=copy_run("recipe", tmp_path), resume=True, actions=action_count)


@pytest.mark.parametrize("name", MESHER_RUNS)
def test_mesher_agent_grows_recorded_layers(name, tmp_path):
    expected = read_expected(name)
    layers = grow_layers("heart", layers=3, agent=copy_run(name, tmp_path))
    assert layers.score == pytest.approx(expected["score"], rel=1e-4)
    np.testing.assert_allclose(layers.points[-1], expected["outer_layer"], atol=1e-5)


@pytest.mark.parametrize("name", MESHER_RUNS)
def test_mesher_resume_without_new_episodes_restores_learner_state(name, tmp_path):
    run_directory = copy_run(name, tmp_path)
    mesh_train(read_expected(name)["shape"], out=run_directory, resume=True)
    assert_learner_state_rewritten(run_directory, name)


@pytest.mark.parametrize("name", MESHER_RUNS)
def test_mesher_resume_continues_training(name, tmp_path):
    expected = read_expected(name)
    run_directory = copy_run(name, tmp_path)
    stored_lines = (run_directory / "learning_curve.csv").read_text().splitlines()

    result = mesh_train(expected["shape"], episodes=expected["episode_count"] + 1, out=run_directory, resume=True)

    assert result["episodes"] == expected["episode_count"] + 1
    assert (run_directory / "learning_curve.csv").read_text().splitlines()[:-1] == stored_lines
    assert_updates_match_release(run_directory, name)


@pytest.fixture
def initialized_cavity(tmp_path):
    """The cavity tutorial with the control.toml that `init` of release 0.3.0 wrote for it."""
    return copy_tutorial("cavity", tmp_path, (FIXTURE_DIRECTORY / "configuration/control.toml").read_text())


def test_control_toml_from_init_reproduces_recorded_step(initialized_cavity):
    expected = read_expected("configuration")
    with RLOpenFOAM(initialized_cavity) as env:
        env.reset(seed=0)
        observation, reward, *_ = env.step([0.5])
    np.testing.assert_allclose(observation, expected["observation"], atol=1e-4)
    assert reward == pytest.approx(expected["reward"], rel=1e-3)


@pytest.mark.usefixtures("disable_report")
def test_user_preset_extends_shipped_preset_and_overrides_case(initialized_cavity, tmp_path):
    preset_path = shutil.copy(FIXTURE_DIRECTORY / "configuration/preset.toml", tmp_path)
    # A new run requires that the user confirms the placeholder reward, by deleting its comment.
    replace_in_file(initialized_cavity / "control.toml", "This goal is only a placeholder", "")
    record = train(initialized_cavity, agent=preset_path, out=tmp_path / "run").record
    assert record["preset"].items() >= read_expected("configuration")["preset"].items()
    assert record["settings"]["control"]["episode"] == 6
    assert record["settings"]["evaluation"]["actions"] == 4


@pytest.fixture
def release_0_1_run(tmp_path):
    return Run(shutil.copytree(FIXTURE_DIRECTORY / "run", tmp_path / "run"))


@pytest.fixture
def release_0_1_case(tmp_path):
    """The cavity tutorial with an outlet in place of its lid, and one jet on all of its fixed walls."""
    case_directory = copy_tutorial("cavity", tmp_path, (FIXTURE_DIRECTORY / "control.toml").read_text())
    conditions = {"p": "type fixedValue; value uniform 0;", "U": "type zeroGradient;"}
    # The run's flow_key is a hash of these files, so the appended text must stay the same byte for byte.
    for field, condition in conditions.items():
        with (case_directory / "0" / field).open("a") as file:
            file.write(f"\nboundaryField {{ movingWall {{ {condition} }} }}")
    return case_directory


def test_release_0_1_report_shows_stored_drag(release_0_1_run):
    page = Path(make_report(release_0_1_run)["path"]).read_text()
    assert f"{abs(release_0_1_run.evaluation['cd_mean']):.4f}" in page


def test_release_0_1_evaluate_reproduces_stored_drag(release_0_1_run, release_0_1_case):
    actual = evaluate(release_0_1_run, case=release_0_1_case)
    assert actual["cd_mean"] == pytest.approx(release_0_1_run.evaluation["cd_mean"], rel=1e-4)


@pytest.mark.usefixtures("fixture_openfoam")
@pytest.mark.usefixtures("disable_report")
def test_release_0_1_resume_continues_training(release_0_1_run, release_0_1_case):
    run = train(release_0_1_case, out=release_0_1_run.path, resume=True, actions=70)
    assert run.evaluation["actions"] == 70
