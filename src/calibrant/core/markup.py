"""Plain HTML for notebooks, which style it themselves."""

from collections.abc import Iterable
from html import escape


def paragraph(heading: str, text: str = "") -> str:
    return f"<p><strong>{_inert(heading)}</strong> {_inert(text)}</p>"


def table(header: Iterable[str], rows: Iterable[Iterable[object]]) -> str:
    def line(tag: str, cells: Iterable[object]) -> str:
        return "<tr>" + "".join(f'<{tag} style="text-align:left">{_inert(cell)}</{tag}>' for cell in cells) + "</tr>"

    return (
        f"<table><thead>{line('th', header)}</thead><tbody>{''.join(line('td', row) for row in rows)}</tbody></table>"
    )


def framed(page: str, title: str) -> str:
    """A whole page, whose styles must not reach the notebook."""
    size = "width:100%;height:40em;border:0"
    return f'<iframe sandbox title="{escape(title)}" style="{size}" srcdoc="{escape(page)}"></iframe>'


def _inert(text: object) -> str:
    # A notebook typesets whatever stands between two dollar signs of one text node.
    return escape(str(text)).replace("$", "<span>$</span>")
