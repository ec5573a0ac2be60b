"""What the Holes tab shows."""

from typing import Any

from slicer.i18n import tr as _

from needlekit.gui.widgets import fill_table, set_text
from needlekit.planning.risks import all_risks, percent
from needlekit.procedure import wording
from needlekit.procedure.ranking import Ranking


def show_holes(tab: Any) -> None:
    ui, ranking, guidance = tab.ui, tab.ranking, tab.guidance
    ui.bevelBox.currentIndex = tab.parameters.bevel_choice
    ui.shareBox.enabled = tab.parameters.share_is_known
    is_whole = guidance is not None and guidance.is_whole
    ui.rankButton.visible, ui.resultBox.visible = not is_whole, ranking is not None
    ui.othersFold.visible = ranking is not None and ranking.chosen is not None
    ui.worksheetButton.visible = is_whole
    tab.offer(ui.rankButton, _("Rank the holes"), tab.lacking())
    if ranking is None:
        return
    ui.answerLabel.text = wording.headline(ranking)
    set_text(ui.cautionsLabel, " ".join(filter(None, _cautions(tab, ranking))))
    ui.saferBox.visible = tab.parameters.prefer_safer or any(each.safer for each in guidance.rankings)
    header = [_("Target"), _("Hole"), _("Depth"), _("Point"), _("Chance"), _("Straight")]
    _show_targets(ui.targetsTable, header, guidance.rankings, ranking)
    _show_aims(ui, header[1:5], ranking)


def _cautions(tab: Any, ranking: Ranking) -> list[str]:
    panels = tab.module.panels
    cautions = [all_risks(ranking.chosen.risks) if ranking.chosen else "", wording.alternative(ranking)]
    if not panels["Template"].gun().confirmed:
        cautions.append(_("The depth depends on the gun: confirm it in the Template tab."))
    if panels["Follow"].gland.has_moved:
        cautions.append(_("Targets and segments have moved with the gland: mark new ones on the latest scan."))
    return cautions + tab.guidance.warnings


def _show_targets(table: Any, header: list[str], rankings: list[Ranking], selected: Ranking) -> None:
    fill_table(table, header, [wording.target_row(each) for each in rankings], 5)
    table.clearSpans()
    for row, each in enumerate(rankings):
        if each.problem:
            table.setSpan(row, 1, 1, len(header) - 1)
    table.horizontalHeader().stretchLastSection = False
    table.resizeColumnsToContents()
    table.horizontalHeader().stretchLastSection = True
    table.selectRow(rankings.index(selected))


def _show_aims(ui: Any, header: list[str], ranking: Ranking) -> None:
    if not (ranking.chosen and ranking.straight):
        return
    assessed = [name for name, chance in ranking.chosen.risks.items() if chance is not None]
    rows = [[*wording.aim_cells(aim), *(percent(aim.risks[name]) for name in assessed)] for aim in ranking.aims]
    fill_table(ui.aimsTable, [*header, *assessed], rows, 5)
    ui.aimsTable.clearSelection()
    if ranking.chosen in ranking.aims:
        ui.aimsTable.selectRow(ranking.aims.index(ranking.chosen))
    ui.straightLabel.text = wording.offer(_("Nearest straight:"), ranking.straight)
    ui.coresLabel.text = wording.cores(ranking)
