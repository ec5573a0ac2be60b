"""The steps of a procedure, and what is said at one."""

from dataclasses import dataclass
from enum import IntEnum


class Step(IntEnum):
    PATIENT, GUIDE, ANATOMY, TARGETS, NEEDLES, REPORT = range(6)


@dataclass(frozen=True)
class Prompt:
    step: Step
    sentence: str
    detail: str = ""
    is_warning: bool = False


def joined(*sentences: str) -> str:
    return " ".join(filter(None, sentences))
