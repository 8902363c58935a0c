"""The frame of the HTML pages that we write."""

from html import escape
from pathlib import Path

from ..runtime.outputs import NOTICE, write

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1c1c1c; max-width: 1250px; margin: 2em auto; padding: 0 1em }
h2 { margin: 1.8em 0 .3em } p { max-width: 85ch } img { max-width: 100% }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; display: block; overflow-x: auto }
th, td { padding: .25em .7em; text-align: right; white-space: nowrap; border-bottom: 1px solid #ddd }
th { border-color: #444 } th:first-child, td:first-child { text-align: left }
figure { display: inline-block; margin: 0 .8em .8em 0 } .failed { color: #a11 }
h3 { margin: 1.4em 0 .2em } .viewer { display: block; margin: 0 0 2.5em } .viewer input { width: 100% }
.viewer div { overflow: hidden; background: #000 } .viewer img { display: block; width: 100% }
.viewer header { display: flex } .viewer header span { flex: 1; text-align: center; font-size: 90% }
"""


def write_page(path: Path, title: str, body: list[str]) -> None:
    """`title` is text, and `body` is HTML."""
    head = f'<meta charset="utf-8"><meta name="viewport" content="width=device-width"><title>{escape(title)}</title>'
    parts = [f'<!doctype html><html lang="en">{head}<style>{_STYLE}</style><h1>{escape(title)}</h1>', *body]
    write(path, "\n".join([*parts, f"<p>{NOTICE}</p></html>\n"]))
