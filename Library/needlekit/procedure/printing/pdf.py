"""A `Report` as a PDF."""

import io
import unicodedata
from itertools import chain
from pathlib import Path
from typing import Any
from xml.sax.saxutils import escape

import matplotlib
from reportlab import platypus, rl_config
from reportlab.lib.styles import ParagraphStyle
from reportlab.lib.units import mm
from reportlab.pdfbase import pdfmetrics
from reportlab.pdfbase.ttfonts import TTFont

from needlekit import __version__
from needlekit.report import Block, Picture, Report, ReportTable, Text

PAGE = (210 * mm, 279 * mm)
"""A4's width and Letter's height, so that it prints unscaled on either."""
MARGIN = 15 * mm
WIDTH = PAGE[0] - 2 * MARGIN
PADDING = 6
REGULAR, BOLD = "DejaVuSans", "DejaVuSans-Bold"
"""matplotlib ships them, and they have far more alphabets than the fonts that are built into PDF."""

rl_config.useA85 = False  # Spelling the pictures out in ASCII took most of a report's time.
for _font in (REGULAR, BOLD):
    pdfmetrics.registerFont(TTFont(_font, Path(matplotlib.get_data_path(), "fonts", "ttf", f"{_font}.ttf")))
LETTERS = pdfmetrics.getFont(REGULAR).face.charToGlyph.keys() & pdfmetrics.getFont(BOLD).face.charToGlyph.keys()
LOST = "\N{REPLACEMENT CHARACTER}"


def _style(size: float, font: str = REGULAR, **more: Any) -> ParagraphStyle:
    return ParagraphStyle("", fontName=font, fontSize=size, leading=1.3 * size, **more)


STYLES = {
    "title": _style(16, BOLD, spaceAfter=6),
    "heading": _style(12, BOLD, spaceBefore=12, spaceAfter=4, keepWithNext=True),
    "answer": _style(11, BOLD, spaceBefore=8, spaceAfter=6),
    "paragraph": _style(9, spaceBefore=4, spaceAfter=4),
    "warning": _style(9, spaceBefore=10, spaceAfter=10, borderColor="#cc6600", borderWidth=1, borderPadding=3),
}
CAPTION, CELL, HEADER_CELL = _style(8, spaceAfter=8), _style(7.5), _style(7.5, BOLD)
FACT, FACT_NAME = _style(9), _style(9, BOLD)


def write_pdf(path: Path, report: Report) -> None:
    def draw_footer(canvas: Any, document: Any) -> None:
        line = _paragraph(f"Page {document.page} · {report.footer}", CELL)
        line.drawOn(canvas, MARGIN, MARGIN - 2 * mm - line.wrap(WIDTH, MARGIN)[1])

    frame = platypus.Frame(MARGIN, MARGIN, WIDTH, PAGE[1] - 2 * MARGIN, 0, 0, 0, 0)
    pages = [platypus.PageTemplate(frames=[frame], onPage=draw_footer)]
    about = {"title": report.title, "author": "", "subject": "", "creator": f"NeedleKit {__version__}"}
    with path.open("wb") as file:
        document = platypus.BaseDocTemplate(file, pagesize=PAGE, pageTemplates=pages, initialFontName=REGULAR, **about)
        document.build([each for block in _with_note_on_letters(report) for each in _flowables(block)])


def printable(text: str) -> str:
    """A letter that the font lacks, or that runs from right to left and would come out reversed, is marked as lost."""
    return "".join(
        each
        if each.isspace() or (ord(each) in LETTERS and unicodedata.bidirectional(each) not in ("R", "AL"))
        else LOST
        for each in unicodedata.normalize("NFC", text)
    )


def _with_note_on_letters(report: Report) -> list[Block]:
    texts = [report.footer]
    for block in report.blocks:
        if isinstance(block, ReportTable):
            texts += chain(*block.rows)
        else:
            texts.append(block.words if isinstance(block, Text) else block.caption)
    note = Text("warning", f"{LOST} stands for a letter that this PDF cannot show. The HTML report has every letter.")
    return [report.blocks[0], *[note] * (LOST in printable("".join(texts))), *report.blocks[1:]]


def _paragraph(text: str, style: ParagraphStyle) -> platypus.Paragraph:
    return platypus.Paragraph(escape(printable(text)).replace("\n", "<br/>"), style)


def _flowables(block: Block) -> list[platypus.Flowable]:
    if isinstance(block, Text):
        return [_paragraph(block.words, STYLES[block.kind])]
    if isinstance(block, Picture):
        picture = platypus.Image(io.BytesIO(block.content), WIDTH, PAGE[1] / 2, "proportional", hAlign="LEFT")
        picture.keepWithNext = True
        return [picture, _paragraph(block.caption, CAPTION)]
    return [_table(block)]


def _table(table: ReportTable) -> platypus.Table:
    if table.header:
        cells = [[(text, HEADER_CELL) for text in table.header], *([(t, CELL) for t in row] for row in table.rows)]
    else:
        cells = [[(name, FACT_NAME), (value, FACT)] for name, value in table.rows]
    everywhere = (0, 0), (-1, -1)
    style: list[tuple[Any, ...]] = [
        ("VALIGN", *everywhere, "TOP"),
        ("LEFTPADDING", *everywhere, 0),
        ("RIGHTPADDING", *everywhere, PADDING),
    ]
    if table.header:
        style.append(("LINEBELOW", *everywhere, 0.4, "#bbbbbb"))
    else:
        style += [("TOPPADDING", *everywhere, 0), ("BOTTOMPADDING", *everywhere, 1)]
    rows = [[_paragraph(*cell) for cell in row] for row in cells]
    widths = _column_widths(list(zip(*cells, strict=True)))
    return platypus.Table(rows, widths, style=style, repeatRows=int(bool(table.header)), splitInRow=1, hAlign="LEFT")


def _column_widths(columns: list[tuple[tuple[str, ParagraphStyle], ...]]) -> list[float]:
    """As a browser does it: each column has room for its longest word, and the rest goes to the longest lines."""

    def widest(separator: str | None) -> list[float]:
        return [
            PADDING
            + 1
            + max(
                pdfmetrics.stringWidth(part, style.fontName, style.fontSize)
                for text, style in column
                for part in text.split(separator) or [""]
            )
            for column in columns
        ]

    least, most = [min(width, WIDTH / 5) for width in widest(None)], [min(width, WIDTH) for width in widest("\n")]
    if sum(least) >= WIDTH:
        return [width * WIDTH / sum(least) for width in least]
    share = min((WIDTH - sum(least)) / max(sum(most) - sum(least), 1), 1)
    return [low + share * (high - low) for low, high in zip(least, most, strict=True)]
