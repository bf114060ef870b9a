"""A page of HTML in one file, from sections. All text is escaped here, and nothing is fetched."""

import html
import io
import re
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

import matplotlib
from matplotlib.figure import Figure

from rootmesh.report import asset
from rootmesh.text import printable

_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"
_NUMBER = re.compile(r"[-+−]?[\d.,]+(e[-+]?\d+)?%?")

Tone = Literal["good", "doubtful", "bad"]


class Section(NamedTuple):
    title: str
    markup: str
    wide: bool = False
    """Whether it takes a whole row. The others stand in pairs."""


def page(title: str, sections: Sequence[Section]) -> str:
    return (
        '<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">\n'
        f'<link rel="icon" href="data:,">\n<title>{escaped(title)}</title>\n</head>\n'
        f'<body style="margin: 0; background: #f4f5f7">\n{fragment(title, sections)}\n'
        "</body>\n</html>\n"
    )


def fragment(title: str, sections: Sequence[Section]) -> str:
    """The page's content and its styles, which touch nothing around it."""
    cards = "\n".join(
        f'<section class="{"wide" if section.wide else "half"}">'
        + (f"<h2>{escaped(section.title)}</h2>" if section.title else "")
        + f"{section.markup}</section>"
        for section in sections
    )
    return (
        f"<style>{asset('page.css')}</style>\n"
        f'<main class="rootmesh">\n<h1>{escaped(title)}</h1>\n{cards}\n</main>'
    )


def figure_section(title: str, figure: Figure, caption: str = "") -> Section:
    return Section(title, _svg(figure, title) + _caption(caption))


def table_section(
    title: str,
    header: Sequence[str],
    rows: Iterable[Sequence[str]],
    caption: str = "",
    wide: bool = True,
) -> Section:
    """A table of text cells. Columns of numbers are set flush right."""
    rows = list(rows)
    classes = [
        ' class="number"' if all(_NUMBER.fullmatch(row[n] or "0") for row in rows) else ""
        for n in range(len(header))
    ]

    def line(tag: str, cells: Sequence[str]) -> str:
        pairs = zip(classes, cells, strict=True)
        return "<tr>" + "".join(f"<{tag}{c}>{escaped(text)}</{tag}>" for c, text in pairs) + "</tr>"

    lines = line("th", header) + "".join(line("td", row) for row in rows)
    table = f'<div class="scrolls"><table>{lines}</table></div>'
    return Section(title, table + _caption(caption), wide)


def facts_section(title: str, facts: Mapping[str, str], wide: bool = False) -> Section:
    pairs = "".join(f"<dt>{escaped(k)}</dt><dd>{escaped(v)}</dd>" for k, v in facts.items())
    return Section(title, f"<dl>{pairs}</dl>", wide)


def text_section(title: str, paragraphs: Iterable[str], wide: bool = True) -> Section:
    return Section(title, "".join(f"<p>{escaped(text)}</p>" for text in paragraphs), wide)


def verdict_section(headline: str, reason: str, tone: Tone) -> Section:
    markup = f'<p class="verdict {tone}"><b>{escaped(headline)}</b> {escaped(reason)}</p>'
    return Section("", markup, wide=True)


def escaped(text: str) -> str:
    return html.escape(printable(text))


def _caption(text: str) -> str:
    return f'<p class="caption">{escaped(text)}</p>' if text else ""


def _svg(figure: Figure, title: str) -> str:
    buffer = io.StringIO()
    # Text stays text: it is smaller, and the browser has the letters that Matplotlib's font lacks.
    settings = matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "rootmesh"})
    with settings, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        figure.savefig(buffer, format="svg", metadata=metadata, bbox_inches=None)
    drawing = buffer.getvalue().partition("<svg")[2]
    drawing = re.sub(r"<style.*?</style>", "", drawing, flags=re.DOTALL)
    drawing = re.sub(r"<(?:path|use|g|text) [^>]*>", lambda tag: _shortened(tag[0]), drawing)
    drawing = re.sub(r">\n\s*<", "><", drawing)
    return f'<svg role="img" aria-label="{escaped(title)}"{drawing}'


def _shortened(tag: str) -> str:
    """An SVG tag without its generated id, its fonts, and the digits that no screen can show."""
    tag = re.sub(r'(?<=^<g) id="[^"]*"| font-family:[^;"]*;?', "", tag)
    return re.sub(r"(\.\d\d)\d+", r"\1", re.sub(r"\s+", " ", tag))
