"""The report for the patient's chart."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from needlekit import __version__
from needlekit.errors import InputError, require
from needlekit.intake.roles import ScanRole
from needlekit.planning.risks import NOTABLE_RISK, dangers, listed, not_assessed
from needlekit.procedure import wording
from needlekit.procedure.actions import LinkByHand
from needlekit.procedure.freehand import POSITIONS
from needlekit.procedure.journal import parse_journal
from needlekit.procedure.line_words import coordinates, line_name
from needlekit.procedure.owner import Procedure, replayed
from needlekit.procedure.placed_guide import frame_moved_since, lying_of, pose_of, skin_of
from needlekit.procedure.printing.corrections import corrections
from needlekit.procedure.printing.identity import day_of, footer, patient_line, written_day, written_time
from needlekit.procedure.printing.report_folder import replacing_report
from needlekit.procedure.printing.rows import NEEDLE_HEADER, core_table, needle_lines
from needlekit.procedure.printing.tables import core_numbers, write_tables
from needlekit.procedure.record import Core, Insertion, Pathology
from needlekit.procedure.state import State
from needlekit.procedure.view import is_of_prostate, organ_of, target_names, terms_of, view_of
from needlekit.report import Report

PICTURE_DPI = 150


def write_case_report(case: Path, out: Path, journal: str | None = None) -> Path:
    """Write the report of the case in that folder.

    If `journal` is given, it is used in place of the folder's, which is out of date when the disk has been full.
    """
    procedure = Procedure.open(case)
    if journal:
        procedure.journal = parse_journal(journal.encode(), "The case")[1]
        procedure.state = replayed(procedure.journal)
    return write_report(procedure, out)


def write_report(procedure: Procedure, out: Path) -> Path:
    """The page as HTML and PDF, and the CSV files, in the folder `out`. The HTML's path is returned."""
    with replacing_report(procedure, Path(out)) as scratch:
        write_report_files(procedure, scratch)
    return Path(out) / "report.html"


def write_report_files(procedure: Procedure, scratch: Path) -> None:
    require("reportlab", "report")
    from needlekit.procedure.printing.pdf import write_pdf  # The HTML alone needs no PDF library.

    report = case_report(procedure)
    report.write(scratch / "report.html")
    write_pdf(scratch / "report.pdf", report)
    write_tables(procedure, scratch)


def case_report(procedure: Procedure, shows_needles: bool = True) -> Report:
    """Without `shows_needles`, as for needles that were given with no scans, their pictures are left out."""
    state = procedure.state
    report = Report("Prostate biopsy report" if is_of_prostate(state) else "Needle biopsy report", footer(state))
    report.facts(_facts(procedure))
    report.answer(_summary(state))
    for warning in _warnings(state):
        report.warning(warning)
    _add_targets(report, state)
    _add_cores(report, procedure)
    _add_needles(report, state)
    if shows_needles:
        _add_needle_pictures(report, procedure)
    _add_guidance(report, procedure)
    report.heading("Corrections")
    if rows := [(written_time(state, time), sentence) for time, sentence in corrections(procedure.journal)]:
        report.table(("Time", "Correction"), rows)
    else:
        report.paragraph("None.")
    return report


def _facts(procedure: Procedure) -> Iterator[tuple[str, str]]:
    state = procedure.state
    yield "Patient", patient_line(state) or "not recorded"
    yield "Operator", state.operator or "not recorded"
    yield "Date", written_day(day_of(state))
    times = sorted(filter(None, [*(each.time for each in state.insertions), *(each.time for each in state.cores)]))
    span = " to ".join(dict.fromkeys(written_time(state, time) for time in times[:1] + times[-1:]))
    closed = f"Closed {written_time(state, state.closed)}." if state.closed else "Not yet closed."
    opened = f"Case opened {written_time(state, state.opened)}." if state.opened else "Its start was not recorded."
    yield "Times", f"{opened} {span and f'Needles and cores {span}. '}{closed}"
    yield "Software", f"NeedleKit {__version__}, research software that is not a medical device. Case {procedure.id}."


def _highest(cores: list[Core]) -> str:
    """The results so far, in a few words."""
    results = [core.pathology for core in cores if core.pathology]
    if not results:
        return "No result yet." * bool(cores)
    waiting = f" No result yet for {len(cores) - len(results)} more." * (len(results) < len(cores))
    diagnoses = Counter(each.diagnosis.rstrip(".") for each in results if each.grade_group is None)
    sentences = [f"{words}: {_count(count, 'core')}." for words, count in diagnoses.items()]
    if graded := [each for each in results if each.grade_group is not None]:
        sentences.append(_highest_grade(graded, bool(diagnoses)))
    return " ".join(sentences) + waiting


