"""The questions that are answered by fitting again."""

from .base import Model


class Refitting(Model):
    """Paths, left-out fits and prediction intervals."""
