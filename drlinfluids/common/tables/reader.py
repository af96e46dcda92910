"""Selection of a table's data rows, and their conversion to numbers.

A line is skipped only if it cannot be a data row with a mistake. An ambiguous line is an error.
"""

import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice, takewhile
from pathlib import Path

import numpy as np

from drlinfluids.common.errors import InputError
from drlinfluids.common.filesystem import read_user_text
from drlinfluids.common.tables.layout import TableLayout, detect_layout, is_row_counter
from drlinfluids.common.tables.records import (
    WHITESPACE_DELIMITER,
    TableRecord,
    create_line_error,
    is_number,
    parse_number,
    quote_cell,
    resembles_numbers,
    split_records,
)

logger = logging.getLogger(__name__)

MAX_TABLE_MAGNITUDE = 1e30

_MAX_BYTES_PER_ROW = 400
_TEXT_LINE_ALLOWANCE = 1000
_DOS_END_OF_FILE = "\x1a"
_MSES_BOUND_COUNT = 4
_MIN_SUMMED_ROW_COUNT = 4
_MIN_NOTE_WORD_LENGTH = 5

_SUMMARY_LABEL_PATTERN = re.compile(
    r"((grand |sub ?)?totals?|totale|sum|summe|somme|suma|gesamt\w*|average|avg|mean|mittelwert|moyenne):?", re.I
)
_STATISTIC_LABEL_PATTERN = re.compile(r"(min|max|minimum|maximum|median|count|std|stdev):?", re.I)
# These tables follow the surface in the files of airfoiltools.com.
_NEXT_SECTION_PATTERN = re.compile(r"(camber|chord) line", re.I)
_GROUPED_DIGITS_PATTERN = re.compile(r"[-+−]?[1-9]\d{0,2}([.,])\d{3}")
# A word that may be a unit. It is not the unit of a preceding number, as in "D = 10 mm", or a common word.
_UNIT_MENTION_PATTERN = re.compile(r"(?<![^\W_])(?<!\d )(?!(?:in|min|us)\b)[xyz]?([^\W\d_]{2,12})", re.I)
# In a legacy encoding, the micro sign is one or two undecodable bytes. A no-break space is decoded in the same way.
_UNDECODED_UNIT_PATTERN = re.compile(r"(?<![^\W_])(?<!\d )[xyzt]?\ufffd{1,2}[ms](?![^\W_])", re.I)


