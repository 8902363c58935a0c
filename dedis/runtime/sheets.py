"""CSV files in which names stay text when a spreadsheet opens them."""

import csv
import io
import re
from collections.abc import Iterable
from pathlib import Path

from ..errors import InputError

# What a spreadsheet would run as a formula, or turn into a number, a date or a truth value.
_MONTH = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_CHANGED = re.compile(rf"\s*[=+\-@']|[\t\r]|[\d\s.,:/%eE-]+$|(\d+.?)?({_MONTH})[a-z]*.?\d*$|(true|false)$", re.I)
_END = "\x1a"


def as_csv(rows: Iterable[Iterable[object]]) -> str:
    """With an apostrophe before any text that a spreadsheet would not leave as it is."""
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows(
        ["'" + cell if isinstance(cell, str) and _CHANGED.match(cell) else cell for cell in row] for row in rows
    )
    return text.getvalue()


def _swallows_rows(cell: str, delimiter: str, expected: int) -> bool:
    """Whether `cell` runs on to the end of the file, or over what looks like another row."""
    later = cell.split("\n")[1:]
    return bool(later) and (later[-1] == _END or cell.count(delimiter) >= max(expected, 1))


def read_rows(path: Path) -> list[tuple[int, list[str]]]:
    """The line number and the cells of each row that is not blank."""
    try:
        lines = list(io.StringIO(path.read_text(encoding="utf-8-sig")))
        header = next((line for line in lines if line.strip(" ,;\t\n")), "")
        delimiter = max(",;\t", key=header.count)
        # The added line is a row of its own unless a quote is still open.
        reader = csv.reader([*lines, "\n", _END], delimiter=delimiter, skipinitialspace=True)
        rows, line = [], 1
        for cells in reader:
            if any(_swallows_rows(cell, delimiter, header.count(delimiter)) for cell in cells):
                raise csv.Error
            rows.append((line, [cell.strip().removeprefix("'") for cell in cells]))
            line = reader.line_num + 1
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text: save it as 'CSV UTF-8'") from error
    except csv.Error as error:
        raise InputError(f"{path}, line {line}, opens a quote that is not closed: close or delete it") from error
    return [(line, cells) for line, cells in rows[:-1] if any(cells)]