def _highest_grade(results: list[Pathology], has_ungraded: bool) -> str:
    core, among = ("other core", " among those") if has_ungraded else ("core", "")
    if not (positive := [each for each in results if each.grade_group]):
        return f"No cancer in {_count(len(results), core)}."
    worst = max(positive, key=lambda each: (each.grade_group, each.primary, each.secondary))
    longest_mm = max(each.cancer_mm for each in positive)
    return (
        f"Cancer in {len(positive)} of {_count(len(results), core)}. Highest grade{among}: "
        f"Gleason {worst.primary}+{worst.secondary} (grade group {worst.grade_group}). "
        f"Longest cancer: {longest_mm:g} mm."
    )


def _count(number: int, thing: str) -> str:
    return f"{number} {thing}{'s' * (number != 1)}"


def _summary(state: State) -> str:
    counts = f"Needles accepted: {len(state.insertions)}. Cores taken: {len(state.cores)}."
    return f"{counts} {_highest(list(state.cores))}".strip()


def _warnings(state: State) -> Iterator[str]:
    for number, row in enumerate(state.insertions, start=1):
        if state.cores_of(row) and (likely := dangers(row.risks)):
            yield f"Needle {number} was fired with a danger of puncture: {listed(likely)}."
    names = target_names(state)
    if unsampled := [names[each.id] for each in state.targets if each.is_active and not state.cores_from(each.id)]:
        yield f"No core was recorded from: {', '.join(unsampled)}."


def _add_targets(report: Report, state: State) -> None:
    planning, rows = state.latest(ScanRole.PLANNING), []
    for target_id, name in target_names(state).items():
        drawn, cores = state.target(target_id), state.cores_from(target_id)
        if not drawn.target.is_systematic:
            view = view_of(state, planning.id if planning else drawn.scan_id)
            place = view.location(target.centre_ras) if (target := view.target(target_id)) else None
            name += " (removed)" * (not drawn.is_active)
            site = place.words if place else coordinates(target.centre_ras) if target else "not known"
            rows.append([name, site, drawn.pirads or "", len(cores), _highest(cores)])
    if cores := [core for core in state.cores if state.target(core.target_id).target.is_systematic]:
        rows.append(["Systematic cores", "", "", len(cores), _highest(cores)])
    if rows:
        report.heading("Targets")
        header, *rows = [["Target", "Site", "PI-RADS", "Cores", "Pathology"], *rows]
        kept = range(5) if is_of_prostate(state) else (0, 1, 3, 4)
        report.table([str(header[index]) for index in kept], [[row[index] for index in kept] for row in rows])


def _add_cores(report: Report, procedure: Procedure) -> None:
    state, numbers = procedure.state, core_numbers(procedure)
    if not state.cores:
        return
    cores = {numbers[core.id]: core for core in state.cores}
    report.heading("Cores")
    unplaced = ", ".join(str(number) for number, core in cores.items() if core.location is None)
    if any(core.location for core in state.cores):
        from needlekit.procedure.printing.sector_map import sector_figure  # Drawing is slow to import.

        caption = (
            "Seen from the feet. A scanned needle's core is marked at its notch, and any other where it was planned."
            " Marks that would overlap are moved apart."
        )
        report.figure(sector_figure(cores), caption + (unplaced and f" Site not known: {unplaced}."), PICTURE_DPI)
    elif is_of_prostate(state):
        report.paragraph("There is no sector map, since no core's site in the gland is known.")
    report.table(*core_table(procedure))


def _add_needles(report: Report, state: State) -> None:
    if not state.insertions:
        return
    report.heading("Needles")
    report.table(NEEDLE_HEADER, needle_lines(state))
    report.paragraph(
        f"Depths are from {terms_of(state).depth_from}. The depth used is that of the artefact's tip in"
        " the scan. The miss is from the target's centre to the needle's line. The chance is the model's, that the"
        " notch samples the target."
    )


def _add_needle_pictures(report: Report, procedure: Procedure) -> None:
    from needlekit.procedure.printing.needle_picture import needle_figure  # Drawing is slow to import.

    state = procedure.state
    for number, row in enumerate(state.insertions, start=1):
        try:
            scan = procedure.volume(row.scan_id)
        except InputError:
            scan = None
        caption = f"Needle {number}. {_caption(state, row)}" + " The scan's images are not in the case." * (not scan)
        report.figure(needle_figure(state, row, scan), caption, PICTURE_DPI, "jpeg")


