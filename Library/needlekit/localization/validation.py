"""How a model did on subjects that it was not trained on. Light enough to import without torch."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from needlekit.localization.cases import LabelledScan
from needlekit.localization.model import FinderModel
from needlekit.localization.outputs import segment
from needlekit.localization.pipeline import localize
from needlekit.localization.scoring import dice, is_right, miss
from needlekit.report import Report

FINE_TUNING_STEPS = 400
HEADER = ("Subject", "Model", "Found", "False", "Dice", "Tip mm", "Axis °")


@dataclass(frozen=True)
class FinderErrors:
    """The errors are medians over the needles that were found, and None if there were none."""

    subject: str
    needles: int
    found: int
    false: int
    dice: float | None
    tip_mm: float | None
    axis_degrees: float | None


def median(values: list[float]) -> float | None:
    return float(np.median(values)) if values else None


def score(subject: str, model: FinderModel, cases: list[LabelledScan]) -> FinderErrors:
    false, overlaps, tips_mm, axes_degrees = 0, [], [], []
    for case in cases:
        needles = localize(case.volume, model=model)
        false += sum(not is_right(needle, case.needles) for needle in needles)
        if case.needles:
            overlaps.append(dice(segment(case.volume, needles).voxels, case.mask))
        for label in case.needles:
            if hit := next((result for needle in needles if (result := miss(needle, label)).right), None):
                axes_degrees.append(hit.axis_degrees)
                tips_mm += [] if label.tip_outside else [hit.tip_mm]
    count = sum(len(case.needles) for case in cases)
    return FinderErrors(
        subject, count, len(axes_degrees), false, median(overlaps), median(tips_mm), median(axes_degrees)
    )


@dataclass(frozen=True)
class TrainingReport:
    model: Path
    cases: int
    before: list[FinderErrors]
    """The starting model on each subject."""
    after: list[FinderErrors]
    """The model that was fine-tuned without that subject."""

    @property
    def is_worse(self) -> bool:
        return sum(row.found - row.false for row in self.after) < sum(row.found - row.false for row in self.before)

    def verdict(self) -> str:
        if not self.after:
            return "The model is trained, and has not been validated on real scans."
        (found, false), (was_found, was_false) = (
            (sum(row.found for row in rows), sum(row.false for row in rows)) for rows in (self.after, self.before)
        )
        text = (
            f"In left-out subjects, {found} of {sum(row.needles for row in self.after)} needles were found, "
            f"with {false} false. Before training: {was_found}, with {was_false} false."
        )
        return text + " Fine-tuning made it worse: keep the starting model." * self.is_worse

    def rows(self) -> list[list[str]]:
        return [
            [row.subject, name, f"{row.found} of {row.needles}", str(row.false)]
            + ["-" if value is None else f"{value:.2f}" for value in (row.dice, row.tip_mm, row.axis_degrees)]
            for pair in zip(self.before, self.after, strict=True)
            for name, row in zip(("before", "after"), pair, strict=True)
        ]

    def write(self, path: Path) -> None:
        report = Report("Needle model: leave-one-subject-out validation")
        report.answer(self.verdict())
        report.paragraph(f"Fine-tuned on {self.cases} cases. A needle is found if its tip is within 5 mm.")
        report.paragraph("Dice, tip and axis are medians within a subject.")
        report.table(HEADER, self.rows())
        report.write(path)
