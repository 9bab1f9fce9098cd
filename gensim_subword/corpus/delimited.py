"""CSV and TSV files.

pyarrow parses the rows. This module supplies what pyarrow must be told (the delimiter, the header's line, and whether
cells are quoted), and checks for unbalanced quotation marks, at which pyarrow would silently merge rows.
"""

import csv
import io
import re
import statistics
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from gensim_subword._util.extras import requires_extra
from gensim_subword._util.files import PathLike, open_input
from gensim_subword._util.text_files import check_utf8, make_line_error, read_lines

_DELIMITERS = "\t;,|"  # In order of precedence. Prose contains commas more often than semicolons.
_NO_DELIMITER = "\x1f"  # For a single column, whose cells may contain any of the above unquoted.
_EXCEL_DELIMITER_LINE = re.compile(r'"?sep=([\t -~])[",;]*', re.IGNORECASE)
_SAMPLE_ROWS = 50
_SCAN_BYTES = 2**20
_MAX_CELL_LENGTH = 2**28
# A quoted cell without its closing quotation mark.
_OPEN_CELL = '"(?:[^"]++|"")*+'
_OPEN_SINGLE_LINE_CELL = '"(?:[^"\n]++|"")*+'


class Layout(NamedTuple):
    delimiter: str
    names: list[str]  # Without a header, the column indices as strings.
    skipped_lines: int  # The lines above the data: the header and anything before it.
    has_data: bool


class _Row(NamedTuple):
    cells: list[str]
    used_width: int  # The number of cells, without trailing blank ones.
    last_line: int


def _sample_rows(path: PathLike, delimiter: str, skipped_lines: int) -> list[_Row]:
    """Parse the first non-blank rows of `path`, assuming `delimiter`."""

    def parse_rows(strict: bool, quotechar: str | None) -> Iterator[_Row]:
        lines = (line + "\n" for line in islice(read_lines(path), skipped_lines, None))
        reader = csv.reader(lines, delimiter=delimiter, strict=strict, quotechar=quotechar)
        for cells in reader:
            if used_width := max((index for index, cell in enumerate(cells, 1) if cell.strip()), default=0):
                yield _Row(cells, used_width, skipped_lines + reader.line_num)

    previous_limit = csv.field_size_limit(_MAX_CELL_LENGTH)
    try:
        return list(islice(parse_rows(strict=delimiter == "\t", quotechar='"'), _SAMPLE_ROWS))
    except csv.Error:
        return list(islice(parse_rows(strict=False, quotechar=None), _SAMPLE_ROWS))
    finally:
        csv.field_size_limit(previous_limit)


def _get_modal_width(rows: list[_Row]) -> int:
    return statistics.mode(len(row.cells) for row in rows)


def _score_delimiter(rows: list[_Row]) -> tuple[float, int]:
    """Score by the fraction of `rows` that have the modal width, and then by fewer leftover quotation marks."""
    width = _get_modal_width(rows)
    regular_fraction = sum(len(row.cells) == width for row in rows) / len(rows) if width > 1 else 0
    return regular_fraction, -sum(cell.count('"') for row in rows for cell in row.cells)


def _find_header(rows: list[_Row]) -> int:
    """Return the index of the first row that fills more than half of the columns; those above it are titles."""
    width = statistics.mode(row.used_width for row in rows)
    return next(index for index, row in enumerate(rows) if 2 * row.used_width > width)


def detect_layout(
    path: PathLike, is_tsv: bool, has_header: bool, is_header: Callable[[list[str]], bool]
) -> Layout | None:
    """Detect the delimiter and the header of `path`, or return None if it has no rows.

    The header is the first row that satisfies `is_header`. Without such a row, both are inferred from the row widths.
    """
    declared = _EXCEL_DELIMITER_LINE.fullmatch(next(read_lines(path), ""))
    skipped_lines = 1 if declared else 0
    candidates = declared[1] if declared else _DELIMITERS
    samples = {delimiter: _sample_rows(path, delimiter, skipped_lines) for delimiter in candidates}
    if not all(samples.values()):
        return None
    # A title can equal a column's name, so headers of several cells sort first.
    headers = [
        (len(row.cells) == 1, index, delimiter)
        for delimiter, rows in samples.items()
        for index, row in enumerate(rows)
        if has_header and is_header(row.cells)
    ]
    if headers:
        _, header_index, delimiter = min(headers)
    else:
        delimiter = "\t" if is_tsv and not declared else max(samples, key=lambda key: _score_delimiter(samples[key]))
        header_index = _find_header(samples[delimiter])
    rows = samples[delimiter]
    if has_header:
        names, skipped_lines = rows[header_index].cells, rows[header_index].last_line
        rows = rows[header_index + 1 :]
    else:
        names = [str(index) for index in range(_get_modal_width(rows))]
    if len(names) == 1:
        delimiter = "\t" if is_tsv else _NO_DELIMITER
    elif rows and all(row.used_width <= len(names) for row in rows):
        width = _get_modal_width(rows)  # The header or the data may have trailing delimiters that the other lacks.
        if not any(name.strip() for name in names[width:]):
            names = (names + [""] * width)[:width]
    return Layout(delimiter, names, skipped_lines, bool(rows))


