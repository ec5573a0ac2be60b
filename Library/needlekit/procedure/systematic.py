"""The advice on systematic cores for a case, and those cores as its targets."""

from collections.abc import Mapping
from typing import Any

from needlekit.anatomy.lesions import Lesion
from needlekit.biopsy.cores import place_cores
from needlekit.biopsy.gland import checked_gland, find_gland, has_target
from needlekit.biopsy.inputs import LABELS
from needlekit.biopsy.model import BiopsyModel
from needlekit.biopsy.score import DEFAULT_BUDGET_PERCENT, BiopsyScore, score_man
from needlekit.errors import InputError
from needlekit.procedure.actions import SetSystematicCores
from needlekit.procedure.state import DrawnTarget, State, new_id
from needlekit.procedure.targets import Target
from needlekit.procedure.view import today
from needlekit.table_text import parse_number

NUMBERS = ("age", "psa", "volume")
CHOICES = ("pirads", "t_stage", "dre", "zone")


def lesion_targets(state: State) -> list[Target]:
    """One for each lesion: a point in or beside a segmented lesion stands for it."""
    targets = [target for target in today(state).targets if not target.is_systematic]
    points_ras = [each.centre_ras for each in targets if each.shape is None]
    return [each for each in targets if not (each.shape and has_target(Lesion(each.name, each.shape), points_ras))]


def score_inputs(state: State) -> dict[str, Any]:
    """What is known, as arguments of `score_man`. The gland's volume and the targets' PI-RADS serve unless typed."""
    typed: Mapping[str, str] = state.clinical
    known: dict[str, Any] = {name: typed[name] for name in CHOICES if typed.get(name)}
    for name in NUMBERS:
        if text := typed.get(name, "").strip():
            try:
                known[name] = parse_number(text, ".")
            except ValueError as error:
                raise InputError(f'{LABELS[name]}: "{text}" {error}.') from error
    grades = [each.pirads for each in state.targets if each.is_active and each.pirads]
    if grades:
        known["pirads"] = max([*grades, int(known.get("pirads", 0))])
    if gland := today(state).gland:
        known.setdefault("volume", gland.volume_cc)
    return known


def score_of(
    state: State, model: BiopsyModel | None = None, budget_percent: float = DEFAULT_BUDGET_PERCENT
) -> BiopsyScore | None:
    """None until the user has entered something."""
    if not (known := score_inputs(state)).keys() - {"volume"}:
        return None
    lesions = len(lesion_targets(state)) or int(state.clinical.get("lesions") or 1)
    return score_man(**known, lesions=lesions, model=model, budget_percent=budget_percent)


def systematic_cores(state: State, scheme: str) -> SetSystematicCores:
    view, lesions = today(state), lesion_targets(state)
    gland = checked_gland(view.gland) if view.gland else find_gland(view.anatomy, view.tissues)
    cores = place_cores(scheme, gland, [each.centre_ras for each in lesions], [each.name for each in lesions])
    # The lesions' own points come first, and are targets already.
    skipped = {each.name for each in lesions} | {each.name for each in gland.lesions}
    added = [pair for pair in zip(cores.labels, cores.points_ras, strict=True) if pair[0] not in skipped]
    targets = (Target(label, point_ras, id=new_id(), is_systematic=True) for label, point_ras in added)
    return SetSystematicCores(tuple(DrawnTarget(target, view.scan_id) for target in targets), scheme)
