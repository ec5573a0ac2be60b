"""Reports: a page of plain blocks, written as one self-contained, printable HTML file in which all text is escaped."""

import base64
import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from needlekit.files import write_text

if TYPE_CHECKING:
    from matplotlib.figure import Figure

STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; max-width: 60em; margin: 2em auto; padding: 0 1em; color: #111;
  overflow-wrap: break-word; }
h2 { break-after: avoid; }
.answer { font-size: 1.35em; font-weight: 600; }
.warning { border-left: 4px solid #c60; padding-left: .6em; }
table { border-collapse: collapse; margin: .6em 0; }
tr { break-inside: avoid; }
th, td { border-bottom: 1px solid #bbb; padding: .2em .9em .2em 0; text-align: left; white-space: pre-line; }
.facts th, .facts td { border: 0; padding-block: 0; vertical-align: top; }
figure { margin: 1em 0; break-inside: avoid; }
img { max-width: 100%; }
figcaption { color: #444; }
@media print { body { margin: 0; font-size: 10pt; } }
"""


@dataclass(frozen=True)
class Text:
    kind: Literal["title", "heading", "answer", "paragraph", "warning"]
    words: str


@dataclass(frozen=True)
class ReportTable:
    header: list[str]
    """Empty for a table of facts, in which the first cell of each row is its name."""
    rows: list[list[str]]


@dataclass(frozen=True)
class Picture:
    content: bytes
    media_type: str
    caption: str


Block = Text | ReportTable | Picture


class Report:
    def __init__(self, title: str, footer: str = "", style: str = "") -> None:
        """The footer is on every printed page. `style` is more CSS."""
        self.title, self.footer, self._style = title, footer, style
        self.blocks: list[Block] = [Text("title", title)]

    def heading(self, text: str) -> None:
        self.blocks.append(Text("heading", text))

    def answer(self, text: str) -> None:
        self.blocks.append(Text("answer", text))

    def paragraph(self, text: str) -> None:
        self.blocks.append(Text("paragraph", text))

    def warning(self, text: str) -> None:
        self.blocks.append(Text("warning", text))

    def table(self, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        self.blocks.append(ReportTable(list(header), [list(map(str, row)) for row in rows]))

    def facts(self, named: Iterable[tuple[str, str]]) -> None:
        self.table((), named)

    def picture(self, content: bytes, media_type: str, caption: str) -> None:
        self.blocks.append(Picture(content, media_type, caption))

    def figure(self, figure: "Figure", caption: str, dpi: int = 110, kind: Literal["png", "jpeg"] = "png") -> None:
        """JPEG suits a picture of a scan: it is smaller, and goes into a PDF as it is."""
        file, options = io.BytesIO(), {"quality": 92, "subsampling": 0} if kind == "jpeg" else {}
        figure.savefig(file, format=kind, dpi=dpi, pil_kwargs=options)
        self.picture(file.getvalue(), f"image/{kind}", caption)

    def write(self, path: Path) -> None:
        style = STYLE + self._style + (_footer_style(self.footer) if self.footer else "")
        write_text(path, html_page(self.title, style, "\n".join(map(_html, self.blocks))))


def html_page(title: str, style: str, body: str) -> str:
    head = f'<meta charset="utf-8"><title>{escape(title)}</title><style>{style}</style>'
    return f'<!doctype html>\n<html lang="en"><head>{head}</head><body>\n{body}\n</body></html>\n'


def _footer_style(footer: str) -> str:
    escaped = "".join(f"\\{ord(letter):06x}" for letter in footer)
    return (
        f'@page {{ font: 8pt system-ui, sans-serif; @bottom-left {{ content: "{escaped}"; }}'
        ' @bottom-right { content: "Page " counter(page) " of " counter(pages); } }'
    )


def _html(block: Block) -> str:
    def cells(tag: str, texts: Sequence[str]) -> str:
        return "".join(f"<{tag}>{escape(text)}</{tag}>" for text in texts)

    if isinstance(block, Picture):
        source, caption = f"data:{block.media_type};base64,{base64.b64encode(block.content).decode()}", block.caption
        return f'<figure><img src="{source}" alt="{escape(caption)}">{cells("figcaption", [caption])}</figure>'
    if isinstance(block, ReportTable) and block.header:
        rows = "".join(f"<tr>{cells('td', row)}</tr>" for row in block.rows)
        return f"<table><thead><tr>{cells('th', block.header)}</tr></thead>{rows}</table>"
    if isinstance(block, ReportTable):
        rows = "".join(f"<tr>{cells('th', row[:1])}{cells('td', row[1:])}</tr>" for row in block.rows)
        return f'<table class="facts">{rows}</table>'
    if block.kind in ("answer", "warning"):
        return f'<p class="{block.kind}">{escape(block.words)}</p>'
    return cells({"title": "h1", "heading": "h2", "paragraph": "p"}[block.kind], [block.words])
