"""`needlekit calibrate`"""

import argparse
import time
from dataclasses import asdict, replace
from pathlib import Path

from needlekit.cli import options
from needlekit.cli.output import Output
from needlekit.cli.site_option import add_site, site_of
from needlekit.errors import InputError
from needlekit.planning.site_model import SiteModel
from needlekit.procedure.calibration import TrackModel, calibrate
from needlekit.tracks import Track, by_case, read_tracks


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "tracks",
        type=Path,
        metavar="TRACKS",
        help="case, track, x_mm, y_mm, z_mm, with z along the guide from the skin",
    )
    add("--depth", type=float, required=True, metavar="MM", help="the next insertion's depth past the skin")
    add("--case", help="which case, if the table has several")
    add("--prior", metavar="KPA[:SD]", help="the tissue's stiffness, log-normal (default: 22:15)")
    add(
        "--bevel-direction",
        type=float,
        metavar="DEG",
        help="where the bevel pushes, from x toward y (default: unknown)",
    )
    add("--entry-offset", type=float, metavar="MM", help="spread of the entry point")
    add("--entry-angle", type=float, metavar="DEG", help="spread of the entry angle")
    add(
        "--shared",
        type=float,
        metavar="SHARE",
        help="the share of the variance that repeats, 0 to 0.99 (default: learned)",
    )
    add("--noise", type=float, metavar="MM", help="the error of one point (default: measured from the tracks)")
    add_site(parser)
    options.add_mechanics(parser)


def _one_case(tracks: list[Track], chosen: str | None) -> list[Track]:
    cases = by_case(tracks)
    matches = [own for name, own in cases.items() if chosen is None or name.casefold() == chosen.casefold()]
    if len(matches) != 1:
        raise InputError(f"Choose one case with --case. The table has: {', '.join(list(cases)[:20])}.")
    return matches[0]


def _learned_from_others(site: Path, table: list[Track], case: str) -> SiteModel | None:
    """The site's model without this patient, whose tracks would count twice. None if the site does not have him."""
    from needlekit.site.folder import Site  # A command with no site does not wait for these imports.
    from needlekit.site.table_cases import table_cases
    from needlekit.site.updating import model_without

    return model_without(Site(site), next(each.identity for each in table_cases(by_case(table)) if each.name == case))


def run(args: argparse.Namespace) -> Output:
    tracks = _one_case(table := read_tracks(args.tracks), args.case)
    defaults, site = TrackModel(), site_of(args)
    model = TrackModel(
        options.mechanics(args, site.needle),
        options.parse_prior(args.prior, "log-normal") if args.prior else defaults.prior,
        replace(defaults.entry, **options.given(offset_sd_mm=args.entry_offset, angle_scale_deg=args.entry_angle)),
        replace(defaults.sharing, share=args.shared),
        args.bevel_direction,
        args.noise,
        (args.site and _learned_from_others(args.site, table, tracks[0].case)) or site.model,
    )
    started = time.perf_counter()
    result = calibrate(tracks, args.depth, model)
    data = asdict(result) | {"case": tracks[0].case, "tracks": len(tracks), "seconds": time.perf_counter() - started}
    lines = [
        f"At {args.depth:g} mm, expect the next tip at x = {result.tip_mm[0]:.2f}, y = {result.tip_mm[1]:.2f} mm"
        f" (95%: within {result.tip95_mm:.1f} mm).",
        f"Tracks: {len(tracks)}. About {result.shared:.0%} of the deviation's variance is shared between insertions.",
        result.basis,
        *(
            f'Track "{name}" is too far from what the model expects, and only widens the region.'
            for name in result.unexplained
        ),
    ]
    return Output(data, "\n".join(lines))
