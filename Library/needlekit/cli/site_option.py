"""`--site` on the commands that forecast or find a needle. Without it they use nothing that a site has learned."""

import argparse
from dataclasses import dataclass, field
from pathlib import Path

from needlekit.cli.output import show_progress
from needlekit.deflection.needle import Mechanics, Needle
from needlekit.planning.settings import PlanSettings
from needlekit.planning.site_model import SiteModel


@dataclass(frozen=True)
class FromSite:
    model: SiteModel = field(default_factory=SiteModel)
    needle: Needle | None = None
    finder: str = ""

    @property
    def settings(self) -> PlanSettings:
        return PlanSettings(Mechanics(self.needle or Needle()), site=self.model)


def add_site(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--site", type=Path, metavar="SITE", help="use this site's model, needle and finder")


def site_of(args: argparse.Namespace) -> FromSite:
    if not args.site:
        return FromSite()
    # A command with no site does not wait for these imports.
    from needlekit.site.equipment import site_equipment
    from needlekit.site.folder import Site
    from needlekit.site.stored_model import is_behind, stored_model

    if is_behind(site := Site.existing(args.site)):
        from needlekit.site.updating import current_model

        current_model(site, show_progress)
    (equipment, needle), model = site_equipment(site), stored_model(site)
    last_used = next((each.setup.needle for each in model.learned), None)
    return FromSite(model, needle if site.equipment.exists() else last_used, equipment.finder)