def _scan_quotes(path: PathLike, delimiter: str, quoted_cell: str) -> tuple[int, int]:
    """Check that each cell that starts with a quotation mark matches the pattern `quoted_cell`.

    Returns the line of the first cell that does not (or 0), and an upper bound on the bytes in a line or a cell.
    """
    valid_text = re.compile(f'(?:[^"]++|(?<=[^{re.escape(delimiter)}\n])"|{quoted_cell})*+')
    line, invalid_line, max_length, open_cell = 1, 0, 0, ""
    with open_input(path) as file, io.TextIOWrapper(file, "latin-1") as reader:  # One character per byte.
        while block := reader.read(max(_SCAN_BYTES, len(open_cell))) + reader.readline():
            text = open_cell + block
            max_length = max(max_length, len(text))
            if not invalid_line and (match := valid_text.match(text)):
                line += text.count("\n", 0, match.end())
                open_cell = text[match.end() :]
                if open_cell and (len(open_cell) > _MAX_CELL_LENGTH or not re.fullmatch(_OPEN_CELL, open_cell)):
                    invalid_line, open_cell = line, ""
    return line if open_cell else invalid_line, max_length


def _detect_quoting(path: PathLike, layout: Layout) -> tuple[bool, int]:
    """Return whether quotation marks enclose cells (in TSV they may be text), and the length from `_scan_quotes`."""
    delimiter = layout.delimiter
    closing = f'"(?![^{re.escape(delimiter)}\n])'
    if delimiter != "\t":
        # Text after the closing mark loses no row if the cell has a single line.
        line, max_length = _scan_quotes(path, delimiter, f'{_OPEN_CELL}{closing}|{_OPEN_SINGLE_LINE_CELL}"')
        if line:
            raise make_line_error(
                path, line, "a quotation mark is never closed: close it or, if it is text, double it and quote the cell"
            )
        return True, max_length
    line, max_length = _scan_quotes(path, delimiter, _OPEN_SINGLE_LINE_CELL + closing)
    if not line:
        return True, max_length
    invalid_line, max_length = _scan_quotes(path, delimiter, _OPEN_CELL + closing)
    if invalid_line:
        return False, max_length
    # Either a cell spans lines, or two stray marks happen to pair up. In the latter case, every line is a whole row.
    if len(layout.names) == 1:
        raise make_line_error(
            path,
            line,
            "a quotation mark closes on a later line, which is ambiguous in a TSV file of one column: rename the "
            "file to .csv if that is one cell, or to .txt and omit the column if each line is a sentence",
        )
    lines = filter(str.strip, islice(read_lines(path), layout.skipped_lines, None))
    return any(text.count("\t") != len(layout.names) - 1 for text in lines), max_length


def _join_lines(rows: Any) -> bytes:
    """Convert an Arrow array of strings that each end in a space to one line per string, without a Python loop."""
    _, offset_buffer, text_buffer = rows.buffers()
    offsets = np.frombuffer(offset_buffer, np.int32, len(rows) + 1)
    text = bytearray(text_buffer[: offsets[-1]]).replace(b"\n", b" ").replace(b"\r", b" ")
    np.frombuffer(text, np.uint8)[offsets[1:] - 1] = ord("\n")
    return bytes(text)


def read_delimited(path: PathLike, layout: Layout, indices: list[int]) -> Iterator[bytes]:
    """Yield blocks of UTF-8 text with one line per row: its cells at `indices`, joined by spaces."""
    with requires_extra("tables"):
        import pyarrow
        from pyarrow import compute
        from pyarrow import csv as arrow_csv
    if not layout.has_data:
        return
    is_quoted, max_length = _detect_quoting(path, layout)
    keys = [str(index) for index in range(len(layout.names))]
    selected = [keys[index] for index in indices]
    options = (
        arrow_csv.ReadOptions(
            use_threads=False,
            block_size=min(2 * max(max_length, _SCAN_BYTES), 2**30),  # A row must fit in a block.
            skip_rows=layout.skipped_lines,
            column_names=keys,
        ),
        arrow_csv.ParseOptions(
            delimiter=layout.delimiter,
            quote_char='"' if is_quoted else False,
            newlines_in_values=is_quoted,
            invalid_row_handler=lambda row: "error" if row.text.replace(layout.delimiter, "").strip() else "skip",
        ),
        arrow_csv.ConvertOptions(include_columns=selected, column_types=dict.fromkeys(selected, pyarrow.string())),
    )
    with open_input(path) as file:
        try:
            for batch in arrow_csv.open_csv(file, *options):
                yield _join_lines(compute.binary_join_element_wise(*batch.columns, "", " "))
        except pyarrow.ArrowInvalid as error:
            check_utf8(path)
            raise ValueError(f"cannot read {path} with the delimiter {layout.delimiter!r}: {error!s:.300}") from error
