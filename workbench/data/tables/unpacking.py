"""A packed file is measured as it is opened, and an xlsx file is a zip of XML.

That XML says more than calamine does, which takes an error for an empty cell, an uncalculated formula
for 0, and the code 007 for 7. So those few cells are rewritten as text before calamine sees them.
"""

import gzip
import io
import lzma
import re
import zipfile
import zlib

from workbench.data.tables.reader import LIMITS, MOST_BYTES, Reader

UNCALCULATED = "#UNCALCULATED "  # With its column, stands for a formula with no saved value.
GZIP, ZIP = b"\x1f\x8b", b"PK\x03\x04"
BROKEN = OSError, EOFError, RuntimeError, UnicodeError, zipfile.error, zlib.error, lzma.LZMAError
# A cell's attributes, its formula and its saved value.
CELL = re.compile(
    rb"<c\b([^<>]*+)(?<!/)>\s*(<f\b[^<]*+(?:</f>)?)?\s*(?:<v\b[^<>]*>([^<]*+)(?:</v>)?)?\s*</c>"
)
SPECIAL = rb"<f[ >/]", rb"t=.e\W", rb"<v>-?\d{16}"  # A formula, an error, a long whole number.
LETTERS, DIGITS = b"ABCDEFGHIJKLMNOPQRSTUVWXYZ", b"0123456789"
ATTRIBUTE = re.compile(rb"""(\w+)=["']([^"']*)""")
PLACE = re.compile(rb"""<c\s(?:[^<>]*?\s)??r=["']([A-Z]+\d+)[^<>]*+(?<!/)>""")


def unpacked(content: bytes, reader: Reader) -> bytes:
    """The one file inside a gzip or a zip, or an xlsx file that is ready for calamine."""
    try:
        if content.startswith(GZIP):
            with gzip.open(io.BytesIO(content)) as file:
                content = file.read(MOST_BYTES + 1 if reader.is_limited else -1)
            reader.limit(unpacked=len(content))
        if not content.startswith(ZIP):
            return content
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            files = [f for f in archive.infolist() if not re.match(r"__MACOSX/|.*/$", f.filename)]
            reader.limit(unpacked=sum(file.file_size for file in files))
            members = {f.filename: archive.open(f).read(f.file_size) for f in files}
    except BROKEN as error:
        raise ValueError("The file is a damaged xlsx, zip or gzip. Save it again.") from error
    if "[Content_Types].xml" in members:
        return _prepared(members, reader)
    if len(members) != 1 or (content := members.popitem()[1]).startswith(ZIP):
        raise ValueError("The file is a zip, but not xlsx. Save the table as xlsx or CSV.")
    return content


def _prepared(members: dict[str, bytes], reader: Reader) -> bytes:
    """The workbook with these members, measured, and with its special cells as text."""
    styles = _without_prefixes(members.get("xl/styles.xml", b""))
    formats = {a.get(b"numFmtId"): a.get(b"formatCode", b"") for a in _tags(b"numFmt", styles)}
    cell_styles = _tags(b"xf", styles.partition(b"<cellXfs")[2])
    shown = {b"%d" % i: formats.get(a.get(b"numFmtId"), b"") for i, a in enumerate(cell_styles)}
    digits = {style: len(code) for style, code in shown.items() if re.fullmatch(b"00+", code)}
    # A program that cannot calculate saves 0 for each formula, and leaves this request.
    stale = bool(re.search(rb"fullCalcOnLoad=.(1|true)", members.get("xl/workbook.xml", b"")))
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, xml in members.items():
            if b"sheetData" in xml and re.search(rb"<(\w+:)?worksheet\b", xml[:1000]):
                xml = _without_prefixes(xml)
                _check_extent(xml, reader)
                if digits or any(re.search(sign, xml) for sign in SPECIAL):
                    xml = _with_text(xml, digits, stale, reader)
            if name.endswith((".xml", ".rels")):
                archive.writestr(name, xml)
    return file.getvalue()


def _without_prefixes(xml: bytes) -> bytes:
    """<x:c> is another way to write <c>."""
    prefixed = re.search(rb"<(\w+:)(worksheet|styleSheet)\b", xml[:1000])
    return re.sub(rb"(</?)" + prefixed[1], rb"\1", xml) if prefixed else xml


def _tags(name: bytes, xml: bytes) -> list[dict[bytes, bytes]]:
    return [dict(ATTRIBUTE.findall(tag)) for tag in re.findall(rb"<%s\b[^<>]*" % name, xml)]


def _check_extent(xml: bytes, reader: Reader) -> None:
    """calamine fills the whole rectangle around the cells, so one far away could use all memory."""
    places = b" ".join(PLACE.findall(xml)) or b"A0"
    rows = max(map(int, set(places.translate(None, LETTERS).split())))
    letters = max(set(places.translate(None, DIGITS).split()), key=lambda x: (len(x), x))
    columns = sum((letter - 64) * 26**i for i, letter in enumerate(reversed(letters)))
    if re.search(rb"<c\b(?![^<>]*\sr=)", xml):  # A cell with no place follows the one before it.
        tags = _tags(b"row", xml)
        rows = max([rows, len(tags), *(int(tag.get(b"r", 0)) for tag in tags)])
        columns += max(row.count(b"<c") for row in xml.partition(b"<row")[2].split(b"<row"))
    reader.limit(lines=rows)
    if rows * columns > max(LIMITS["cells"][0], len(xml)):
        raise ValueError(
            f"A sheet reaches to row {rows:,} and column {columns:,}, which is more than "
            f"{LIMITS['cells'][1]}. Delete what is far from the table, or save the table as CSV."
        )


def _with_text(xml: bytes, digits: dict[bytes, int], stale: bool, reader: Reader) -> bytes:
    def column(cell: re.Match[bytes]) -> bytes:
        return place[1].rstrip(DIGITS) if (place := PLACE.match(cell[0])) else b""

    # Where the program saved other values than 0 for a column's formulas, it did calculate them.
    formulas = (cell for cell in CELL.finditer(xml) if cell[2]) if stale else ()
    calculated = {column(cell) for cell in formulas if cell[3] not in (None, b"", b"0")}

    def as_text(cell: re.Match[bytes]) -> bytes:
        given, value = dict(ATTRIBUTE.findall(cell[1])), cell[3] or b""
        kind = given.get(b"t", b"n")
        placeholder = stale and cell[2] and (kind, value) == (b"n", b"0")
        if placeholder and column(cell) in calculated:
            reader.note("Some formulas were saved as 0. If that is wrong, recalculate the file.")
        elif placeholder or (cell[2] and not value and kind != b"str"):
            kind, value = b"e", UNCALCULATED.encode() + column(cell)
        width = digits.get(given.get(b"s", b"0"), 0)
        is_code = kind == b"n" and value.lstrip(b"-").isdigit() and (width or len(value) > 15)
        if kind != b"e" and not is_code:
            return cell[0]
        place = b' r="%s"' % given[b"r"] if b"r" in given else b""
        return b'<c%s t="str"><v>%s</v></c>' % (place, value.zfill(width) if is_code else value)

    return CELL.sub(as_text, xml)