@dataclass(frozen=True)
class TextTable:
    """A table whose cells are not yet converted to numbers.

    Attributes:
        path: The file that was read.
        layout: The delimiter and the header.
        records: All lines that are not blank.
        max_rows: The maximum number of data rows.
    """

    path: Path
    layout: TableLayout
    records: list[TableRecord]
    max_rows: int

    def select_rows(self, column_indices: Sequence[int]) -> list[TableRecord]:
        """Return the data rows, without titles, headers, comments, totals and final notes.

        Args:
            column_indices: The columns that must hold a number in every row.

        Raises:
            InputError: If a row is malformed or ambiguous, or if there are too many.
        """
        header_line_number = self.layout.header_line_number
        header_cells = next((record.cells for record in self.records if record.line_number == header_line_number), [])
        rows: list[TableRecord] = []
        notes: list[TableRecord] = []
        for record in self.records:
            if record.is_comment:
                self._reject_numbered_label(record, column_indices)
            if record.is_comment or record.line_number == header_line_number:
                continue
            if rows and (record.cells == header_cells or self._is_summary_row(record)):
                continue
            if record.line_number > header_line_number and self._is_data_row(record, column_indices):
                if notes:
                    raise self._create_row_error(notes[0], column_indices)
                rows.append(record)
            elif self._resembles_data_row(record, column_indices, follows_rows=bool(rows)):
                raise self._create_row_error(record, column_indices)
            elif rows:
                notes.append(record)
        if not rows:
            raise self._create_row_error(self.records[-1], column_indices)
        if len(rows) > self.max_rows:
            raise _create_length_error(self.path, self.max_rows)
        return rows[1:] if self._starts_with_pandas_header(rows) else rows

    def parse_values(self, rows: list[TableRecord], column_indices: Sequence[int]) -> np.ndarray:
        """Return the numbers in some columns, with shape (rows, columns).

        Args:
            rows: The result of `select_rows`.
            column_indices: Columns that were passed to `select_rows`.

        Raises:
            InputError: If a number is ambiguous or too large, or if the last row is an unlabeled total.
        """
        cells = [row.cells[index] for row in rows for index in column_indices]
        values = np.array([parse_number(cell) for cell in cells])
        is_too_large = np.abs(values) > MAX_TABLE_MAGNITUDE
        if is_too_large.any():
            position = is_too_large.argmax()
            reason = f"{quote_cell(cells[position])} exceeds the limit of {MAX_TABLE_MAGNITUDE:g}."
            raise create_line_error(self.path, rows[position // len(column_indices)].line_number, reason)
        grouped_position = self._find_grouped_number(cells)
        if grouped_position is not None:
            reason = (
                f"{quote_cell(cells[grouped_position])} may have a thousands separator or a decimal mark. Save the "
                "numbers without thousands separators, and with a decimal point."
            )
            raise create_line_error(self.path, rows[grouped_position // len(column_indices)].line_number, reason)

        values = values.reshape(len(rows), len(column_indices))
        if _ends_with_total(rows, values):
            reason = "this row is the sum of the rows above it. Delete it or, if it is not a total, move it up."
            raise create_line_error(self.path, rows[-1].line_number, reason)
        return values

    def find_unit_factor(self, column_index: int, factors: Mapping[str, float]) -> float:
        """Return the factor that converts a column to SI units.

        Args:
            column_index: The index of the column.
            factors: The factor of each unit that the column's quantity can have.

        Raises:
            InputError: If the header states an unknown unit, or if a unit is mentioned only elsewhere.
        """
        self._reject_undecoded_unit()
        layout = self.layout
        unit = layout.columns[column_index].find_unit(factors) if column_index < len(layout.columns) else ""
        si_unit = next(iter(factors))
        if unit and unit not in factors:
            known_units = ", ".join(name for name in factors if len(name) <= 3)
            reason = (
                f"the column {quote_cell(layout.columns[column_index].title)} has the unit {quote_cell(unit)}. Convert "
                f"its values to {si_unit}, or to another known unit ({known_units}), and state that unit."
            )
            raise create_line_error(self.path, layout.header_line_number, reason)
        if unit:
            return factors[unit]

        self._reject_stray_unit(factors)
        return 1

    def iterate_leading_records(self) -> Iterator[TableRecord]:
        """Yield the titles, comments and headers that precede the first row, and then that row."""
        for record in self.records:
            yield record
            if record.find_number_indices() == self.layout.number_indices:
                return

    def _reject_undecoded_unit(self) -> None:
        for record in self.iterate_leading_records():
            if any(map(_UNDECODED_UNIT_PATTERN.search, record.cells)):
                reason = "a unit has a character that is not UTF-8. Save the file as UTF-8, or write um or us."
                raise create_line_error(self.path, record.line_number, reason)

    def _reject_stray_unit(self, factors: Mapping[str, float]) -> None:
        """Raise if the lines up to the first row mention a unit that may apply to a column that states none."""
        for record in self.iterate_leading_records():
            for unit in _UNIT_MENTION_PATTERN.findall(self.layout.delimiter.join(record.cells)):
                if factors.get(unit.casefold(), 1) != 1:
                    reason = (
                        f"this line mentions the unit {unit!r}, but a column has no unit. In the header, write "
                        f"[{unit}] or [{next(iter(factors))}] after the name of each column to which it applies."
                    )
                    raise create_line_error(self.path, record.line_number, reason)

    def _reject_numbered_label(self, comment: TableRecord, column_indices: Sequence[int]) -> None:
        """Raise if a comment may be a row with a label such as ``#2``, because the other rows start with text."""
        has_text_labels = 0 not in self.layout.number_indices
        if has_text_labels and comment.cells[0][:1].isdigit() and self._is_data_row(comment, column_indices):
            reason = "this line may be a comment, or a row whose label starts with #. Delete the line, or only the #."
            raise create_line_error(self.path, comment.line_number, reason)

    @property
    def _row_width(self) -> int:
        """The number of cells after which a row has no number."""
        return max(len(self.layout.columns), self.layout.number_indices[-1] + 1 if not self.layout.is_named else 0)

    def _is_data_row(self, record: TableRecord, column_indices: Sequence[int]) -> bool:
        if any(map(is_number, record.cells[self._row_width :])):
            return False
        return all(is_number(record.get_cell(index)) for index in column_indices)

    def _is_summary_row(self, record: TableRecord) -> bool:
        label = next(filter(None, record.cells))
        if _STATISTIC_LABEL_PATTERN.fullmatch(label) and len(record.cells) > 1:
            reason = f"{quote_cell(label)} may label a statistic of the table. Delete the row, or change its label."
            raise create_line_error(self.path, record.line_number, reason)
        return _SUMMARY_LABEL_PATTERN.fullmatch(label) is not None

    def _resembles_data_row(self, record: TableRecord, column_indices: Sequence[int], follows_rows: bool) -> bool:
        """Return whether a line that is not a valid row is a row with a mistake, and not a title or a note."""
        cells = [record.get_cell(index) for index in column_indices]
        if record.line_number < self.layout.header_line_number:
            return len(record.cells) == self._row_width and all(map(is_number, record.cells))
        if not follows_rows and self._is_numeric_title(record):
            return False
        if resembles_numbers(cells, self.layout.delimiter):
            return True
        is_too_wide = len(record.cells) > self._row_width
        if is_too_wide and self.layout.delimiter == WHITESPACE_DELIMITER:
            return False  # Whitespace splits a sentence into many cells.
        if self.layout.is_named or column_indices[0] > 0:
            return any(map(is_number, cells))
        if is_too_wide:
            return False
        if follows_rows:
            is_note = cells[0][:1].isalpha() and len(cells[0]) >= _MIN_NOTE_WORD_LENGTH  # as in "Thickness: 12%"
            return any(map(is_number, cells)) and not is_note
        is_airfoil_name = record.line_number == 1 and len(cells[0]) > 1 and cells[0].isdigit()  # as in "4412 airfoil"
        return is_number(cells[0]) and not is_airfoil_name

    def _is_numeric_title(self, record: TableRecord) -> bool:
        """Return whether a line before the rows is a point count, an airfoil's number, or the grid bounds of MSES."""
        if self.layout.columns:
            return False
        if len(record.cells) == 1:
            return record.cells[0].isdigit() and record.cells[0] != "0"
        has_four_numbers = len(record.cells) == len(record.find_number_indices()) == _MSES_BOUND_COUNT
        return has_four_numbers and record.line_number == 2 and self.layout.number_indices == (0, 1)

    def _create_row_error(self, record: TableRecord, column_indices: Sequence[int]) -> InputError:
        reason = "this row of numbers precedes the header. Move it below the header, or delete it."
        invalid_indices = [index for index in column_indices if not is_number(record.get_cell(index))]
        if invalid_indices and record.get_cell(invalid_indices[0]):
            reason = f"{quote_cell(record.cells[invalid_indices[0]])} is not a number."
        elif invalid_indices:
            reason = f"column {invalid_indices[0] + 1} has no value."
        elif record.line_number > self.layout.header_line_number:
            reason = f"found {len(record.cells)} columns, expected {self._row_width}."
            if self.layout.delimiter == ",":
                reason += " With decimal commas, separate the columns by semicolons."
        return create_line_error(self.path, record.line_number, reason)

    def _starts_with_pandas_header(self, rows: list[TableRecord]) -> bool:
        """Return whether the first row is the header ``0,1``, which pandas writes for columns without names."""
        first_row = rows[0]
        if self.layout.columns or len(rows) == 1 or first_row.cells[0] != "0" or not is_row_counter(first_row.cells):
            return False
        columns = [[row.get_cell(index) for row in rows[1:]] for index in range(len(first_row.cells))]
        integer_flags = [{cell.lstrip("-").isdigit() for cell in column} for column in columns]
        if any(len(flags) > 1 for flags in integer_flags):
            return False  # pandas formats all numbers of a column alike.
        if all(flags == {True} for flags in integer_flags):
            if self.layout.delimiter == WHITESPACE_DELIMITER or len(rows) == 2:
                return False
        elif any(cell.endswith((".0", ",0")) for column in columns for cell in column):
            # Whole numbers have a decimal place in this file, so the first line has another origin.
            logger.warning("%s, line %d is skipped as the header that pandas writes.", self.path, first_row.line_number)
            return True
        header_text = self.layout.delimiter.join(first_row.cells)
        reason = (
            f"{quote_cell(header_text)} may be the header that pandas writes, or a row of data. Replace it with the "
            "names of the columns or, if it is data, add those names above it."
        )
        raise create_line_error(self.path, first_row.line_number, reason)

    def _find_grouped_number(self, cells: list[str]) -> int | None:
        """Return the position of a number such as 1,500, unless the other numbers show that its mark is decimal."""
        positions_by_mark: dict[str, int] = {}
        decimal_marks = set()
        for position, cell in enumerate(cells):
            match = _GROUPED_DIGITS_PATTERN.fullmatch(cell)
            if match:
                positions_by_mark.setdefault(match[1], position)
            elif "." in cell or "," in cell:
                decimal_marks.add("." if "." in cell else ",")
        if not decimal_marks:
            decimal_marks = {"," if self.layout.delimiter == ";" and "," in positions_by_mark else "."}
        return next((position for mark, position in positions_by_mark.items() if decimal_marks != {mark}), None)


def read_text_table(path: Path, max_rows: int, key_quantities: tuple[str, ...]) -> TextTable:
    """Read a file whose columns are separated by commas, semicolons, tabs, vertical bars or spaces.

    Args:
        path: The text file to read.
        max_rows: The maximum number of data rows.
        key_quantities: The quantities by whose names a header is recognized: x and y, or the time.

    Raises:
        InputError: If the file is unreadable or too long, or has no row of at least two numbers.
    """
    max_record_count = max_rows + _TEXT_LINE_ALLOWANCE
    text = read_user_text(path, _MAX_BYTES_PER_ROW * max_record_count)
    text = text.replace(_DOS_END_OF_FILE, "").rstrip(" \t\n,;")  # A spreadsheet may append a million empty rows.
    if text.count("\n") > 3 * max_record_count:  # A file may have two line endings after each row.
        raise _create_length_error(path, max_rows)
    lines = text.split("\n")
    layout = detect_layout(lines, key_quantities, path)
    all_records = islice(split_records(lines, layout.delimiter, path), max_record_count + 1)
    records = list(takewhile(lambda record: not _starts_next_section(record, layout), all_records))
    if len(records) > max_record_count:
        raise _create_length_error(path, max_rows)
    if layout.number_indices:
        return TextTable(path, layout, records, max_rows)

    for record in records:
        if record.find_number_indices():
            reason = f"expected at least two numbers, got {quote_cell(layout.delimiter.join(record.cells))}."
            raise create_line_error(path, record.line_number, reason)
    raise InputError(f"{path} contains no rows of numbers.")


def _starts_next_section(record: TableRecord, layout: TableLayout) -> bool:
    follows_header = layout.is_named and record.line_number > layout.header_line_number + 1
    return follows_header and len(record.cells) == 1 and _NEXT_SECTION_PATTERN.fullmatch(record.cells[0]) is not None


def _ends_with_total(rows: list[TableRecord], values: np.ndarray) -> bool:
    """Return whether the last row is the sum of the others. A sum of few rows counts only if the row is set apart."""
    if len(rows) < 3:
        return False
    last_row = rows[-1]
    has_summary_word = any(_SUMMARY_LABEL_PATTERN.match(cell) for cell in last_row.cells)
    lacks_label = bool(rows[-2].cells[0]) and not last_row.cells[0]
    follows_gap = last_row.line_number - rows[-2].line_number > rows[1].line_number - rows[0].line_number
    tolerance = 1e-9 * np.abs(values).max()
    is_equally_spaced = np.abs(np.diff(values, 2, axis=0)).max() <= tolerance  # as in 1, 2, 3
    has_word_label = last_row.cells[0][:1].isalpha() and not any(map(str.isdigit, last_row.cells[0]))
    is_set_apart = has_summary_word or lacks_label or follows_gap or (has_word_label and not is_equally_spaced)
    min_row_count = 2 if is_set_apart else _MIN_SUMMED_ROW_COUNT
    is_summed_column = (np.count_nonzero(values[:-1], axis=0) >= min_row_count) & (values[-1] != 0)
    return bool(is_summed_column.any() and np.abs(values[:-1].sum(axis=0) - values[-1]).max() <= tolerance)


def _create_length_error(path: Path, max_rows: int) -> InputError:
    return InputError(f"{path} is longer than the limit of {max_rows:,} rows.")
