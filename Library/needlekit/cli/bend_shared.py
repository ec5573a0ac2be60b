"""The arguments that the bending commands share."""

import argparse
from pathlib import Path

from needlekit.bending.folders import read_cases
from needlekit.bending.model import SHIPPED
from needlekit.bending.sources import TrackReader
from needlekit.bending.trials import TrainingPatient
from needlekit.errors import InputError
from needlekit.site.folder import Site

SOURCES = "a table of tracks, a markups file, the JSON of localize, a BIDS electrodes.tsv, or a folder of cases"


def add_tracks(parser: argparse.ArgumentParser, optional: bool = False) -> None:
    parser.add_argument("tracks", type=Path, metavar="TRACKS", nargs="?" if optional else None, help=SOURCES)
    parser.add_argument(
        "--first-contact", choices=("tip", "entry"), help="which end of a BIDS electrode has contact 1 (default: tip)"
    )
    parser.add_argument("--skip-bad", action="store_true", help="leave out, and list, tracks that would be refused")


def add_model(parser: argparse.ArgumentParser) -> None:
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument(
        "--model",
        type=lambda text: SHIPPED if text == "electrodes" else Path(text),
        help="a file from bend-train, or `electrodes` for the shipped model (the default, except with --plan)",
    )
    choice.add_argument("--site", type=Path, metavar="SITE", help="use this site's model")


def model_path(args: argparse.Namespace) -> Path | None:
    """None if no model was chosen."""
    if not args.site:
        return args.model
    if not (path := Site.existing(args.site).bending_model).is_file():
        raise InputError(f"{args.site} has no bending model. `needlekit site-train bending` makes one.")
    return path


def cases_of(args: argparse.Namespace, as_plans: bool = False) -> tuple[list[TrainingPatient], list[str]]:
    """The cases, and notes on what was left out."""
    reader = TrackReader(args.first_contact, args.skip_bad)
    return read_cases(args.tracks, reader, as_plans), reader.notes
