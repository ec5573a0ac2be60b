"""A model and its predictions in words and tables, the same for the command, the report and the panel."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from needlekit.bending.model import BendingModel
from needlekit.bending.prediction import Prediction
from needlekit.bending.rollout import KRIGING, STRAIGHT
from needlekit.bending.screening import SIGNIFICANCE
from needlekit.bending.trials import PLAN
from needlekit.bending.validation import TEST_TITLES, TRACK, USES, MethodErrors
from needlekit.report import Report

PURPOSE = (
    "Bending learns from measured tracks how one kind of instrument curves in tissue, and predicts the rest of a path."
)
ELECTRODES_ONLY = "This model learned from depth electrodes in the brain, and does not hold for needles."
METHOD_TITLES = {
    "straight": "straight line",
    "kriging": "kriging",
    "ols": "linear model",
    "forest": "random forest",
    "ffnn": "feed-forward network",
    "lstm": "LSTM",
}
SCORE_HEADER = ("Test", "Method", "Tracks", "Miss (mm)", "Of straight", "p", "In cone", "Cone (mm)")
EFFECT_HEADER = ("Tip shift (mm)", "p", "Feature")


def _p(value: float) -> str:
    return "<0.001" if value < 0.001 else f"{value:.3f}"


def score_rows(scores: Sequence[MethodErrors]) -> list[list[str]]:
    return [
        [
            TEST_TITLES[score.test],
            score.method,
            str(score.tracks),
            f"{score.tip_error_mm:.2f}",
            f"{score.of_straight:.0%}",
            "" if score.method == STRAIGHT else _p(score.p_value),
            f"{score.coverage:.1%}",
            f"{score.radius_mm:.2f}",
        ]
        for score in scores
    ]


def effect_rows(model: BendingModel) -> list[list[str]]:
    """The features that passed the screening, the most important first."""
    kept = [effect for effect in model.effects if effect.p_value < SIGNIFICANCE]
    return [[f"{effect.tip_shift_mm:.2f}", _p(effect.p_value), effect.feature.label] for effect in kept]


def verdict(model: BendingModel, use: str) -> str:
    name, scores = model.defaults[use], {(score.test, score.method): score for score in model.scores}
    task = "Along a plan" if use == PLAN else "Beyond a measured track"
    if name == STRAIGHT:
        return f"{task}, nothing beat the straight line, so that is the default."
    test, title = model.deciding_test(use), name if name == KRIGING else f"the {METHOD_TITLES[name]}"
    return (
        f"{task}, {title} won: a mean tip error of {scores[test, name].tip_error_mm:.2f} mm, against "
        f"{scores[test, STRAIGHT].tip_error_mm:.2f} mm for the straight line."
    )


def all_needs(model: BendingModel) -> list[str]:
    return list(dict.fromkeys(model.needs(TRACK) + model.needs(PLAN)))


def overview(model: BendingModel) -> list[str]:
    return [
        f"Learned from {model.tracks} tracks of {model.cases} cases, and validated with whole cases left out.",
        *(verdict(model, use) for use in USES),
        f"It needs {'; '.join(all_needs(model)) or 'no images'}. {model.remark}".strip(),
    ]


def model_data(model: BendingModel) -> dict[str, Any]:
    return {
        "cases": model.cases,
        "tracks": model.tracks,
        "defaults": model.defaults,
        "needs": {name: model.needs(TRACK, name) for name in model.methods},
        "scores": [asdict(score) for score in model.scores],
        "features": [
            {"feature": effect.feature.label, "p_value": effect.p_value, "tip_shift_mm": effect.tip_shift_mm}
            for effect in model.effects
        ],
        "ranked_by": model.ranked_by,
        "r_squared": model.r_squared,
        "remark": model.remark,
        "notes": model.notes,
    }


def answer(prediction: Prediction, is_plan: bool) -> str:
    straight = "the target" if is_plan else "the straight line"
    bending_mm, radius_mm = prediction.bending_mm, prediction.tip95_mm
    if bending_mm < 0.05:
        return f"No bending is predicted. The tip should end within {radius_mm:.1f} mm of {straight} (95%)."
    return f"The tip is predicted {bending_mm:.1f} mm from {straight}, give or take {radius_mm:.1f} mm (95%)."


def write_report(path: Path, model: BendingModel) -> None:
    report = Report("Learned bending: validation")
    first, *verdicts, needed = overview(model)
    for line in verdicts:
        report.answer(line)
    report.paragraph(f"{first} {needed}")
    for note in model.notes:
        report.warning(note)
    report.heading("Models")
    report.table(SCORE_HEADER, score_rows(model.scores))
    report.heading("Features that mattered")
    report.table(EFFECT_HEADER, effect_rows(model))
    report.write(path)
