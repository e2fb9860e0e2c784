"""Small tables that read well in a terminal and in a notebook. Every cell is shown as plain text."""

from collections.abc import Sequence
from html import escape

Cells = Sequence[Sequence[str]]


class Report:
    """A title, a table whose first row is its header, and notes below it."""

    def _layout(self) -> tuple[str, Cells, Sequence[str]]:
        raise NotImplementedError

    def __repr__(self) -> str:
        title, cells, notes = self._layout()
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        lines = [
            "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip()
            for row in cells
        ]
        return "\n".join([title, *(f"  {line}" for line in lines), *notes])

    def _repr_html_(self) -> str:
        title, cells, notes = self._layout()

        def row(texts: Sequence[str], tag: str) -> str:
            sides = ["left"] + ["right"] * (len(texts) - 1)
            pairs = zip(texts, sides, strict=True)
            return (
                "<tr>"
                + "".join(f'<{tag} style="text-align:{s}">{_plain(t)}</{tag}>' for t, s in pairs)
                + "</tr>"
            )

        body = "".join(row(texts, "td") for texts in cells[1:])
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{_plain(title)}</b></p>'
            f'<table style="margin-left:0"><thead>{row(cells[0], "th")}</thead><tbody>{body}</tbody></table>'
            + "".join(f"<p>{_plain(note)}</p>" for note in notes)
            + "</div>"
        )


def _plain(text: str) -> str:
    """Text that neither the browser nor MathJax will interpret."""
    return escape(text).replace("$", "<span>$</span>")
