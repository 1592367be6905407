"""A report as one HTML file that needs no network."""

import base64
import hashlib
from collections.abc import Iterator

import plotly.io
import plotly.offline

from ui.charts.style import CONFIG, Figure
from ui.report.html import Html, asset, heading, render, tag, title_block
from ui.sections.model import HtmlPart, Report, Section


def document(report: Report) -> bytes:
    scripts = [plotly.offline.get_plotlyjs(), asset("page.js")]
    # The browser runs these two scripts alone, and fetches nothing.
    allowed = " ".join(map(_hash, scripts))
    policy = f"default-src 'none'; style-src 'unsafe-inline'; img-src data: blob:; script-src {allowed}"
    body = tag(
        "main",
        title_block(report.title, report.subtitle),
        *(tag("section", *_parts(each)) for each in report.sections),
    )
    lines = [
        '<!doctype html><html lang="en"><head><meta charset="utf-8">',
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        tag("title", report.title),
        f"<style>{asset('page.css')}{asset('sections.css')}</style></head><body>",
        body,
        *(f"<script>{script}</script>" for script in scripts),
        "</body></html>",
    ]
    return "\n".join(lines).encode()


def _parts(section: Section) -> Iterator[Html]:
    if section.title:
        yield heading(section.title, section.note)
    for part in section.parts:
        yield render(part) if isinstance(part, HtmlPart) else _chart(part)


def _chart(figure: Figure) -> Html:
    content = plotly.io.json.to_json_plotly(figure.to_dict() | {"config": CONFIG}).replace("<", "\\u003c")
    return Html(
        f'<div class="evo-chart" style="height:{figure.layout.height}px"></div>'
        f'<script class="evo-figure" type="application/json">{content}</script>'
    )


def _hash(script: str) -> str:
    as_parsed = script.replace("\r\n", "\n")
    return f"'sha256-{base64.b64encode(hashlib.sha256(as_parsed.encode()).digest()).decode()}'"
