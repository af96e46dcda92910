"""Conversion of a grid to a polyMesh that is renumbered and has passed checkMesh."""

import re
from pathlib import Path

from drlinfluids.common.errors import SolverError
from drlinfluids.common.filesystem import copy_writable
from drlinfluids.mesher.domain.grid import BlockGrid
from drlinfluids.openfoam.dictionary_writer import set_entries, write_minimal_system
from drlinfluids.openfoam.process import ScratchDirectory, run_program

_METRIC_PATTERNS = {
    "max_non_orthogonality": r"non-orthogonality Max: (\S+)",
    "max_skewness": r"Max skewness = (\S+)",
    "max_aspect_ratio": r"Max aspect ratio = (\S+)",
}


def write_checked_mesh(grid: BlockGrid, case_directory: Path, binary: bool = False) -> dict[str, float]:
    """Run renumberMesh and checkMesh on a grid, and write it as ``constant/polyMesh``.

    Args:
        grid: Grid to write.
        case_directory: Case that receives the mesh.
        binary: Whether to use OpenFOAM's binary format instead of ASCII.

    Returns:
        The values ``max_non_orthogonality`` (in degrees), ``max_skewness`` and ``max_aspect_ratio`` of checkMesh.

    Raises:
        SolverError: If checkMesh rejects the mesh, in which case nothing is written.
    """
    with ScratchDirectory() as scratch_directory:
        write_minimal_system(scratch_directory)
        set_entries(scratch_directory / "system/controlDict", {"writeFormat": "binary" if binary else "ascii"})
        grid.write_poly_mesh(scratch_directory / "constant/polyMesh")
        run_program(scratch_directory, "renumberMesh", "-overwrite")
        log_text = run_program(scratch_directory, "checkMesh").read_text()
        if "Mesh OK" not in log_text:
            failed_checks = "\n".join(f"  | {line.strip()}" for line in log_text.splitlines() if "***" in line)
            raise SolverError(
                f"checkMesh rejected the mesh:\n{failed_checks}\nIncreasing --nodes or --first-height may help."
            )
        copy_writable(scratch_directory / "constant/polyMesh", case_directory / "constant/polyMesh")
    return {name: float(re.findall(pattern, log_text)[0]) for name, pattern in _METRIC_PATTERNS.items()}
