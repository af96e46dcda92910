"""OpenFOAM's own tutorials, as a user's cases."""

import gzip

import pytest

from drlinfluids.common.filesystem import copy_writable
from drlinfluids.openfoam.installation import get_installation

TUTORIAL_PATHS = {
    "cavity": "incompressible/icoFoam/cavity/cavity",
    "pitzDaily": "incompressible/pimpleFoam/RAS/pitzDaily",
    "TJunction": "incompressible/pimpleFoam/RAS/TJunction",
    "BenardCells": "heatTransfer/buoyantBoussinesqPimpleFoam/BenardCells",
    "steady": "incompressible/simpleFoam/pitzDaily",
    "movingCone": "incompressible/pimpleFoam/laminar/movingCone",
    "obliqueShock": "compressible/rhoCentralFoam/obliqueShock",
    "offsetCylinder": "incompressible/nonNewtonianIcoFoam/offsetCylinder",
    "hotRoom": "heatTransfer/buoyantBoussinesqPimpleFoam/hotRoom",
    "compressibleCavity": "compressible/rhoPimpleFoam/RAS/cavity",
    "compressibleRoom": "heatTransfer/buoyantPimpleFoam/hotRoom",
}

# The action sets the lid speed, and the reward penalizes the speed at two probes.
CAVITY_CONTROL_TOML = """
[flow]
velocity = 1
length = 0.1

[control]
period = 0.01
episode = 12

[[actuators]]
type = "value"
field = "U"
patches = { movingWall = 1 }
direction = [1, 0]
range = [0, 2]

[[sensors]]
field = "U"
points = [[0.05, 0.08], [0.03, 0.09]]

[[reward.terms]]
sensor = 0
weight = -1

[evaluation]
actions = 12
"""


def copy_tutorial(name, parent_directory, control_toml=None):
    """Copy a tutorial into `parent_directory`, with `control_toml` as its control.toml, and return its path."""
    case_directory = parent_directory / f"my {name}"
    copy_writable(find_tutorial(name), case_directory)
    for compressed_path in case_directory.rglob("*.gz"):
        compressed_path.with_suffix("").write_bytes(gzip.decompress(compressed_path.read_bytes()))
        compressed_path.unlink()
    if control_toml:
        (case_directory / "control.toml").write_text(control_toml)
    return case_directory


def find_tutorial(name):
    root_directory = get_installation().root_directory
    # Debian ships the tutorials in a separate package, openfoam-examples.
    for directory in (root_directory / "tutorials", root_directory.parent / "doc/openfoam-examples/examples"):
        if (directory / TUTORIAL_PATHS[name]).is_dir():
            return directory / TUTORIAL_PATHS[name]
    pytest.skip(f"This OpenFOAM installation has no tutorial {TUTORIAL_PATHS[name]}.")
