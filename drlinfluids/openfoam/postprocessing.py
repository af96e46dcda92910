"""Reading of a solver's output: time directories, fields, and the tables that function objects write."""

import glob
import re
from pathlib import Path

import numpy as np

from drlinfluids.openfoam.dictionary_reader import read_uncompressed_bytes

# The significant digits in time names. Fewer cause rounding ties, and more expose the drift of summed time steps.
TIME_PRECISION = 10
OUTSIDE_MESH_VALUE = -1e300  # OpenFOAM writes this for a probe that is in no cell.
OUTSIDE_MESH_THRESHOLD = abs(OUTSIDE_MESH_VALUE) / 10

_PARENTHESES_TO_SPACES = bytes.maketrans(b"()", b"  ")
_TABLE_CELL_PATTERN = re.compile(r"\([^()]*\)|\S+")
_VECTOR_HEADER_PATTERN = re.compile(r"\((\w+)_x \1_y \1_z\)")


def format_time_name(time: float) -> str:
    """Return the name that OpenFOAM gives to a time directory.

    Args:
        time: The simulated time.
    """
    return f"{time:.{TIME_PRECISION}g}"


def find_time_directories(case_directory: Path) -> dict[float, Path]:
    """Return the time directories by time, in ascending order.

    Args:
        case_directory: A case, or another directory that contains time directories.
    """
    directories_by_time = {}
    for path in case_directory.iterdir():
        try:
            time = float(path.name)
        except ValueError:
            continue
        if np.isfinite(time) and path.is_dir():
            directories_by_time[time] = path
    return dict(sorted(directories_by_time.items()))


def read_internal_field(path: Path) -> np.ndarray:
    """Return a field's value in each cell, or its single value if it is uniform.

    Args:
        path: The field file.
    """
    from foamlib import FoamFile

    data = read_uncompressed_bytes(path)
    # The boundary is cut off, because foamlib does not read every patch name that OpenFOAM accepts.
    boundary_start = data.find(b"boundaryField", max(0, data.find(b"internalField")))
    entries = FoamFile.loads(data[:boundary_start] if boundary_start >= 0 else data)
    assert isinstance(entries, dict)
    return np.asarray(entries["internalField"], dtype=float)


class IncrementalTableReader:
    """A reader of a table that a solver may still be writing. Each read returns the rows completed since the last.

    Attributes:
        path: The table's file.
        header_lines: The comment lines that have been read, without the ``#``. The last one names the columns.
    """

    def __init__(self, path: Path) -> None:
        """Create a reader at the start of a file.

        Args:
            path: The expected path, ``postProcessing/<function>/<start time>/<file>``. It need not exist yet.
        """
        self.path = path
        self.header_lines: list[str] = []
        self._offset = 0
        self._partial_row_chunks: list[np.ndarray] = []

    def read_new_rows(self) -> np.ndarray:
        """Return the new rows, shape (rows, values). The time comes first, and a vector takes consecutive columns."""
        rows = [_parse_row(line) for line in self._read_new_lines()]
        if rows and self._partial_row_chunks:
            rows[0] = np.concatenate([*self._partial_row_chunks, rows[0]])
            self._partial_row_chunks = []
        return np.array(rows)

    def read_ahead(self) -> None:
        """Parse the part of a long row that has been written, to shorten the next call of `read_new_rows`."""
        if self._offset == 0:
            return
        data = self._read_remaining_bytes()
        if b"\n" in data:
            return
        # The last number stays unread: it may be incomplete, and it keeps the rest of the line from being blank.
        complete_numbers = data.rstrip(b" ()").rpartition(b" ")[0].rstrip(b" ()")
        if complete_numbers:
            self._partial_row_chunks.append(_parse_row(complete_numbers))
            self._offset += len(complete_numbers)

    def read_new_columns(self, *column_names: str) -> np.ndarray:
        """Return columns of the new rows by name, because their order differs between OpenFOAM versions.

        Args:
            *column_names: Names in the header of a table of scalars.

        Returns:
            The values, shape (rows, columns).
        """
        rows = self.read_new_rows()
        header_names = self.header_lines[-1].split()
        return rows[:, [header_names.index(name) for name in column_names]]

    def read_new_table(self, after_time: float) -> dict[str, np.ndarray]:
        """Return each column of the new rows, by its name in the header.

        Args:
            after_time: Rows at or before this time are skipped.

        Returns:
            Numbers or strings, shape (rows,), or vectors, shape (rows, 3). If the header does not match the number of
            columns, the names are "Time", "0", "1" and so on.
        """
        rows = [_TABLE_CELL_PATTERN.findall(line.decode(errors="replace")) for line in self._read_new_lines()]
        rows = [row for row in rows if float(row[0]) > after_time]
        columns = list(zip(*rows, strict=False))
        column_names = _parse_header(self.header_lines[-1] if self.header_lines else "", len(columns))
        return {name: _parse_column(cells) for name, cells in zip(column_names, columns, strict=False)}

    def locate_file(self) -> bool:
        """Return whether the file exists, after updating `path` if it is in another time directory.

        If a field is created only in the first time step, v1912 names the directory after that step's time, and not
        after the start time.
        """
        if not self.path.exists():
            function_directory = self.path.parent.parent
            self.path = next(function_directory.glob(f"*/{glob.escape(self.path.name)}"), self.path)
        return self.path.exists()

    def _read_remaining_bytes(self) -> bytes:
        with self.path.open("rb", buffering=0) as file:
            file.seek(self._offset)
            return file.read()

    def _read_new_lines(self) -> list[bytes]:
        """Consume all complete lines, store those of the header, and return those with data."""
        if self._offset == 0:
            self.locate_file()
        data = self._read_remaining_bytes()
        data = data[: data.rfind(b"\n") + 1]
        self._offset += len(data)
        data_lines = []
        for line in data.splitlines():
            if line.startswith(b"#"):
                self.header_lines.append(line[1:].decode(errors="replace").strip())
            elif line.strip():
                data_lines.append(line)
        return data_lines


def _parse_header(header: str, column_count: int) -> list[str]:
    """Return the names of the columns. Between tabs, some function objects write one name and others several."""
    # v1912 writes a vector as one cell, under a name such as "(total_x total_y total_z)".
    header = _VECTOR_HEADER_PATTERN.sub(r"\1", header)
    header = header.replace("# ", "")  # continuityError puts a comment sign before each name.
    for names in ([name.strip() for name in header.split("\t")], header.split()):
        if len(names) == column_count:
            return names
    return ["Time", *map(str, range(column_count - 1))]


def _parse_row(text: bytes) -> np.ndarray:
    return np.fromstring(text.translate(_PARENTHESES_TO_SPACES), sep=" ")


def _parse_column(cells: tuple[str, ...]) -> np.ndarray:
    """Return the cells as numbers or vectors if possible, and otherwise as strings."""
    values = [cell.strip("()").split() if cell.startswith("(") else cell for cell in cells]
    try:
        return np.array(values, float)
    except ValueError:
        return np.array(cells)
