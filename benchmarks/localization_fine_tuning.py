"""What fine-tuning gains on real transrectal scans: python benchmarks/localization_fine_tuning.py DATA

The patients are split in two halves, and each half is searched with a model that was fine-tuned on the other.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from localization_cases import real_cases

from needlekit.localization.cases import LabelledScan, save_case
from needlekit.localization.pipeline import localize
from needlekit.localization.scoring import is_right, miss
from needlekit.localization.training.runs import fine_tune
from needlekit.localization.validation import FINE_TUNING_STEPS


def outcome(case: LabelledScan, model: Path | None) -> tuple[bool, bool, int, float]:
    """Whether the needle was found, whether surely, how many others were reported, and the tip's error."""
    needles = localize(case.volume, model=model)
    false = sum(not is_right(needle, case.needles) for needle in needles)
    if not needles or not is_right(needles[0], case.needles):
        return False, False, false, np.inf
    return True, needles[0].sure, false, miss(needles[0], case.needles[0]).tip_mm


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--steps", type=int, default=FINE_TUNING_STEPS)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    cases = [(file.split("_")[0], case) for file, (case, _) in real_cases(args.data).items() if file.startswith("p")]
    patients = sorted({patient for patient, _ in cases})
    before, after = [], []
    for half in (patients[::2], patients[1::2]):
        with tempfile.TemporaryDirectory() as folder:
            saved, model = Path(folder, "cases"), Path(folder, "model")
            for patient, case in cases:
                if patient not in half:
                    save_case(saved, case.volume, case.needles, patient)
            fine_tune(saved, model, steps=args.steps, validate=False, seed=args.seed)
            before += [outcome(case, None) for patient, case in cases if patient in half]
            after += [outcome(case, model) for patient, case in cases if patient in half]
    for name, outcomes in (("Shipped", before), ("Fine-tuned", after)):
        found, sure, false, errors_mm = zip(*outcomes, strict=True)
        print(
            f"{name}: {sum(found)} of {len(found)} found, {sum(sure)} sure, {sum(false)} false; "
            f"median tip {np.median(errors_mm):.2f} mm"
        )


if __name__ == "__main__":
    main()
