"""The site's frame, template, needle, gun and finder, the folder that it watches, and its scanner's address."""

import json
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from needlekit.deflection.needle import Mechanics, Needle
from needlekit.errors import InputError
from needlekit.files import read_versioned, write_versioned
from needlekit.intake.addresses import DICOM_PORT, OPENIGTLINK_PORT
from needlekit.planning.settings import PlanSettings
from needlekit.procedure.catalog import site_folder
from needlekit.procedure.journal import dump_value, load_value
from needlekit.procedure.owner import Procedure
from needlekit.procedure.state import Equipment, State

KIND, VERSION = "equipment", 1


@dataclass(frozen=True, eq=False)
class SiteSetup:
    """It holds nothing of any patient."""

    equipment: Equipment = field(default_factory=Equipment)
    needle: Needle = field(default_factory=Needle)
    watched_folder: str = ""

    @classmethod
    def of(cls, state: State) -> "SiteSetup":
        return cls(state.equipment, state.settings.mechanics.needle, state.watch.folder)

    def new_procedure(self) -> Procedure:
        """The gun's lengths are filled in, and are confirmed anew for each patient."""
        gun = self.equipment.gun and replace(self.equipment.gun, confirmed=False)
        return Procedure.new(replace(self.equipment, gun=gun), PlanSettings(Mechanics(self.needle)))


def _path() -> Path:
    return site_folder() / "equipment.json"


def remembered_setup() -> SiteSetup:
    if not _path().exists():
        return SiteSetup()
    content = read_versioned(_path(), KIND, VERSION)
    try:
        return SiteSetup(*(load_value(json.dumps(content[key])) for key in ("equipment", "needle", "watched_folder")))
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{_path()} is damaged. Delete it, and enter the equipment again.") from error


def remember_setup(setup: SiteSetup) -> None:
    write_versioned(_path(), KIND, VERSION, {key: json.loads(dump_value(value)) for key, value in vars(setup).items()})


@dataclass(frozen=True)
class Links:
    """What the user last typed. Whether a link was on is never kept."""

    scanner: str = ""
    port: int = DICOM_PORT
    live_server: str = ""
    live_port: int = OPENIGTLINK_PORT


def remembered_links() -> Links:
    """A damaged file counts as none, since the addresses are in view before they are used."""
    try:
        content = read_versioned(site_folder() / "links.json", "links", 1)
        return Links(**{name: type(default)(content[name]) for name, default in asdict(Links()).items()})
    except (KeyError, TypeError, ValueError):
        return Links()


def remember_links(links: Links) -> None:
    write_versioned(site_folder() / "links.json", "links", 1, asdict(links))
