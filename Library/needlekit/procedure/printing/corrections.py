"""What was changed after it had been recorded. The journal keeps all of it."""

import math
from collections.abc import Iterator

import numpy as np

from needlekit.procedure.actions import (
    AcceptNeedle,
    Action,
    CorrectPatient,
    EnterPathology,
    LabelJar,
    ReopenCase,
    StrikeCore,
    TakeCore,
    Undo,
)
from needlekit.procedure.journal import Entry, undone_entries
from needlekit.procedure.line_words import line_name
from needlekit.procedure.printing.identity import patient_line, written_time
from needlekit.procedure.record import Insertion
from needlekit.procedure.state import State
from needlekit.procedure.view import target_names


def corrections(journal: list[Entry]) -> Iterator[tuple[str, str]]:
    """The time of each correction, and a sentence that describes it."""
    state, undone = State(), undone_entries(journal)
    for number, entry in enumerate(journal):
        for action in () if number in undone else entry.actions:
            after = action.apply(state, entry.time)
            if isinstance(action, Undo):
                old = journal[action.entries[0]]
                what, when = what_is_undone(state, old.actions[0]), written_time(state, old.time)
                yield entry.time, f"Undone: {what}, from {when}."
            elif sentence := _change(state, action, after):
                yield entry.time, sentence
            state = after


def what_is_undone(state: State, action: Action) -> str:
    """Such as "the core (jar 2 Lesion)"."""
    subject = ""
    if isinstance(action, TakeCore):
        subject = f" (jar {action.core.jar})"
    elif isinstance(action, AcceptNeedle):
        subject = f" ({state.scan(action.insertion.scan_id).name})"
    elif isinstance(action, StrikeCore | LabelJar | EnterPathology):
        subject = "".join(f" (jar {core.jar})" for core in state.cores if core.id == action.core_id)
    return action.undoing + subject


def _change(before: State, action: Action, after: State) -> str:
    if isinstance(action, CorrectPatient):
        return f"The patient's details were corrected at the scanner. They were: {patient_line(before)}."
    if isinstance(action, StrikeCore):
        core = before.core(action.core_id)
        return f"Struck from the record: the core in jar {core.jar}."
    if isinstance(action, LabelJar) and (old_jar := before.core(action.core_id).jar) != action.jar.strip():
        return f"Jar {old_jar} was relabelled {after.core(action.core_id).jar}."
    if isinstance(action, EnterPathology):
        core, new = before.core(action.core_id), action.pathology
        if core.pathology and core.pathology != new:
            return (
                f"The result for jar {core.jar} was {'changed' if new else 'cleared'}. It was: {core.pathology.words}."
            )
    if isinstance(action, AcceptNeedle) and (old := before.insertion_in(action.insertion.scan_id)):
        again = f"The needle in {before.scan(old.scan_id).name} was accepted again."
        return " ".join([again, *_needle_changes(before, old, action.insertion)])
    return "The case was reopened." if isinstance(action, ReopenCase) and before.closed else ""


def _needle_changes(before: State, old: Insertion, new: Insertion) -> Iterator[str]:
    if old.target_id != new.target_id:
        yield f"It had been for {target_names(before)[old.target_id]}."
    if old.line.label != new.line.label:
        yield f"It had been from {line_name(old.line)}."
    if not np.array_equal(old.needle.path_ras, new.needle.path_ras):
        moved_mm = math.dist(old.needle.path_ras[-1], new.needle.path_ras[-1])
        yield f"It was marked anew, and its tip moved {moved_mm:.1f} mm."
    if old.needle.stylet_out != new.needle.stylet_out:
        yield f"Its stylet had been recorded as {'out' if old.needle.stylet_out else 'in'}."
    if old.needle.bevel_deg != new.needle.bevel_deg:
        yield "Its bevel's direction was changed."
