"""What the Follow tab shows: one next step in large type, and only the controls that it needs."""

from typing import Any

from slicer.i18n import tr as _

from needlekit.errors import InputError
from needlekit.gui.widgets import fill_table, set_text
from needlekit.planning.risks import all_risks, not_assessed, percent
from needlekit.procedure import wording
from needlekit.procedure.advice import miss_mm
from needlekit.procedure.record import Insertion
from NeedlePlanningLib.follow_needle import is_in_last_hole, marked_needle
from NeedlePlanningLib.follow_record import ACCEPTED, PENDING

SHORT_NEEDLE_MM = 20.0


def show_follow(tab: Any) -> None:
    ui, parameters, insertions = tab.ui, tab.parameters, tab.record.insertions
    must_settle_gland = tab.sight.motion is not None
    ui.glandRow.visible = must_settle_gland
    ui.needleRow.visible = parameters.stage == PENDING and not must_settle_gland
    # The next scan may come before the core was recorded.
    ui.coreButton.visible = bool(insertions) and not insertions[-1].core_taken
    is_in_place = parameters.stage == ACCEPTED
    ui.coreButton.text = _("Core taken") if is_in_place else _("Needle {0} took a core").format(len(insertions))
    ui.sameBox.visible = is_in_last_hole(tab)
    ui.needlesTable.visible = ui.reportButton.visible = ui.undoButton.visible = bool(insertions)
    ui.undoButton.text = _("Undo core") if insertions and insertions[-1].core_taken else _("Undo needle")
    # The motion so far counts from this planning scan.
    ui.planningSelector.enabled = not tab.gland.has_moved
    tab.offer(ui.unmoveButton, _("Put targets back"), "" if tab.gland.has_moved else _("Not moved"))
    tab.offer(ui.unwatchButton, _("Stop watching"), "" if parameters.folder else _("None is watched"))
    ui.folderButton.text = _("Folder watched…") if parameters.folder else _("Watch a folder…")
    tab.offer(ui.searchButton, _("Search"), "" if parameters.scan else _("No scan"))
    tab.offer(ui.placeButton, _("Mark by hand"))
    ui.placeButton.visible = parameters.scan is not None and not must_settle_gland and not tab.is_running
    _fill(ui.holeBox, tab.template_tab.template().labels, parameters.hole)
    ui.bevelBox.currentIndex = parameters.bevel_choice
    rows = [_needle_row(number, each) for number, each in enumerate(insertions, start=1)]
    fill_table(ui.needlesTable, ["#", _("Target"), _("Hole"), _("Miss (mm)"), _("Chance"), _("Core")], rows[::-1], 3)
    try:
        answer, detail = _next_step(tab)
    except InputError as error:
        answer, detail = str(error), ""
    ui.answerLabel.text = answer
    set_text(ui.detailLabel, detail.strip())
    set_text(ui.noticeLabel, tab.notice)


def _needle_row(number: int, insertion: Insertion) -> list[object]:
    across_mm, _ahead_mm = miss_mm(insertion.needle.path_ras, insertion.target_ras)
    chance, core = percent(insertion.chance_if_fired), _("taken") if insertion.core_taken else ""
    return [number, insertion.target, insertion.needle.hole, f"{across_mm:.1f}", chance, core]


def _fill(box: Any, items: list[str], current: str) -> None:
    if [box.itemText(row) for row in range(box.count)] != items:
        box.clear()
        box.addItems(items)
    box.currentIndex = items.index(current) if current in items else -1


def _next_step(tab: Any) -> tuple[str, str]:
    parameters, sight, holes, target = tab.parameters, tab.sight, tab.holes, tab.target()
    _fill(tab.ui.targetBox, [each.name for each in holes.targets()], target.name)
    if tab.is_running:
        return _("Searching {scan}…").format(scan=parameters.scan.GetName()), ""
    if sight.motion is not None:
        found = (
            wording.distance(marked_needle(tab).path_ras, target.centre_ras, sight.tip_outside)
            if parameters.stage
            else ""
        )
        return _("{shift} Move the targets with it?").format(shift=sight.motion.sentence), f"{found} {sight.notes}"
    if parameters.stage == PENDING:
        needle = marked_needle(tab)
        distance = wording.distance(needle.path_ras, target.centre_ras, needle.tip_outside)
        doubt = "" if sight.is_sure else _("The finder is not sure that this is the needle.")
        if needle.length_mm < SHORT_NEEDLE_MM:
            doubt += _(" So short a stretch gives only a rough direction.")
        check = _("Check the green line, its hole and its point, then accept.")
        return f"{distance} {doubt}", f"{check} {sight.notes}"
    if holes.guidance is None:
        return (_("Ranking the holes…") if holes.is_busy else holes.error or _("Rank the holes in the Holes tab.")), ""

    guidance, ranking, insertions = holes.guidance, holes.ranking, tab.record.insertions
    notes = list(guidance.warnings)
    if others := sum(not each.went_through(tab.template_tab.placed()) for each in insertions):
        notes.append(
            _("The template has changed, so {count} earlier needles are not learned from.").format(count=others)
        )
    if guidance.advice and tab.target_in_place() == target.name:
        needle = insertions[-1].needle
        details = [wording.distance(needle.path_ras, target.centre_ras, needle.tip_outside)]
        details.append(not_assessed(guidance.advice.risks))
        if not tab.template_tab.gun().confirmed:
            details.append(_("Confirm the gun in the Template tab."))
        return wording.advice(guidance.advice), " ".join(filter(None, [*details, sight.notes, *notes]))
    if parameters.sight and not parameters.stage:
        if sight.is_by_hand or sight.path_ras is not None:
            return _("Mark by hand: click on the needle's shaft, and on its tip."), sight.notes
        text = _("No needle was found in {scan}. Mark it by hand, or scan again.")
        if not sight.is_searched:
            text = _("The search of {scan} did not finish. Mark the needle by hand, or search again under Scans.")
        return text.format(scan=parameters.scan.GetName()), f"{sight.notes} {wording.headline(ranking)}"
    if ranking.chosen is None:
        return wording.headline(ranking), ""
    then = _("Insert, then scan.") if parameters.is_following else _("Tick Follow new scans, then insert and scan.")
    if cores := sum(each.core_taken and each.target == target.name for each in insertions):
        then = _("Cores taken from this target: {count}. For another, insert and scan.").format(count=cores)
    learned = _("Needles learned from: {count}.").format(count=guidance.insertions) if guidance.insertions else ""
    return wording.headline(ranking), " ".join(
        filter(None, [then, all_risks(ranking.chosen.risks), wording.alternative(ranking), learned, *notes])
    )
