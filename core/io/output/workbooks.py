"""Adding a sheet to an XLSX or ODS workbook. GDAL would rewrite the other sheets without formulas or formatting."""

from __future__ import annotations

import html
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, is_zipfile

from ...runtime.errors import OutputError

BOOK, LINKS, TYPES = "xl/workbook.xml", "xl/_rels/workbook.xml.rels", "[Content_Types].xml"
RELATIONS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
SHEET_TYPE = "application/vnd.openxmlformats-officedocument.spreadsheetml.worksheet+xml"
ODS_SHEET = re.compile(r"<table:table\s[^>]*?(?:/>|>.*?</table:table>)", re.DOTALL)
XLSX_SHEET = re.compile(r"<(?:\w+:)?sheet\s[^>]*>")
OLE_SIGNATURE = bytes.fromhex("d0cf11e0")  # Excel wraps an encrypted workbook in this format
Parts = dict[str, str]  # the text of each file in a workbook's zip archive, by its name


def copy_with_sheet(workbook: Path | None, source: Path, name: str, result: Path) -> None:
    """Write `result` as a copy of `workbook`, if there is one, with the only sheet of `source` added as `name`.

    The other sheets are kept byte for byte.
    """
    is_ods = source.suffix.lower() == ".ods"
    with _workbook_errors(source):
        parts = _read(workbook or source)
        if not workbook:
            listing, first_name = ("content.xml", "table:table table:name") if is_ods else (BOOK, "sheet name")
            parts[listing] = re.sub(
                f'<{first_name}="[^"]*"', lambda _: f'<{first_name}="{html.escape(name)}"', parts[listing]
            )
        set_sheet = _set_ods_sheet if is_ods else _set_xlsx_sheet
        set_sheet(parts, _read(source), name)
    with ZipFile(result, "w") as archive:
        for part, text in parts.items():
            compression = ZIP_STORED if part == "mimetype" else ZIP_DEFLATED  # as the ODS standard requires
            archive.writestr(part, text.encode(errors="surrogateescape"), compression)


def sheet_names(workbook: Path) -> list[str]:
    """The list is empty if the file is not a workbook. GDAL is not used: it lists no sheets if it cannot read one."""
    if workbook.is_file() and workbook.read_bytes().startswith(OLE_SIGNATURE):
        raise OutputError(
            f"'{workbook.name}' is protected by a password, so no sheet can be added. Choose another name."
        )
    if not is_zipfile(workbook):
        return []
    with _workbook_errors(workbook):
        parts = _read(workbook)
        tags = ODS_SHEET.findall(parts["content.xml"]) if "content.xml" in parts else XLSX_SHEET.findall(parts[BOOK])
        return [_attribute(tag, "name") for tag in tags]


@contextmanager
def _workbook_errors(workbook: Path) -> Iterator[None]:
    try:
        yield
    except (BadZipFile, LookupError) as cause:
        raise OutputError(f"Cannot add this output to the workbook '{workbook.name}'. Choose another name.") from cause


def _read(workbook: Path) -> Parts:
    with ZipFile(workbook) as archive:
        return {part: archive.read(part).decode(errors="surrogateescape") for part in archive.namelist()}


def _attribute(tag: str, name: str) -> str:
    return html.unescape(re.findall(rf"\s(?:\w+:)?{name}=([\"'])(.*?)\1", tag)[0][1])


def _set_ods_sheet(parts: Parts, source: Parts, name: str) -> None:
    content, cells = parts["content.xml"], ODS_SHEET.findall(source["content.xml"])[0].partition(">")[2]
    cells = re.sub(r'(<table:[\w-]+[^>]*?)\stable:style-name="\w+"', r"\1", cells) or "</table:table>"
    sheets = list(ODS_SHEET.finditer(content))
    spans = (each.span() for each in sheets if _attribute(each[0], "name") == name)
    start, end = next(spans, (sheets[-1].end(), sheets[-1].end()))
    parts["content.xml"] = f'{content[:start]}<table:table table:name="{html.escape(name)}">{cells}{content[end:]}'


def _set_xlsx_sheet(parts: Parts, source: Parts, name: str) -> None:
    # Shared strings and styles are numbered within the source, so they cannot be copied.
    texts = re.findall(r"<si>(.*?)</si>", source["xl/sharedStrings.xml"], re.DOTALL)
    sheet = re.sub(r'(<c r="\w+")([^>]*?) s="\d+"', r"\1\2", source["xl/worksheets/sheet1.xml"])
    sheet = re.sub(r't="s">\s*<v>(\d+)</v>', lambda cell: f't="inlineStr"><is>{texts[int(cell[1])]}</is>', sheet)
    parts[_xlsx_part(parts, name) or _new_xlsx_part(parts, name)] = sheet
    # This cache may list formulas of the replaced sheet. Excel builds it again.
    parts.pop("xl/calcChain.xml", None)
    for part in (LINKS, TYPES):
        parts[part] = re.sub(r"<[^<>]*calcChain\.xml[^<>]*>", "", parts[part])


def _xlsx_part(parts: Parts, name: str) -> str | None:
    links = {_attribute(tag, "Id"): tag for tag in re.findall(r"<Relationship\s[^>]*>", parts[LINKS])}
    for tag in XLSX_SHEET.findall(parts[BOOK]):
        if _attribute(tag, "name") == name:
            target = _attribute(links[_attribute(tag, "id")], "Target")
            return target[1:] if target.startswith("/") else f"xl/{target}"
    return None


def _new_xlsx_part(parts: Parts, name: str) -> str:
    first = max(map(int, re.findall(r'\ssheetId="(\d+)"', parts[BOOK])), default=0) + 1
    number = next(each for each in count(first) if f"xl/worksheets/output{each}.xml" not in parts)
    link, part = f"output{number}", f"xl/worksheets/output{number}.xml"
    entries = {
        (BOOK, "</sheets>"): f'sheet xmlns:r="{RELATIONS}" name="{html.escape(name)}" sheetId="{number}" r:id="{link}"',
        (LINKS, "</Relationships>"): f'Relationship Id="{link}" Type="{RELATIONS}/worksheet" Target="{part[3:]}"',
        (TYPES, "</Types>"): f'Override PartName="/{part}" ContentType="{SHEET_TYPE}"',
    }
    for (listing, end), entry in entries.items():
        parts[listing] = parts[listing].replace(end, f"<{entry}/>{end}")
    return part
