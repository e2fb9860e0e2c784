"""Small tables that read well in a terminal and in a notebook. Every cell is shown as plain text."""

import re
import sys
from collections.abc import Callable, Sequence
from html import escape
from unicodedata import combining, east_asian_width

Cells = Sequence[Sequence[str]]

_IN_ASCII = str.maketrans(
    {"²": "^2", "³": "^3", "ᵀ": "^T", "⁺": "+", "⁻": "-", "₀": "0", "₁": "1", "₂": "2", "½": "(1/2)", "∞": "inf"}
    | {"·": "*", "×": "x", "−": "-", "–": "-", "±": "+/-", "≤": "<=", "≥": ">=", "‖": "||", "√": "sqrt", "…": "..."}
    | {"α": "alpha", "β": "beta", "γ": "gamma", "δ": "delta", "ε": "epsilon", "θ": "theta", "λ": "lambda"}
    | {"ν": "nu", "ξ": "xi", "π": "pi", "σ": "sigma", "φ": "phi", "Σ": "sum ", "Φ": "Phi"}
    | {"η": "eta", "ζ": "zeta", "κ": "kappa", "μ": "mu", "ρ": "rho", "τ": "tau", "¼": "(1/4)", "ᵢ": "_i", "ⱼ": "_j"}
    | {"₃": "3", "₄": "4", "¹": "1", "⊙": ".*", "∈": "in", "∂": "d", "∇": "grad", "⪰": ">>"}
)


class Report:
    """A title, a table whose first row is its header, and notes below it."""

    def _layout(self) -> tuple[str, Cells, Sequence[str]]:
        raise NotImplementedError

    def __repr__(self) -> str:
        return self._text(for_stdout)

    def __str__(self) -> str:
        """``print`` may write to a file of any encoding, so symbols are spelled out. Words of other scripts stay."""
        return self._text(lambda text: plain if (plain := text.translate(_IN_ASCII)).isascii() else for_stdout(text))

    def _text(self, spell: Callable[[str], str]) -> str:
        title, cells, notes = self._layout()
        cells = [[spell(printable(text)) for text in row] for row in cells]
        widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
        lines = [_text_row(row, widths) for row in cells]
        return "\n".join([spell(printable(title)), *lines, *map(spell, map(printable, notes))])

    def _repr_html_(self) -> str:
        title, cells, notes = self._layout()
        head = _html_row(cells[0], "th")
        body = "".join(_html_row(row, "td") for row in cells[1:])
        paragraphs = "".join(f"<p>{_html_text(note)}</p>" for note in notes)
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{_html_text(title)}</b></p>'
            f'<table style="margin-left:0"><thead>{head}</thead><tbody>{body}</tbody></table>'
            f"{paragraphs}</div>"
        )


def printable(text: str) -> str:
    """The text on one line, with a space for each character that would steer a terminal."""
    return "".join(character if character.isprintable() else " " for character in text)


def for_stdout(text: str) -> str:
    """The text as it is if standard output can encode it. If not, symbols are spelled out and the rest is escaped."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    if text.encode(encoding, "replace").decode(encoding) == text:
        return text
    return text.translate(_IN_ASCII).encode(encoding, "backslashreplace").decode(encoding)


def _width(text: str) -> int:
    """The columns that a terminal needs: two for a Chinese or Japanese character, none for an accent."""
    return sum(1 + (east_asian_width(c) in ("W", "F")) for c in text if not combining(c))


def _text_row(row: Sequence[str], widths: Sequence[int]) -> str:
    """The first cell flush left, and the others flush right."""
    gaps = [" " * (width - _width(text)) for text, width in zip(row, widths, strict=True)]
    numbers = [gap + text for gap, text in zip(gaps[1:], row[1:], strict=True)]
    return "  ".join(["", row[0] + gaps[0], *numbers]).rstrip()


def _html_row(row: Sequence[str], tag: str) -> str:
    cells = [
        f'<{tag} style="text-align:{"right" if k else "left"}">{_html_text(text)}</{tag}>' for k, text in enumerate(row)
    ]
    return f"<tr>{''.join(cells)}</tr>"


def _html_text(text: str) -> str:
    """Text that neither the browser nor MathJax will interpret. MathJax finds no formula across a tag."""
    return re.sub(r"[$\\]", r"<span>\g<0></span>", escape(printable(text)))
