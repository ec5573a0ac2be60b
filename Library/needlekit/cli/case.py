"""`needlekit case`"""

import argparse
import sys
from dataclasses import replace
from pathlib import Path

from needlekit.cli.output import Output, columns, show_progress
from needlekit.cli.site_shared import add_own_site
from needlekit.errors import InputError, explain
from needlekit.procedure import needles
from needlekit.procedure.actions import CloseCase, Describe, LabelJar, ReopenCase, StrikeCore
from needlekit.procedure.owner import Procedure
from needlekit.procedure.pathology_table import results_to_enter
from needlekit.procedure.printing import rows
from needlekit.procedure.printing.corrections import corrections
from needlekit.procedure.printing.identity import footer
from needlekit.procedure.printing.report_folder import check_report_folder, replacing_report
from needlekit.procedure.printing.tables import core_numbers, core_rows, needle_rows
from needlekit.procedure.rankings import Rankings
from needlekit.procedure.record import Core
from needlekit.procedure.state import State
from needlekit.procedure.steps import next_step
from needlekit.procedure.view import target_names
from needlekit.site.closing import is_to_be_learned
from needlekit.site.folder import Site


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("case", type=Path, metavar="CASE", help="a case's folder")
    parser.add_argument("--out", type=Path, metavar="DIR", help="write the report, the worksheet and the jar labels")
    add = parser.add_argument_group("changes, which are made in this order").add_argument
    add("--undo", action="store_true", help="take back the latest step that can be undone")
    add("--reopen", action="store_true", help="open a closed case again")
    add("--operator", metavar="NAME")
    add("--core-of", action="append", default=[], type=int, metavar="NEEDLE", help="record a core of this needle")
    add("--core-from", action="append", default=[], metavar="TARGET", help="record a core that was taken with no scan")
    add("--strike", action="append", default=[], type=int, metavar="CORE", help="a core's number: it was not taken")
    add("--label", action="append", default=[], nargs=2, metavar=("CORE", "JAR"), help="relabel a core's jar")
    add("--pathology", type=Path, metavar="TABLE", help="results: jar, length_mm, cancer_mm, gleason or diagnosis")
    add("--close", action="store_true", help="the procedure is over; pathology can still be entered")
    add_own_site(parser)


def run(args: argparse.Namespace) -> Output:
    procedure = Procedure.open(args.case)
    _change(draft := _draft(procedure), args)  # So that a mistake in one option leaves all of them undone.
    if args.out:
        check_report_folder(draft, args.out)
    site, before = Site.existing(args.site), replace(procedure.state, closed="") if args.reopen else procedure.state
    done = _change(procedure, args)
    check_saved(procedure)
    learned = [_teach(site, args.case)] if is_to_be_learned(before, procedure.state) else []
    # Ranking notes its aims in the journal, and Slicer may have this case open.
    rankings, state = Rankings(_draft(procedure)), procedure.state
    if args.out or not state.closed:
        rankings.finish(show_progress)
    if args.out:
        write_documents(args.out, procedure, rankings)
    prompt = next_step(rankings)
    data = {
        "step": prompt.step.name.lower(),
        "sentence": prompt.sentence,
        "detail": prompt.detail,
        "closed": bool(state.closed),
        "site": " ".join(learned),
        "operator": state.operator,
        "needles": needle_rows(state),
        "cores": core_rows(procedure),
        "corrections": [{"time": time, "sentence": sentence} for time, sentence in corrections(procedure.journal)],
    }
    paragraphs = [
        "\n".join(filter(None, [footer(state), procedure.notice, *done, *learned])),
        f"{prompt.step.name.capitalize()}: {prompt.sentence} {prompt.detail}".strip(),
        needles_text(state),
        columns(*rows.core_table(procedure)) if state.cores else "",
    ]
    return Output(data, "\n\n".join(filter(None, paragraphs)))


def _teach(site: Site, case: Path) -> str:
    """The case is closed and saved, whatever happens here."""
    from needlekit.site.updating import learn_from  # Slow to import.

    try:
        left_out = learn_from(site, [case], progress=show_progress).left_out
    except Exception as error:
        print(f"needlekit: the site could not learn. {explain(error)[0]}", file=sys.stderr)
        return "The site has not learned from this case. Run `needlekit site-learn` on it."
    return left_out[0].sentence if left_out else "The site has learned from this case."


def needles_text(state: State) -> str:
    return columns(rows.NEEDLE_HEADER, rows.needle_lines(state)) if state.insertions else ""


def check_saved(procedure: Procedure) -> None:
    if procedure.unsaved:
        raise InputError(f"The case was not saved. {procedure.unsaved}")


def _draft(procedure: Procedure) -> Procedure:
    """A copy that is kept in memory."""
    return Procedure(procedure.id, list(procedure.journal))


def _change(procedure: Procedure, args: argparse.Namespace) -> list[str]:
    """What the user would not see otherwise is returned, in words."""
    done = []
    if args.undo:
        done.append(f"Undone: {procedure.undoing}.")
        procedure.undo()
    if args.reopen and procedure.state.closed:
        procedure.do(ReopenCase())
    if args.operator is not None:
        procedure.do(Describe(operator=args.operator.strip()))
    for number in args.core_of:
        if not 0 < number <= len(procedure.state.insertions):
            raise InputError(f"This case has no needle {number}.")
        needles.record_core(
            procedure, needles.core_from_needle(procedure, procedure.state.insertions[number - 1].scan_id)
        )
    for name in args.core_from:
        needles.record_core(procedure, needles.core_without_scan(procedure, _target_id(procedure.state, name)))
    for number in args.strike:
        procedure.do(StrikeCore(_core(procedure, str(number)).id))
    for number, jar in args.label:
        procedure.do(LabelJar(_core(procedure, number).id, jar))
    if args.pathology:
        results, changes = results_to_enter(args.pathology, procedure)
        done.append(changes)
        procedure.do(*results)
    if args.close and not procedure.state.closed:
        procedure.do(CloseCase())
    return done


def _core(procedure: Procedure, number: str) -> Core:
    numbers = core_numbers(procedure)
    for core in procedure.state.cores:
        if str(numbers[core.id]) == number:
            return core
    raise InputError(f"This case has no core {number}.")


def _target_id(state: State, typed: str) -> str:
    names = target_names(state)
    matches = [each for each, name in names.items() if name.casefold() == typed.strip().casefold()]
    if len(matches) != 1:
        raise InputError(f'There is no target "{typed}". There are: {", ".join(names.values())}.')
    return matches[0]


def write_documents(folder: Path, procedure: Procedure, rankings: Rankings) -> None:
    # Drawing is slow to import.
    from needlekit.procedure.printing.labels import write_labels
    from needlekit.procedure.printing.report import write_report_files
    from needlekit.procedure.printing.worksheet import write_worksheet

    with replacing_report(procedure, folder) as scratch:
        write_report_files(procedure, scratch)
        write_worksheet(scratch / "worksheet.html", procedure.state, rankings.all() or [])
        write_labels(scratch / "labels.html", procedure.state)
