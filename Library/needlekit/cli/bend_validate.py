"""`needlekit bend-validate`"""

import argparse
from dataclasses import asdict

from needlekit.bending.model import BendingModel, load_model
from needlekit.bending.summary import EFFECT_HEADER, SCORE_HEADER, effect_rows, model_data, overview, score_rows
from needlekit.bending.training import evaluate
from needlekit.cli.bend_shared import add_model, add_tracks, cases_of, model_path
from needlekit.cli.output import Output, columns


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_tracks(parser, optional=True)
    add_model(parser)


def model_text(model: BendingModel) -> str:
    effects = columns(EFFECT_HEADER, rows) if (rows := effect_rows(model)) else "No feature had a significant effect."
    return "\n\n".join(
        ["\n".join(overview(model) + model.notes), columns(SCORE_HEADER, score_rows(model.scores)), effects]
    )


def run(args: argparse.Namespace) -> Output:
    model = load_model(model_path(args))
    if not args.tracks:
        return Output(model_data(model), model_text(model))
    cases, notes = cases_of(args)
    scores, _ = evaluate(model, cases)
    caution = "These figures hold only if the model was not trained on these cases."
    return Output(
        {"cases": len(cases), "defaults": model.defaults, "scores": list(map(asdict, scores)), "notes": notes},
        "\n".join([columns(SCORE_HEADER, score_rows(scores)), *notes, caution]),
    )
