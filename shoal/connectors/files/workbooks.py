"""The sheets of a workbook, as the CSV that a spreadsheet would save."""

import csv
import io
from collections.abc import Iterator
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook

from shoal.connectors.files.inputs import Block, Input
from shoal.connectors.files.layout import MOST_TITLE_ROWS
from shoal.connectors.files.shapes import Naming
from shoal.errors import ShoalError


def read_sheets(file: Input, naming: Naming) -> Iterator[tuple[str, Block]]:
    """Each sheet whose header has the columns, or else the first, with a name for messages."""
    try:
        book = CalamineWorkbook.from_filelike(file.seekable())
        sheets = {
            name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(False)
            for name in book.sheet_names
        }
    except CalamineError as error:
        raise ShoalError(f"{file.name} is not a readable workbook: {error}") from None
    filled = [name for name, rows in sheets.items() if rows] or list(sheets)
    wanted = [
        name for name in filled if any(map(naming.match, sheets[name][: MOST_TITLE_ROWS + 1]))
    ]
    for name in filled:
        if name not in (wanted or filled[:1]):
            naming.found.notes.append(f"Left out the sheet {name!r}, which lacks the columns.")
            continue
        text = io.StringIO()
        csv.writer(text, "excel-tab", lineterminator="\n").writerows(
            map(_cell, row) for row in sheets[name]
        )
        yield f"{file.name}, sheet {name!r}", Block(text.getvalue().encode(), 1)


def _cell(value: Any) -> Any:
    """A workbook holds every number as a float, and shows a whole one without its point."""
    return int(value) if isinstance(value, float) and value.is_integer() else value
