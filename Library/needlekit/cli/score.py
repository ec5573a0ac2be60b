import argparse
import time
from pathlib import Path
from typing import TYPE_CHECKING

from needlekit.biopsy import wording
from needlekit.biopsy.inputs import INPUTS, count_scored_lesions
from needlekit.biopsy.model import BiopsyModel
from needlekit.biopsy.score import TRANSPERINEAL, score_man
from needlekit.biopsy.score_table import score_table
from needlekit.cli.output import Output, columns
from needlekit.cli.score_shared import add_budget, add_model, model_of
from needlekit.errors import InputError
from needlekit.markups import write_markups

if TYPE_CHECKING:
    from needlekit.anatomy.gland import Gland


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("cohort", nargs="?", type=Path, metavar="COHORT", help="CSV or xlsx: age, psa, volume, pirads")
    man = parser.add_argument_group("one man")
    man.add_argument("--age", type=float, metavar="Y")
    man.add_argument("--psa", type=float, metavar="NG_ML")
    man.add_argument("--volume", type=float, metavar="CC", help="the prostate's volume")
    man.add_argument("--pirads", metavar="N", help="1 to 5; for several lesions, the highest or a list such as 5,3")
    man.add_argument("--t-stage", metavar="STAGE", help="clinical, such as T1c")
    man.add_argument("--dre", metavar="FINDING", help="rectal exam: normal or abnormal")
    man.add_argument("--zone", help="the highest-scoring lesion's zone: PZ, TZ, CZ or other")
    man.add_argument("--lesions", type=int, metavar="N", help="how many are targeted (default: his targets, or 1)")
    cores = parser.add_argument_group("his gland, which gives the volume and holds the cores")
    cores.add_argument("--segmentation", dest="segmentations", type=Path, nargs="+", metavar="FILE")
    cores.add_argument("--names", action="append", default=[], metavar="LABEL=NAME,...", help="once for each file")
    cores.add_argument(
        "--target", type=float, nargs=3, action="append", metavar=("R", "A", "S"), help="repeat for each lesion"
    )
    cores.add_argument(
        "--scheme", choices=[*wording.TITLES, TRANSPERINEAL], help="the cores to place (default: the recommended ones)"
    )
    add_budget(parser)
    add_model(parser)
    parser.add_argument("--out", type=Path, metavar="FILE", help="a cohort's scores (.csv), or his cores (.mrk.json)")


def _score_cohort(args: argparse.Namespace, model: BiopsyModel) -> Output:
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


def _gland(args: argparse.Namespace) -> tuple["Gland | None", list[str]]:
    """And the remarks on its files."""
    if not args.segmentations:
        if args.out or args.scheme or args.names:
            raise InputError("Cores are placed in his gland, so --out, --scheme and --names need --segmentation.")
        return None, []
    # Imported here, since the image libraries take longer to load than all the rest takes to run.
    from needlekit.biopsy.gland import find_gland
    from needlekit.cli import options

    anatomy = options.anatomy(args)
    return find_gland(anatomy), list(anatomy.remarks)


def _lesion_count(args: argparse.Namespace, gland: "Gland | None") -> int:
    placed = 0
    if gland or args.target:
        from needlekit.biopsy.gland import count_lesions  # A plain score need not wait for its imports.

        placed = count_lesions(gland, args.target or ())
    if placed and args.lesions not in (None, placed):
        raise InputError(f"--lesions is {args.lesions}, but the targets and other lesion segments number {placed}.")
    if args.lesions is not None:
        return args.lesions
    # A lesion that is scored needs its cores, also if it has not been placed.
    return max(placed, count_scored_lesions(args.pirads or ""), 1)


def _cores(args: argparse.Namespace, gland: "Gland", scheme: str) -> tuple[list[dict[str, object]], str]:
    from needlekit.anatomy.sectors import locate
    from needlekit.biopsy.cores import place_cores, placement_note

    if args.out and not args.out.name.lower().endswith(".mrk.json"):
        raise InputError(f"The cores are written as markups, so {args.out.name} must end in .mrk.json.")
    cores = place_cores(scheme, gland, args.target or ())
    placed = [(label, ras, locate(gland, ras)) for label, ras in zip(cores.labels, cores.points_ras, strict=True)]
    rows = [(label, " ".join(f"{mm:.1f}" for mm in ras), where.words) for label, ras, where in placed]
    lines = [columns(("Core", "R A S", "Lies in"), rows), placement_note(scheme, gland, cores.points_ras)]
    if args.out:
        write_markups(args.out, "Fiducial", cores.points_ras, cores.labels)
        lines.append(f"Wrote {len(placed)} points to {args.out}.")
    listed = [{"label": label, "ras": ras, "sector": where.sector, "zone": where.zone} for label, ras, where in placed]
    return listed, "\n".join(lines)


def _score_man(args: argparse.Namespace, model: BiopsyModel) -> Output:
    gland, remarks = _gland(args)
    started = time.perf_counter()
    inputs = {name: getattr(args, name) for name in INPUTS}
    if gland and args.volume is None:
        inputs["volume"] = gland.volume_cc
    score = score_man(**inputs, lesions=_lesion_count(args, gland), model=model, budget_percent=args.budget)
    unused = [name for name, value in inputs.items() if value is not None and name not in model.needed]
    data = score.record() | {"unused": unused, "model": {"name": model.name, "auc": model.validation.auc}}
    data["warnings"] = remarks
    paragraphs = [
        "\n".join(filter(None, [wording.headline(score), *score.reasons, wording.eau_sentence(score), *remarks])),
        columns(wording.OPTION_HEADER, wording.option_rows(score)),
        wording.score_sentence(score),
        columns(wording.INPUT_HEADER, wording.input_rows(score, model)),
        "\n".join(filter(None, [wording.basis_sentence(score, model), wording.model_sentence(model)])),
    ]
    if gland:
        data["gland_volume_cc"] = gland.volume_cc
    if gland and (args.out or args.scheme):
        data["cores"], note = _cores(args, gland, args.scheme or score.recommendation)
        paragraphs.append(note)
    return Output(data | {"seconds": time.perf_counter() - started}, "\n\n".join(paragraphs))


def run(args: argparse.Namespace) -> Output:
    his_options = (*INPUTS, "lesions", "segmentations", "target", "scheme")
    one_man = bool(args.names) or any(getattr(args, name) is not None for name in his_options)
    if args.cohort and one_man:
        raise InputError("Give a table of men, or one man's values, not both.")
    if not args.cohort and not one_man:
        raise InputError("Give --age, --psa, --volume and --pirads, or a table of men.")
    return (_score_cohort if args.cohort else _score_man)(args, model_of(args))
