"""What the tests of freehand cases share."""

import re
from functools import cache

from needlekit.planning.abdomen import LESION_RAS, demo_abdomen
from needlekit.planning.gun import Gun
from needlekit.procedure import actions
from needlekit.procedure.owner import Procedure
from needlekit.procedure.state import Equipment
from needlekit.procedure.steps import next_step
from needlekit.procedure.work import finish_work
from procedure import tiny
from procedure.patients import series, settle

OF_THE_PROSTATE = re.compile(r"prostate|gland|\bholes?\b|template|z-frame|urethra", re.IGNORECASE)
GUN = Gun(confirmed=True)
abdomen = cache(demo_abdomen)


def freehand_case(scan, path=None):
    procedure = Procedure.new(Equipment(gun=GUN, guide_kind="freehand"))
    if path:
        procedure.keep_in(path)
    planning = procedure.receive(series(1, "t1_vibe"), scan)
    finish_work(procedure)
    return procedure, planning.id


def said(rankings):
    settle(rankings)
    prompt = next_step(rankings)
    words = f"{prompt.sentence} {prompt.detail}"
    assert not OF_THE_PROSTATE.search(words), words
    return words


def with_lesion():
    """The generated abdomen, with its scan and skin confirmed. Returns the case, and its scan's and target's IDs."""
    procedure, planning = freehand_case(abdomen().scan)
    procedure.do(actions.ConfirmScan(planning), actions.CheckSkin())
    return procedure, planning, tiny.add_target(procedure, planning, LESION_RAS)
