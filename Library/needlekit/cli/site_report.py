"""`needlekit site-report`"""

import argparse
from dataclasses import asdict
from pathlib import Path
from typing import Any

from needlekit.cli.output import Output, columns
from needlekit.cli.site_shared import add_own_site
from needlekit.errors import InputError
from needlekit.planning.site_model import LearnedError, SiteModel
from needlekit.site import performance
from needlekit.site.folder import Site
from needlekit.site.lessons import headline, lessons
from needlekit.site.models import model_states
from needlekit.site.page import CASE_HEADER, CHANCE_HEADER, site_page, write_page

FIGURES = ("shared", "bias_mm", "median_miss_mm")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_own_site(parser)
    parser.add_argument("--list", action="store_true", help="list its patients, with the keys that site-forget takes")
    parser.add_argument("--out", type=Path, metavar="PAGE.html", help="write the page, with its charts")


def _setup_data(learned: LearnedError) -> dict[str, Any]:
    names = ("patients", "needles", *FIGURES, "is_used", "has_changed", "basis")
    return asdict(learned.setup) | {name: getattr(learned, name) for name in names}


def model_data(model: SiteModel) -> dict[str, Any]:
    """The counts are totals over all guides and needles. The other figures are for the pair that was used last."""
    setups = list(map(_setup_data, model.learned))
    counts = {name: sum(each[name] for each in setups) for name in ("patients", "needles")}
    return counts | {name: setups[0][name] if setups else None for name in FIGURES} | {"setups": setups}


def model_text(model: SiteModel) -> str:
    return "\n\n".join([headline(model), *("\n".join(lessons(each)) for each in model.learned)])


def run(args: argparse.Namespace) -> Output:
    if args.out and args.out.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"The page is HTML, so {args.out.name} must end in .html.")
    page, models = site_page(site := Site.existing(args.site)), model_states(site)
    if args.out:
        write_page(site, args.out)
    patients = [entry.outcomes for entry in page.history.entries]
    data = model_data(page.model) | {
        "warnings": page.warnings,
        "chances": list(map(asdict, performance.chances(patients))),
        "insertions_a_core": (effort := performance.effort(patients)) and asdict(effort),
        "cases": [
            {"key": entry.identity.key, "origin": entry.origin, "insertions": list(map(asdict, entry.outcomes))}
            for entry in page.history.entries
        ],
        "models": {name: state.is_own for name, state in models.items()},
    }
    paragraphs = [*page.warnings, model_text(page.model)]
    for section in page.sections.values():
        table = [columns(CHANCE_HEADER, section.rows)] if section.rows else []
        paragraphs.append("\n".join([section.title, section.sentence, *table]))
    paragraphs += [" ".join(state.sentence for state in models.values())]
    paragraphs += [columns(CASE_HEADER, page.case_rows)] * args.list
    return Output(data, "\n\n".join(paragraphs))
