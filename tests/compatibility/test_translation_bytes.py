"""The bytes of a translated working copy, which the `flow_key` of a stored run covers."""

from drlinfluids.preprocessing.foundation_compat import translate_dictionaries

COMMENTS = "// 20 °C\r\n".encode("cp1252") + "// voilà\r\n".encode()


def test_translation_converts_line_endings_and_keeps_encoding(tmp_path, monkeypatch):
    monkeypatch.setattr("drlinfluids.preprocessing.foundation.properties._read_entries", lambda *_: {})
    texts = {"system/controlDict": b"deltaT 1;\r\n", "constant/momentumTransport": b"RAS { model kEpsilon; }\r\n"}
    for name, text in texts.items():
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_bytes(COMMENTS + text)
    translate_dictionaries(tmp_path)
    expected_comments = b"// 20 \xb0C\n// voil\xc3\xa0\n"
    assert (tmp_path / "system/controlDict").read_bytes() == expected_comments + b"deltaT 1;\n"
    assert (
        tmp_path / "constant/turbulenceProperties"
    ).read_bytes() == expected_comments + b"RAS { RASModel kEpsilon; }\n"
