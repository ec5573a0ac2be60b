import argparse
from dataclasses import asdict, replace
from pathlib import Path

from needlekit.cli import options
from needlekit.cli.output import Output, columns
from needlekit.errors import InputError
from needlekit.planning import summary
from needlekit.planning.presets import PRESETS
from needlekit.planning.tissues import write_priors


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_anatomy(parser, files="*")
    parser.add_argument("--out", type=Path, metavar="FILE", help="write the segments' priors, to edit and reuse")
    options.add_plan_settings(parser)


def run(args: argparse.Namespace) -> Output:
    if not args.segmentations:
        if args.out:
            raise InputError("Give the segmentation whose priors are to be written.")
        rows = [(name, preset.prior.describe_draws(), preset.source) for name, preset in PRESETS.items()]
        return Output(
            {name: asdict(each) for name, each in PRESETS.items()}, columns(("Preset", "Drawn", "Source"), rows)
        )

    anatomy = options.anatomy(args)
    tissues = options.plan_settings(args, anatomy).tissues
    tissues = replace(tissues, chosen={name: tissues[name] for name in anatomy.tissue_names})
    if args.out:
        write_priors(args.out, tissues)
    lines = [
        (name, tissue.choice, summary.stiffness(tissues, name), "avoid" * tissue.avoid)
        for name, tissue in tissues.chosen.items()
    ]
    roles = {name: tissues.role(name) for name in anatomy.names}
    text = "\n".join([columns(("Segment", "Tissue", "Drawn", ""), lines), *anatomy.remarks])
    return Output(tissues.to_dict() | {"roles": roles, "warnings": list(anatomy.remarks)}, text)
