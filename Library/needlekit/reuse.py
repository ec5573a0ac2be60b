"""Caches results by the identity of their arguments, for the parts of a case's state that have not changed."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from functools import wraps
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])
_KEPT: list[OrderedDict[Hashable, Any]] = []


def _key(value: Any) -> Hashable:
    if type(value) is tuple:
        return tuple(map(_key, value))
    return value if isinstance(value, str | bytes | int | float) else (id, id(value))


def is_same(first: Any, second: Any) -> bool:
    """Whether two values are the very same object, equal numbers or text, or tuples of such values."""
    return _key(first) == _key(second)


def reusing(count: int) -> Callable[[Function], Function]:
    """Like `lru_cache`, for arguments that hold arrays. They are never changed in place, so identity is enough."""

    def decorate(function: Function) -> Function:
        kept: OrderedDict[Hashable, Any] = OrderedDict()
        _KEPT.append(kept)

        @wraps(function)
        def reuse(*arguments: Any) -> Any:
            if (key := _key(arguments)) not in kept:
                # The arguments are kept too, so that no other object is given their identities.
                kept[key] = function(*arguments), arguments
                if len(kept) > count:
                    kept.popitem(last=False)
            kept.move_to_end(key)
            return kept[key][0]

        return cast(Function, reuse)

    return decorate


def forget_reused() -> None:
    """Empty every cache. It is called when a case is closed, so that nothing of the patient stays in memory."""
    for kept in _KEPT:
        kept.clear()
