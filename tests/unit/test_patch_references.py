"""The selection of patches, and the entries that name them, in a mesh whose walls have slots."""

import numpy as np
import pytest

from drlinfluids import InputError
from drlinfluids.openfoam.dictionary_reader import parse_entries
from drlinfluids.openfoam.patches.layout import PatchLayout
from drlinfluids.openfoam.patches.references import ReferenceRewriter
from drlinfluids.openfoam.polymesh import PolyMesh
from drlinfluids.simulation.sensors.function_tables import merge_slot_rows

# All faces of the wall "floor" are in slots.
BOUNDARY = """FoamFile { format ascii; class polyBoundaryMesh; object boundary; }
6 (
    inlet { type patch; nFaces 1; startFace 0; }
    wing { type wall; inGroups List<word> 2(wall lifting); nFaces 3; startFace 1; }
    lid(1) { type wall; nFaces 1; startFace 4; }
    blowing { type wall; inGroups 2(wall lifting); nFaces 1; startFace 5; }
    left { type wall; nFaces 1; startFace 6; }
    right { type wall; nFaces 1; startFace 7; }
)"""


@pytest.fixture
def patch_layout(tmp_path):
    (tmp_path / "boundary").write_text(BOUNDARY)
    return PatchLayout(PolyMesh(tmp_path), {"blowing": "wing", "left": "floor", "right": "floor"})


@pytest.mark.parametrize(
    ("selectors", "expected_names"),
    [
        ("wing", ["wing", "blowing"]),
        ("blowing", ["blowing"]),
        (["floor", "lid(1)"], ["lid(1)", "left", "right"]),
        ("lifting", ["wing", "blowing"]),
        ("l.*", ["lid(1)"]),
        ("(?i)LIFT[[:alpha:]]+", ["wing", "blowing"]),
    ],
)
def test_select_patches_resolves_names_groups_and_patterns(patch_layout, selectors, expected_names):
    assert patch_layout.select_patches(selectors) == expected_names


@pytest.mark.parametrize(("selector", "expected_message"), [("wnig", "Did you mean 'wing'"), ("(", "not a valid reg")])
def test_select_patches_rejects_selector_without_match(patch_layout, selector, expected_message):
    with pytest.raises(InputError, match=expected_message):
        patch_layout.select_patches(selector)


@pytest.mark.parametrize(
    ("text", "expected_overrides"),
    [
        ("patches (inlet lifting);", {}),
        ("patches (wing blowing);", {}),
        ("patches 2(inlet floor);", {"patches": "(inlet left right)"}),
        ('patches ("w.*");', {"patches": '("w.*" blowing)'}),
        ('patches ("l.*");', {"patches": "(lid(1))"}),
        ("preservePatches (wing);", {"preservePatches": "(wing blowing)"}),
        ("bodies { hull { patches (wing); } }", {"bodies": {"hull": {"patches": "(wing blowing)"}}}),
        (
            "diffusivity exponential 2 inverseDistance (wing);",
            {"diffusivity": "exponential 2 inverseDistance (wing blowing)"},
        ),
        ("regionType patch; name floor;", {"names": "(left right)"}),
        ("regionType faceZone; name floor;", {}),
        ("surfaces (skin { patches (floor); });", {"surfaces": "(skin { patches (floor); \n patches (left right); })"}),
        (
            'patches (floor { type stick; } ".*" { type rebound; });',
            {
                "patches": "( blowing { type rebound; } left { type stick; } right { type stick; } "
                'floor { type stick; } ".*" { type rebound; })'
            },
        ),
        (
            "wallLocalSpringSliderDashpotCoeffs { wing { mu 1; } }",
            {"wallLocalSpringSliderDashpotCoeffs": {"blowing": {"mu": "1"}}},
        ),
        ("force { type patchMeanVelocityForce; active no; patch wing; }", {}),
    ],
)
def test_find_overrides_keeps_selected_faces(patch_layout, text, expected_overrides):
    assert ReferenceRewriter(patch_layout).find_overrides(parse_entries(text), "file") == expected_overrides


@pytest.mark.parametrize(
    ("text", "expected_location"),
    [
        ("injectionModels { spray { type patchInjection; patch wing; } }", "file/injectionModels/spray/patch"),
        ("samplePatch floor;", "file/samplePatch"),
        ("recyclePatches ((inlet wing));", "file/recyclePatches"),
        ('code #{ findPatchID("wing"); #};', "file/code"),
        ("outlets { wing { fraction 1; } }", "file/outlets"),
    ],
)
def test_find_overrides_refuses_entry_that_takes_one_patch(patch_layout, text, expected_location):
    with pytest.raises(InputError, match=f"Cannot cut a slot into the patch .*: {expected_location} names it"):
        ReferenceRewriter(patch_layout).find_overrides(parse_entries(text), "file")


def test_ascii_faces_of_mixed_sizes_are_read(patch_layout, tmp_path):
    (tmp_path / "faces").write_text(
        "/* (9) */ FoamFile { class faceList; }\n4(3(0 1 2) 4(1 2 3 4) (5 6 7)\n3\n(\n8 9 0))"
    )
    assert patch_layout.mesh.get_face_point_indices("wing").tolist() == [[1, 2, 3, 4], [5, 6, 7, 7], [8, 9, 0, 0]]


def test_merge_slot_rows_reduces_each_column(patch_layout):
    columns = {"Time": [1, 1, 1], "patch": ["wing", "lid(1)", "blowing"], "min": [2, 0, 1], "average": [4, 0, 8]}
    table = {name: np.array(values) for name, values in columns.items()}
    merged_table = merge_slot_rows(table, patch_layout.mesh, patch_layout.walls_by_slot)
    expected = {"Time": [1, 1], "patch": ["wing", "lid(1)"], "min": [1, 0], "average": [5, 0]}
    assert {name: values.tolist() for name, values in merged_table.items()} == expected
