"""scikit-learn's callbacks (from its version 1.9), which see the same tree of tasks as in GridSearchCV."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any


def has_callbacks(estimator: Any) -> bool:
    """Whether ``set_callbacks`` gave it any. scikit-learn has no public way to ask."""
    return bool(getattr(estimator, "_skl_callbacks", None))


@dataclass(frozen=True)
class Watched:
    """One task of a search, as its callbacks know it. Without a ``context``, nothing is watching."""

    search: Any = None
    context: Any = None

    def subtask(self, name: str, **settings: Any) -> "Watched":
        """A task inside this one. ``settings`` are those of ``CallbackContext.subcontext``."""
        return self if self.context is None else Watched(self.search, self.context.subcontext(name, **settings))

    @contextmanager
    def running(self, estimator: Any = None, X: Any = None, y: Any = None, weight: Any = None) -> Iterator[None]:
        """Call the hooks around a block, and hand the callbacks on to the ``estimator`` that it fits."""
        if self.context is None:
            yield
            return
        metadata = None if weight is None else {"sample_weight": weight}
        with nullcontext() if estimator is None else self.context.propagate_callback_context(estimator):
            self.context.call_on_fit_task_begin(estimator=self.search, X=X, y=y, metadata=metadata)
            try:
                yield
            finally:
                self.context.call_on_fit_task_end(estimator=self.search, X=X, y=y, metadata=metadata)
