"""Excel and OpenDocument workbooks, as the lines of CSV that a spreadsheet would save."""

import io

from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from thawline.domain.errors import InvalidInput
from thawline.files.tables.source import Source, choose

_EXACT_DIGITS = 10**15  # a spreadsheet rounds longer numbers


def read_sheet(source: Source, named: str | None) -> list[str]:
    """One entry a row, so that line numbers are row numbers."""
    with source.open() as stream:
        content = io.BytesIO(stream.read())
    try:
        book = CalamineWorkbook.from_filelike(content)
        shown = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        sheets = {
            name: book.get_sheet_by_name(name, load_merged_cells=False)
            for name in (book.sheet_names if named else shown)
        }
        filled = [name for name, sheet in sheets.items() if sheet.height]
        sheet = sheets[choose(source.path, filled, named, "--sheet")]
        rows = sheet.to_python(skip_empty_area=False)
    except CalamineError as error:
        raise InvalidInput(f"cannot read {source.path}: {error}") from error
    return [",".join(map(_quoted_cell, row)) + "\n" for row in rows]


def _quoted_cell(value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value) if abs(value) < _EXACT_DIGITS else f"{value:.14e}"
    return '"' + str(value).replace('"', '""') + '"'
