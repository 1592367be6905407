"""An account as one HTML file that needs no network."""

import base64
import hashlib
from collections.abc import Iterator

import plotly.io
import plotly.offline

from ui.charts.style import CONFIG, Figure
from ui.report.contents import Account, title_block
from ui.report.markup import Html, Section, asset, heading, tag


def document(account: Account) -> bytes:
    scripts = [plotly.offline.get_plotlyjs(), asset("page.js")]
    # The browser runs these two scripts alone, and fetches nothing.
    allowed = " ".join(map(_hash, scripts))
    policy = f"default-src 'none'; style-src 'unsafe-inline'; img-src data: blob:; script-src {allowed}"
    body = tag(
        "main",
        title_block(account.title, account.subtitle),
        *(tag("section", *_parts(each)) for each in account.sections),
    )
    lines = [
        '<!doctype html><html lang="en"><head><meta charset="utf-8">',
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        tag("title", account.title),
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
        yield part if isinstance(part, Html) else _chart(part)


def _chart(figure: Figure) -> Html:
    content = plotly.io.json.to_json_plotly(figure.to_dict() | {"config": CONFIG}).replace("<", "\\u003c")
    return Html(
        f'<div class="evo-chart" style="height:{figure.layout.height}px"></div>'
        f'<script class="evo-figure" type="application/json">{content}</script>'
    )


def _hash(script: str) -> str:
    as_parsed = script.replace("\r\n", "\n")
    return f"'sha256-{base64.b64encode(hashlib.sha256(as_parsed.encode()).digest()).decode()}'"
