"""The site's frame, template, needle, gun and finder, the folder that it watches, and its scanner's address."""

import json
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from needlekit.case_folders import cases_folder
from needlekit.deflection.needle import Mechanics, Needle
from needlekit.errors import InputError
from needlekit.files import read_versioned, write_text
from needlekit.intake.addresses import DICOM_PORT, OPENIGTLINK_PORT
from needlekit.planning.settings import PlanSettings
from needlekit.procedure.journal import dump_value, load_value
from needlekit.procedure.owner import Procedure
from needlekit.procedure.state import Equipment, State
from needlekit.reuse import is_same
from needlekit.site.folder import Site, locked, write_undated
from needlekit.site.stored_model import stored_model

KIND, VERSION = "equipment", 1


@dataclass(frozen=True, eq=False)
class SiteSetup:
    """What carries over from one case to the next. It holds nothing about any patient."""

    equipment: Equipment = field(default_factory=Equipment)
    needle: Needle = field(default_factory=Needle)
    watched_folder: str = ""

    @classmethod
    def of(cls, state: State) -> "SiteSetup":
        return cls(state.equipment, state.settings.mechanics.needle, state.watch.folder)

    def new_procedure(self) -> Procedure:
        """A new case with this equipment. The gun's lengths must be confirmed again for each patient."""
        gun = self.equipment.gun and replace(self.equipment.gun, confirmed=False)
        return Procedure.new(
            replace(self.equipment, gun=gun), PlanSettings(Mechanics(self.needle), site=stored_model(Site()))
        )


def _watched_note() -> Path:
    """It is in the folder of cases, not the site's, because a watched folder may be named after a patient or a day."""
    return cases_folder() / "watched-folder.txt"


def site_equipment(site: Site) -> tuple[Equipment, Needle]:
    if not site.equipment.exists():
        return Equipment(), Needle()
    content = read_versioned(site.equipment, KIND, VERSION)
    try:
        equipment, needle = (load_value(json.dumps(content[key])) for key in ("equipment", "needle"))
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{site.equipment} is damaged. Delete it, and enter the equipment again.") from error
    return replace(equipment, finder=equipment.finder and str(site.path.absolute() / equipment.finder)), needle


def remembered_setup() -> SiteSetup:
    note = _watched_note()
    return SiteSetup(*site_equipment(Site()), note.read_text(encoding="utf-8").strip("\n") if note.is_file() else "")


def _remember(site: Site, changes: dict[str, Any], needle: Needle | None = None) -> None:
    with locked(site.equipment):
        equipment, old_needle = site_equipment(site)
        if Path((equipment := replace(equipment, **changes)).finder) == site.finder:
            equipment = replace(equipment, finder=site.finder.name)  # So that the folder can be moved.
        content = {"equipment": equipment, "needle": needle or old_needle}
        write_undated(site.equipment, KIND, VERSION, {key: json.loads(dump_value(e)) for key, e in content.items()})


def remember_setup(setup: SiteSetup, before: SiteSetup | None = None) -> None:
    """Store what differs from `before`. Other settings are left alone, since another program may have changed them."""
    changes = {each.name: getattr(setup.equipment, each.name) for each in fields(Equipment)}
    if before:
        changes = {name: new for name, new in changes.items() if not is_same(new, getattr(before.equipment, name))}
    _remember(Site(), changes, None if before and before.needle == setup.needle else setup.needle)
    if setup.watched_folder:
        cases_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        write_text(_watched_note(), f"{setup.watched_folder}\n")


def remember_finder(site: Site, folder: str) -> None:
    _remember(site, {"finder": folder})


@dataclass(frozen=True)
class Links:
    """The addresses that the user last typed. Whether a link was switched on is never stored."""

    scanner: str = ""
    port: int = DICOM_PORT
    live_server: str = ""
    live_port: int = OPENIGTLINK_PORT


def remembered_links() -> Links:
    """A damaged file gives the defaults. That is safe, since the user sees the addresses before they are used."""
    try:
        content = read_versioned(Site().links, "links", 1)
        return Links(**{name: type(default)(content[name]) for name, default in asdict(Links()).items()})
    except (KeyError, TypeError, ValueError):
        return Links()


def remember_links(links: Links) -> None:
    write_undated(Site().links, "links", 1, asdict(links))
