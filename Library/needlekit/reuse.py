"""Keeps what was derived from unchanged parts of a state."""

from collections import deque
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])
_KEPT: list[deque[Any]] = []


def is_same(first: Any, second: Any) -> bool:
    """The very same object, an equal number or text, or tuples of such."""
    if type(first) is tuple and type(second) is tuple:
        return len(first) == len(second) and all(map(is_same, first, second))
    return first is second or (isinstance(first, str | bytes | int | float) and first == second)


def reusing(count: int) -> Callable[[Function], Function]:
    """Like `lru_cache`, for arguments that hold arrays. They are never changed in place, so identity is enough."""

    def decorate(function: Function) -> Function:
        kept: deque[tuple[tuple[Any, ...], Any]] = deque(maxlen=count)
        _KEPT.append(kept)

        @wraps(function)
        def reuse(*arguments: Any) -> Any:
            for index, (earlier, result) in enumerate(kept):
                if is_same(earlier, arguments):
                    del kept[index]
                    kept.appendleft((earlier, result))
                    return result
            kept.appendleft((arguments, result := function(*arguments)))
            return result

        return cast(Function, reuse)

    return decorate


def forget_reused() -> None:
    """When a case is closed, so that nothing of the patient stays in memory."""
    for kept in _KEPT:
        kept.clear()
