"""A cached property without the lock that Python 3.11 shares between all instances of a class.

With that lock, a fit in one thread would wait while another thread factors its own data.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from functools import cached_property
else:

    class cached_property:
        def __init__(self, function: Callable[..., object]) -> None:
            self.function = function
            self.__doc__ = function.__doc__

        def __get__(self, instance: object, owner: type | None = None) -> object:
            if instance is None:
                return self
            value = instance.__dict__[self.function.__name__] = self.function(instance)
            return value


__all__ = ["cached_property"]
