"""What a small case says next."""

from needlekit.procedure.rankings import Rankings
from needlekit.procedure.steps import next_step
from procedure import tiny


def prompt(procedure):
    tiny.rank_straight(rankings := Rankings(procedure))
    return next_step(rankings)


def gives_advice(procedure):
    said = prompt(procedure)
    return any(words in said.sentence + said.detail for words in (", depth ", "Chance "))


def with_target(path=None, gun=None):
    procedure, planning = tiny.ready(path, gun)
    target = tiny.add_target(procedure, planning)
    assert gives_advice(procedure)
    return procedure, planning, target
