"""`needlekit site-forget`"""

import argparse
from pathlib import Path

from needlekit.cli.output import Output, show_progress
from needlekit.cli.site_report import model_data, model_text
from needlekit.cli.site_shared import add_own_site
from needlekit.errors import InputError
from needlekit.procedure.owner import Procedure
from needlekit.site.folder import Site
from needlekit.site.history import History, Identity, read_history, withdraw
from needlekit.site.past_cases import identity_of
from needlekit.site.sources import is_table
from needlekit.site.table_cases import table_cases
from needlekit.site.updating import current_model
from needlekit.tracks import by_case, read_tracks


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("which", nargs="+", metavar="WHICH", help="a case's folder, a table, or a key from `site-report --list`")
    add("--case", nargs="+", default=[], metavar="NAME", help="only these cases of the table")
    add_own_site(parser)


def _identities(which: str, names: list[str], history: History) -> list[Identity]:
    if (path := Path(which)).exists() and is_table(path):
        cases = {case.name.casefold(): case.identity for case in table_cases(by_case(read_tracks(path)))}
        if unknown := [name for name in names if name.casefold() not in cases]:
            raise InputError(f'{which} has no case "{unknown[0]}".')
        return [cases[name.casefold()] for name in names or cases]
    if names:
        raise InputError("--case goes only with a table.")
    if path.exists():
        return [identity_of(Procedure.open(path if path.is_dir() else path.parent))]
    if (entry := history.find(Identity(which.strip().lower()))) is None:
        raise InputError(f"{which} is no file, no folder, and no key that `needlekit site-report --list` gives.")
    return [entry.identity]


def run(args: argparse.Namespace) -> Output:
    history = read_history(site := Site.existing(args.site))
    identities = [each for which in args.which for each in _identities(which, args.case, history)]
    known = len({entry.identity.key for each in identities if (entry := history.find(each))})
    withdraw(site, identities)
    model = current_model(site, show_progress)
    text = f"Taken out of the needle log: {known}. Kept out of later learning and training: {len(identities)}."
    return Output(model_data(model) | {"removed": known}, f"{text}\n\n{model_text(model)}")
