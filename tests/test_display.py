"""Reports print on a stream of any encoding."""

import io
from contextlib import redirect_stdout

import pytest

import convexreg as cr

from .cases import table

frame, target = table()
frame = frame.set_axis(["größe", "年齢", "x"], axis=1)
BASIS = [cr.basis.Polynomial(1), cr.basis.Fourier(12, columns="x")]


def printed(report, encoding):
    with redirect_stdout(io.TextIOWrapper(io.BytesIO(), encoding)) as stream:
        print(report)
        print(repr(report))
    stream.seek(0)
    return stream.read()


@pytest.mark.parametrize(
    "encoding, names",
    [
        ("ascii", [r"gr\xf6\xdfe", r"\u5e74\u9f62"]),
        ("cp1252", ["größe", r"\u5e74\u9f62"]),
        ("utf-8", ["größe", "年齢"]),
    ],
)
def test_a_summary_keeps_the_names_that_the_stream_can_show(encoding, names):
    lines = printed(cr.LeastSquares(BASIS).fit(frame, target).summary(), encoding).splitlines()
    assert [line.split()[0] for line in lines[3:7]] == [*names, "x", "sin(2pi*x/12)"]
    assert len({len(line) for line in lines[1:8] if "年" not in line}) == 1


def test_checks_and_certificates_print_in_ascii():
    model = cr.SVR(kernel="linear", constraints=lambda v: {"β ≥ 0": v.coef >= 0}).fit(frame, target)
    assert "checks passed" in printed(model.verify(), "ascii")
    assert "gap" in printed(model.certificate_, "ascii")


def test_our_own_symbols_suit_a_file_that_is_narrower_than_the_terminal():
    summary = cr.LeastSquares(BASIS[1:]).fit(frame, target).summary()
    with redirect_stdout(io.StringIO()):
        assert str(summary).isascii()
        assert "sin(2π·x/12)" in repr(summary)
