"""Run one case, watch for anything it should not do, and give its verdict."""

import ctypes
import os
import sys
import tempfile
import time
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

import convexreg as cr

from .cases import Case
from .claims import NoOracle, Wrong
from .judge import judge
from .programs import Program, judge_program

VERDICTS = ("right", "refused", "wrong", "crash", "no oracle")


class Noise(Exception):
    """Something was printed, or an unexpected warning given."""


@dataclass(frozen=True)
class Outcome:
    """``alarm`` is None unless verify() was called on a right answer, and then empty unless it objected.

    Of its ``seconds`` of processor time, convexreg's answer took ``solving``, for data of ``size`` numbers.
    """

    verdict: str
    detail: str = ""
    trace: str = ""
    alarm: str | None = None
    seconds: float = 0.0
    solving: float = 0.0
    size: int = 0


def _flush() -> None:
    sys.stdout.flush()
    sys.stderr.flush()
    if os.name == "posix":
        ctypes.CDLL(None).fflush(None)


@contextmanager
def silence_required() -> Iterator[None]:
    """Raise ``Noise`` afterwards on a warning that the data do not call for, or on any output, even from C."""
    _flush()
    saved = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
    with tempfile.TemporaryFile("a+", errors="replace") as file, warnings.catch_warnings(record=True) as given:
        warnings.simplefilter("always")
        for category in (cr.RankWarning, cr.WideTubeWarning):
            warnings.simplefilter("ignore", category)
        try:
            for descriptor in saved:
                os.dup2(file.fileno(), descriptor)
            with redirect_stdout(file), redirect_stderr(file):
                yield
        finally:
            _flush()
            for descriptor, original in saved.items():
                os.dup2(original, descriptor)
                os.close(original)
        file.seek(0)
        if printed := file.read():
            raise Noise(f"printed {printed[:200]!r}")
        if given:
            place = f"{os.path.basename(given[0].filename)}:{given[0].lineno}"
            raise Noise(f"{given[0].category.__name__} at {place}: {given[0].message}")


def _failure(verdict: str, error: BaseException) -> Outcome:
    name = "" if isinstance(error, Wrong | NoOracle | Noise) else f"{type(error).__name__}: "
    return Outcome(verdict, name + " ".join(str(error).split()), "".join(traceback.format_exception(error)))


def _of_error(case: Case, error: Exception) -> Outcome:
    claims = {"InfeasibleError": "infeasible", "UnboundedError": "unbounded"}
    if claim := claims.get(type(error).__name__):
        return Outcome("right") if claim == case.expected else _failure("wrong", error)
    return _failure("refused", error)


def _alarm(model: Any) -> str:
    with silence_required():
        try:
            report = model.verify()
        except (cr.ConvergenceError, cr.TooLargeError) as error:
            return f"verify() raised {error!r}"
    return "" if report.ok else "verify() failed: " + "; ".join(report.table.index[~report.table["ok"]])


def _answer(case: Case) -> Any:
    with silence_required():
        try:
            return case.run()
        except (cr.ConvergenceError, cr.TooLargeError, cr.InfeasibleError) as error:
            return error


def _outcome(case: Case, answer: Any) -> Outcome:
    if isinstance(answer, Exception):
        return _of_error(case, answer)
    if case.expected != "optimal":
        raise Wrong(f"it gave an answer to a problem that is {case.expected}")
    with np.errstate(all="ignore"):
        (judge_program if isinstance(case, Program) else judge)(case, answer)
    return Outcome("right", alarm=_alarm(answer) if case.verify else None)


def examine(case: Case) -> Outcome:
    start, solving = time.process_time(), 0.0
    try:
        answer = _answer(case)
        solving = time.process_time() - start
        outcome = _outcome(case, answer)
    except Wrong as error:
        outcome = _failure("wrong", error)
    except NoOracle as error:
        outcome = _failure("no oracle", error)
    except Exception as error:
        outcome = _failure("crash", error)
    return replace(outcome, seconds=time.process_time() - start, solving=solving, size=case.size)
