"""The completion of a partial control.toml, and the detection of the placeholder reward."""

import tomllib

import pytest
from helpers import REPOSITORY_ROOT

from drlinfluids import InputError
from drlinfluids.openfoam.dictionary_syntax import encode_text
from drlinfluids.preprocessing.case import ControlCase
from drlinfluids.preprocessing.inference.control_file import PartialControlFile, format_toml_value
from drlinfluids.preprocessing.inference.placeholder import reject_placeholder_reward

STORED_CONTROL_PATH = REPOSITORY_ROOT / "tests/data/format-1/configuration/control.toml"


def load_text(directory, text, encoding="utf-8"):
    (directory / "control.toml").write_bytes(text.encode(encoding))
    return PartialControlFile.load(directory / "control.toml")


@pytest.mark.parametrize(
    "text",
    [
        "[flow]\nvelocity = 2",
        "\ufeff[ flow ]  # mine\r\nvelocity = 2\r\n",
        "flow.velocity = 2\n[reward]\n",
        '["flow"]\nvelocity = 2\n[reward]',
    ],
)
def test_missing_key_is_added_and_existing_value_is_kept(tmp_path, text):
    completed_file = load_text(tmp_path, text).with_missing_values("flow", {"velocity": 1, "length": 3})
    assert tomllib.loads(completed_file.text)["flow"] == {"velocity": 2, "length": 3}


@pytest.mark.parametrize(("encoding", "expected_encoding"), [("cp1252", "cp1252"), ("utf-16", "utf-8")])
def test_comment_in_windows_encoding_is_kept(tmp_path, encoding, expected_encoding):
    completed_file = load_text(tmp_path, "[flow]  # 20 °C\r\n", encoding).with_missing_values("flow", {"length": 3})
    assert encode_text(completed_file.text) == "[flow]  # 20 °C\r\nlength = 3\n".encode(expected_encoding)


def test_inline_table_is_refused_with_missing_key(tmp_path):
    with pytest.raises(InputError, match="cannot add length to flow"):
        load_text(tmp_path, "flow = { velocity = 2 }").with_missing_values("flow", {"length": 3})


@pytest.mark.parametrize("name", ["fairing:001%1", "lid(1)", "déckel", "a.b", "a\\b", "#x", "\U0001d465"])
def test_toml_value_preserves_patch_name(name):
    value = {name: [name]}
    assert tomllib.loads(f"value = {format_toml_value(value)}")["value"] == value


def test_placeholder_reward_of_release_0_3_0_is_refused():
    with pytest.raises(InputError, match=r"reward\.terms\.0 is the placeholder"):
        reject_placeholder_reward(ControlCase.load(STORED_CONTROL_PATH))


def test_edited_placeholder_reward_is_accepted():
    reject_placeholder_reward(ControlCase.load(STORED_CONTROL_PATH, overrides={"reward.terms.0.target": 0.1}))


def test_same_term_without_placeholder_comment_is_accepted(tmp_path):
    lines = [line for line in STORED_CONTROL_PATH.read_text().splitlines() if "placeholder" not in line]
    (tmp_path / "control.toml").write_text("\n".join(lines))
    reject_placeholder_reward(ControlCase.load(tmp_path))
