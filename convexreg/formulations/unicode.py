"""The LaTeX that this package writes, as plain text for a terminal."""

import re
import unicodedata
from collections.abc import Iterator

TOKEN = re.compile(r"\\text\{([^}]*)\}|\\[A-Za-z]+|\\.|.", re.DOTALL)
COMMANDS = {
    **dict.fromkeys(["left", "right", "operatorname", "mathbf", "mathbb", "mathcal"], ""),
    **{"le": "≤", "ge": "≥", "succeq": "⪰", "in": "∈", "top": "ᵀ", "sum": "Σ", "infty": "∞", "sqrt": "√"},
    **{"cdot": "·", "times": "×", "odot": "⊙", "partial": "∂", "nabla": "∇", "varepsilon": "ε", "lambda": "λ"},
    **{"lVert": "‖", "rVert": "‖", "lvert": "|", "rvert": "|", "langle": "⟨", "rangle": "⟩", "Lambda": "Λ"},
    **{"log": "log", "exp": "exp", ",": " ", ";": "", "quad": " ", "backslash": "\\", "wedge": "^", "sim": "~"},
}
OPENING, CLOSING = ("(", r"\lVert", r"\lvert", r"\langle"), (")", r"\rVert", r"\rvert", r"\rangle")
SCRIPTS = {
    "^": dict(zip("0123456789+-*ᵀ^", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻*ᵀ^", strict=True)),
    "_": dict(zip("0123456789ij∞", "₀₁₂₃₄₅₆₇₈₉ᵢⱼ∞", strict=True)),
}


def as_text(latex: str) -> str:
    r"""One formula in Unicode.

    Examples
    --------
    >>> as_text(r"w = \frac{1}{2} \, X^{\top} \, ( \alpha - \alpha^{*} )")
    'w = ½ Xᵀ (α − α*)'
    """
    return _group(TOKEN.finditer(latex)).strip()


def problem_text(latex: str) -> str:
    """The objective and the constraints of a problem's display, in columns."""
    rows = [
        [as_text(cell) for cell in re.split(r"(?<!\\)&+", line.removesuffix(r" \\"))]
        for line in latex.split("\n")[1:-1]
    ]
    rows = [rows[0], *(row for row in rows if len(row) == 3)]
    width = max((len(row[1]) for row in rows[1:]), default=0)
    return "\n".join("  ".join([row[0].ljust(10), row[1].ljust(width), *row[2:]]).rstrip() for row in rows)


def _group(tokens: Iterator[re.Match[str]]) -> str:
    """The text up to the brace that closes the present group."""
    text, tight = "", False
    for match in tokens:
        token = match[0]
        if token == "}":
            break
        if token in (" ", r"\,", r"\quad"):
            text += "" if tight or text.endswith(" ") else " "
            continue
        text, tight = text.rstrip() if token in CLOSING else text, token in OPENING
        text += match[1] if match[1] is not None else _piece(token, tokens)
    return text


def _piece(token: str, tokens: Iterator[re.Match[str]]) -> str:
    if token == "{":
        return _group(tokens)
    if token in SCRIPTS:
        script = _piece(next(tokens)[0], tokens).replace("−", "-")
        small = SCRIPTS[token]
        return "".join(map(small.__getitem__, script)) if set(script) <= set(small) else token + _as_one(script)
    if token == r"\frac":
        top, bottom = (_as_one(_piece(next(tokens)[0], tokens)) for _ in range(2))
        return {"1/2": "½", "1/4": "¼"}.get(f"{top}/{bottom}", f"{top}/{bottom}")
    if token == r"\sqrt":
        return "√" + _as_one(_piece(next(tokens)[0], tokens))
    if not token.startswith("\\"):
        return token.replace("-", "−")
    if (name := token[1:]) in COMMANDS or not name.isalpha():
        return COMMANDS.get(name, name)
    return unicodedata.lookup(f"GREEK {'SMALL' if name.islower() else 'CAPITAL'} LETTER {name.upper()}")


def _as_one(text: str) -> str:
    return f"({text})" if re.search(r"[ ,:]", text) else text
