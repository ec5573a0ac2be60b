"""`needlekit plan --template` or `--guide`: the best line for each target, given the needles seen so far."""

import argparse
import time
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from needlekit.anatomy.segments import Anatomy
from needlekit.cli import options
from needlekit.cli.output import Output, columns, show_progress
from needlekit.cli.plan_procedure import procedure_of
from needlekit.errors import InputError
from needlekit.planning.plan_folder import replacing_plan
from needlekit.planning.settings import PlanSettings
from needlekit.procedure import wording
from needlekit.procedure.advice import Advice
from needlekit.procedure.aiming import Aim
from needlekit.procedure.current_case import case_of
from needlekit.procedure.entries import entry_notes
from needlekit.procedure.owner import Procedure
from needlekit.procedure.ranking import Ranking
from needlekit.procedure.rankings import Rankings
from needlekit.procedure.state import State
from needlekit.procedure.view import today
from needlekit.volume import Volume

HOLES_SHOWN = 8


def run(args: argparse.Namespace, anatomy: Anatomy, settings: PlanSettings, scan: Volume | None) -> Output:
    procedure = procedure_of(args, anatomy, settings, scan)
    rankings, started = Rankings(procedure), time.perf_counter()
    rankings.finish(show_progress)
    seconds = time.perf_counter() - started
    if (ranked := rankings.all()) is None:
        raise InputError(rankings.problem)
    if not any(ranking.aims for ranking in ranked):
        raise InputError(" ".join(map(wording.headline, ranked)))
    if args.out:
        _write(args.out, procedure, ranked)
    advice, warnings = rankings.advice(), [*anatomy.remarks, *rankings.warnings()]
    described = [_ranking_data(procedure.state, ranking) for ranking in ranked]
    reasons = rankings.reasons(ranked[0].target.id)
    data = described[0] | {
        "basis": reasons,
        "seconds": seconds,
        "targets": described,
        "advice": _advice_data(advice) if advice else None,
        "warnings": [f"{each.target.name} lies {each.doubt}. Check its place." for each in ranked if each.doubt]
        + warnings,
    }
    notes = "\n".join(
        [
            wording.depth_note(options.gun(args), procedure.state.equipment.guide_kind),
            wording.gun(options.gun(args)),
            *warnings,
            reasons,
        ]
    )
    paragraphs = [wording.advice(advice)] if advice else []
    return Output(data, "\n\n".join([*paragraphs, *(_text(procedure.state, each) for each in ranked), notes]))


def _write(folder: Path, procedure: Procedure, rankings: list[Ranking]) -> None:
    # Drawing takes longer to import than a plan takes to make.
    from needlekit.markups import write_markups
    from needlekit.planning.display import band_surface
    from needlekit.planning.surfaces import dots, write_model
    from needlekit.procedure.printing.report import case_report
    from needlekit.procedure.printing.tables import write_needles
    from needlekit.procedure.printing.worksheet import write_worksheet

    state, targets = procedure.state, [ranking.target for ranking in rankings]
    with replacing_plan(folder) as scratch:
        write_worksheet(scratch / "worksheet.html", state, rankings)
        if state.insertions:
            case_report(procedure, shows_needles=False).write(scratch / "procedure.html")
            write_needles(scratch / "procedure.csv", state)
        centres_ras, names = [each.centre_ras for each in targets], [each.name for each in targets]
        write_markups(scratch / "targets.mrk.json", "Fiducial", centres_ras, names)
        guide = case_of(today(state)).guide
        exits_ras = guide.exits_ras if guide.labels else [aim.line.exit_ras for each in rankings for aim in each.aims]
        write_model(scratch / "holes.vtp", dots(np.array(exits_ras), 1.0))
        for number, ranking in enumerate(rankings, start=1):
            for band in ranking.bands:
                write_model(scratch / f"target-{number}-band-{band.share * 100:.0f}.vtp", band_surface(band))


def _aim_data(aim: Aim) -> dict[str, Any]:
    return {
        "label": aim.hole,
        "depth_mm": aim.depth_mm,
        "hit_probability": aim.chance,
        "bevel_direction_deg": aim.bevel_deg,
        "touch_probability": aim.risks,
        "exit_ras": aim.line.exit_ras,
        "direction_ras": aim.line.direction_ras,
        "instruction": wording.instruction(aim),
    }


def _advice_data(advice: Advice) -> dict[str, Any]:
    data = asdict(advice)
    if advice.other_hole:
        del data["other_hole"]["line"]
        data["other_hole"]["hole"] = advice.other_hole.hole
    if advice.tilt:
        data["tilt"]["aim"] = _aim_data(advice.tilt.aim)
    return data | {"sentence": wording.advice(advice)}


def _ranking_data(state: State, ranking: Ranking) -> dict[str, Any]:
    data: dict[str, Any] = {
        "target": ranking.target.name,
        "holes": list(map(_aim_data, ranking.aims)),
        "problem": ranking.problem,
        "doubt": ranking.doubt,
        "notes": entry_notes(state, ranking.chosen) if ranking.chosen else [],
    }
    if ranking.chosen and ranking.straight and ranking.cores:
        data |= {
            "chosen": _aim_data(ranking.chosen),
            "safer": ranking.safer and _aim_data(ranking.safer),
            "straight": _aim_data(ranking.straight),
            "spread95_mm": ranking.spread95_mm,
            "cores": {
                "holes": list(map(_aim_data, ranking.cores.aims)),
                "touch_probability": ranking.cores.risks,
                "hit_probability": ranking.cores.chance,
                "reached": ranking.cores.reached,
            },
        }
    return data


def _text(state: State, ranking: Ranking) -> str:
    notes = entry_notes(state, ranking.chosen) if ranking.chosen else []
    lines = [wording.headline(ranking), *notes, wording.alternative(ranking)]
    if ranking.straight:
        lines += [
            columns(*wording.aim_table(ranking.aims[:HOLES_SHOWN])),
            wording.plainest(ranking),
            wording.cores(ranking),
        ]
    return "\n".join(filter(None, lines))
