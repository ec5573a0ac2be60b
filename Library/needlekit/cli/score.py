import argparse
import time
from pathlib import Path
from typing import TYPE_CHECKING

from needlekit.biopsy import wording
from needlekit.biopsy.inputs import INPUTS
from needlekit.biopsy.model import Model, read_model
from needlekit.biopsy.score import score_man
from needlekit.biopsy.score_table import score_table
from needlekit.cli.output import Output, columns
from needlekit.cli.score_shared import add_budget, add_model
from needlekit.errors import InputError
from needlekit.markups import write_markups

if TYPE_CHECKING:
    from needlekit.biopsy.gland import Gland


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("cohort", nargs="?", type=Path, metavar="COHORT", help="CSV or xlsx: age, psa, volume, pirads")
    man = parser.add_argument_group("one man")
    man.add_argument("--age", type=float, metavar="Y")
    man.add_argument("--psa", type=float, metavar="NG_ML")
    man.add_argument("--volume", type=float, metavar="CC", help="of the prostate")
    man.add_argument("--pirads", metavar="N", help="the highest score, 1 to 5")
    man.add_argument("--t-stage", metavar="STAGE", help="clinical, such as T1c")
    man.add_argument("--dre", metavar="FINDING", help="rectal exam: normal or abnormal")
    man.add_argument("--zone", help="of the highest-scoring lesion: PZ, TZ, CZ or other")
    man.add_argument("--lesions", type=int, metavar="N", help="how many are targeted (default: his targets, or 1)")
    cores = parser.add_argument_group("his gland, which gives the volume and holds the cores")
    cores.add_argument("--segmentation", dest="segmentations", type=Path, nargs="+", metavar="FILE")
    cores.add_argument("--names", action="append", default=[], metavar="LABEL=NAME,...", help="once for each file")
    cores.add_argument("--target", type=float, nargs=3, action="append", metavar=("R", "A", "S"), help="once a lesion")
    cores.add_argument("--scheme", choices=wording.TITLES, help="the cores to write (default: the recommended ones)")
    add_budget(parser)
    add_model(parser)
    parser.add_argument("--out", type=Path, metavar="FILE", help="a cohort's scores (.csv), or his cores (.mrk.json)")


def _score_cohort(args: argparse.Namespace, model: Model) -> Output:
    men, scores = score_table(args.cohort, model, args.budget, args.out)
    scored = list(zip(men.rows, men.patients, scores, strict=True))
    if args.json:
        return Output([{"row": row, "patient": patient} | score.record() for row, patient, score in scored], "")
    lines = [
        (
            row,
            patient,
            "" if score.p_sb_dominant is None else f"{score.p_sb_dominant:.1%}",
            wording.risk_text(score.p_missed),
            score.recommendation,
            "" if score.supported else " ".join(score.reasons),
        )
        for row, patient, score in scored
    ]
    table = columns(("Row", "Patient", "SB dominant", "Missed if targeted only (95%)", "Recommendation", ""), lines)
    return Output(None, f"{table}\n\n{wording.model_sentence(model)}")


def _gland(args: argparse.Namespace) -> "Gland | None":
    if not args.segmentations:
        if args.out or args.scheme or args.names:
            raise InputError("Cores are placed in his gland, so --out, --scheme and --names need --segmentation.")
        return None
    # Imported here, since the image libraries take longer to load than all the rest takes to run.
    from needlekit.biopsy.gland import find_gland
    from needlekit.cli.options import anatomy

    return find_gland(anatomy(args))


def _lesion_count(args: argparse.Namespace, gland: "Gland | None") -> int:
    placed = 0
    if gland or args.target:
        from needlekit.biopsy.gland import count_lesions  # A plain score need not wait for its imports.

        placed = count_lesions(gland, args.target or ())
    if placed and args.lesions not in (None, placed):
        raise InputError(f"--lesions is {args.lesions}, but the targets and other lesion segments number {placed}.")
    return placed or (1 if args.lesions is None else args.lesions)


def _write_cores(args: argparse.Namespace, gland: "Gland", scheme: str) -> tuple[list[dict[str, object]], str]:
    from needlekit.biopsy.cores import place_cores, placement_note

    if not args.out.name.lower().endswith(".mrk.json"):
        raise InputError(f"The cores are written as markups, so {args.out.name} must end in .mrk.json.")
    cores = place_cores(scheme, gland, args.target or ())
    write_markups(args.out, "Fiducial", cores.points_ras, cores.labels)
    listed = [{"label": label, "ras": ras} for label, ras in zip(cores.labels, cores.points_ras, strict=True)]
    return listed, f"Wrote {len(listed)} points to {args.out}. {placement_note(gland)}"


def _score_man(args: argparse.Namespace, model: Model) -> Output:
    gland = _gland(args)
    started = time.perf_counter()
    inputs = {name: getattr(args, name) for name in INPUTS}
    if gland and args.volume is None:
        inputs["volume"] = gland.volume_cc
    score = score_man(**inputs, lesions=_lesion_count(args, gland), model=model, budget_percent=args.budget)
    unused = [name for name, value in inputs.items() if value is not None and name not in model.needed]
    data = score.record() | {"unused": unused, "model": {"name": model.name, "auc": model.validation.auc}}
    paragraphs = [
        "\n".join([wording.headline(score), *score.reasons]),
        columns(wording.OPTION_HEADER, wording.option_rows(score)),
        wording.score_sentence(score),
        columns(wording.INPUT_HEADER, wording.input_rows(score, model)),
        "\n".join(filter(None, [wording.basis_sentence(score, model), wording.model_sentence(model)])),
    ]
    if gland:
        data["gland_volume_cc"] = gland.volume_cc
    if gland and args.out:
        data["cores"], note = _write_cores(args, gland, args.scheme or score.recommendation)
        paragraphs.append(note)
    return Output(data | {"seconds": time.perf_counter() - started}, "\n\n".join(paragraphs))


def run(args: argparse.Namespace) -> Output:
    one_man = any(getattr(args, name) is not None for name in (*INPUTS, "lesions", "segmentations", "target", "scheme"))
    if args.cohort and one_man:
        raise InputError("Give a table of men, or one man's values, not both.")
    if not args.cohort and not one_man:
        raise InputError("Give --age, --psa, --volume and --pirads, or a table of men.")
    return (_score_cohort if args.cohort else _score_man)(args, read_model(args.model))