def _caption(state: State, row: Insertion) -> str:
    mark, risks = state.marks.get(row.scan_id), listed(row.risks, NOTABLE_RISK)
    sentences = [
        f"{target_names(state)[row.target_id]}, from {line_name(row.used_line)},",
        f"in scan {state.scan(row.scan_id).name}.",
        "The target's place in this scan was not known."
        if row.target_ras is None
        else wording.distance(row.needle.path_ras, row.target_ras, row.needle.tip_outside),
        "The needle was marked by hand." if mark and mark.is_by_hand else "",
        risks and f"Risk if fired: {risks}.",
        not_assessed(row.risks),
    ]
    return " ".join(filter(None, sentences))


def _add_guidance(report: Report, procedure: Procedure) -> None:
    state = procedure.state
    report.heading("Guidance")
    report.facts(_guidance_facts(state))
    by_hand = {
        (each.link.source, each.link.destination, entry.time)
        for entry in procedure.journal
        for each in entry.actions
        if isinstance(each, LinkByHand)
    }
    order, rows = {scan.id: place for place, scan in enumerate(state.scans)}, []
    for link in sorted(state.links, key=lambda each: order.get(each.destination, -1)):
        source, scan = (state.scan(each).name if each else "no scan" for each in (link.source, link.destination))
        found = "by hand" if (link.source, link.destination, link.time) in by_hand else "automatic"
        how = "failed" if link.motion is None else f"{found}, {'used' if link.is_approved else 'not used'}"
        rows.append([written_time(state, link.time), scan, source, link.sentence, how])
    if rows:
        report.heading(f"The {organ_of(state)}'s shifts")
        report.table(("Time", "Scan", "Measured from", "Shift", "How"), rows)
    report.heading("Withheld and refused")
    for sentence in list(_withheld(state)) or ["No advice was withheld, and no scan was refused."]:
        report.paragraph(sentence)


def _guidance_facts(state: State) -> Iterator[tuple[str, str]]:
    pose, equipment = pose_of(state), state.equipment
    error = (
        f" At the {organ_of(state)} the {terms_of(state).ways} may be {pose.error95_mm:.1f} mm off (95%)."
        if pose and pose.error95_mm
        else ""
    )
    if state.is_freehand:
        is_known = (skin := skin_of(state)) and not skin.problem
        yield (
            "Skin",
            "Not found in the scan." if not is_known else "Checked." if skin and skin.is_checked else "NOT checked.",
        )
        yield "Patient lies", POSITIONS[lying_of(state)].capitalize()
    elif pose is None:
        yield "Frame", "Not registered."
    elif pose.rms_mm is None:
        yield "Frame", f"Its pose was given, not fitted to a scan.{error}"
    else:
        yield (
            "Frame",
            f"Residual {pose.rms_mm:.2f} mm.{error} {'Checked' if pose.is_checked else 'NOT checked'} by eye.",
        )
    if moved := [
        number for number, row in enumerate(state.insertions, start=1) if frame_moved_since(state, row.scan_id)
    ]:
        yield "Frame moved", f"After needle {moved[-1]}"
    guides = dict.fromkeys(filter(None, (row.guide_name for row in state.insertions))) or [equipment.guide_name]
    yield "Template" if equipment.guide_kind == "template" else "Guide", "\n".join(guides)
    guns = dict.fromkeys(filter(None, [*(row.gun for row in state.insertions), equipment.gun]))
    yield "Gun", "\n".join(map(wording.gun, guns)) or "not recorded"
    used = [each for each in state.segmentations if each.is_used]
    yield "Outlines", ", ".join(each.name + " (NOT approved)" * each.is_estimate for each in used) or "none"


def _withheld(state: State) -> Iterator[str]:
    for number, row in enumerate(state.insertions, start=1):
        if row.withheld:
            yield f"Needle {number} had no advice on firing: {row.withheld}."
    for scan in state.scans:
        if scan.extent is None:
            yield f"{scan.name} could not be read. {scan.problem}"
        elif scan.role is ScanRole.FRAME and isinstance(problem := state.fits.get(scan.id), str):
            yield f"The frame was not registered in {scan.name}. {problem}"
        elif scan.role is ScanRole.NEEDLE and not state.insertion_in(scan.id):
            yield f"No needle was accepted in {scan.name}."
    for refusal in state.refusals:
        yield f"Refused, as {refusal.cause}: {refusal.name.lower()}."
