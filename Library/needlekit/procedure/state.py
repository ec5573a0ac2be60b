"""All that is known of one patient's case. It is never changed in place: each action gives a new state."""

import uuid
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, Protocol, TypeVar

import numpy as np

from needlekit.anatomy.body_surface import BodySurface
from needlekit.anatomy.roles import Role
from needlekit.anatomy.segments import LabelLayer
from needlekit.arrays import Array
from needlekit.errors import InputError, check_range
from needlekit.field_of_view import FieldOfView
from needlekit.intake.patients import Patient
from needlekit.intake.roles import RoleHint, ScanRole
from needlekit.intake.times import SAME_ACQUISITION, are_days_apart, dicom_moment
from needlekit.planning.forecast.error_model import Sharing
from needlekit.planning.gun import Gun
from needlekit.planning.lines import GuideKind
from needlekit.planning.settings import PlanSettings
from needlekit.planning.tissues import Tissue
from needlekit.procedure.aiming import Aim
from needlekit.procedure.angled import AngledGuide, PlacedAngledGuide, load_angled_guide
from needlekit.procedure.case import Accuracy
from needlekit.procedure.frame import Frame, load_frame
from needlekit.procedure.freehand import Freehand, Lying
from needlekit.procedure.guides import Guide
from needlekit.procedure.record import Core, Insertion
from needlekit.procedure.targets import Target
from needlekit.procedure.template import PlacedTemplate, Template, load_template
from needlekit.registration.warp import Warp

NO_SCAN = ""
"""In place of a scan's ID, for what was drawn on a scan that the case does not have."""


def new_id() -> str:
    return uuid.uuid4().hex[:12]


@dataclass(frozen=True, eq=False)
class Scan:
    """A series in the case. Its voxels are kept apart, by `Procedure`."""

    id: str
    name: str
    role: ScanRole
    extent: FieldOfView | None
    """None if it could not be read."""
    problem: str = ""
    """Why not."""
    hint: RoleHint = field(default_factory=RoleHint)
    role_is_guessed: bool = True
    """True until the user chooses the role."""
    number: str = ""
    key: str = ""
    """Identifies the series, so that one that is sent again is recognised."""
    acquired: str = ""
    """Date and time as DICOM writes them."""
    frame_of_reference: str = ""
    is_confirmed: bool = False
    """The user has said that it shows this patient as he lies now."""
    revision: int = 0
    lying: Lying | None = None
    """How the patient lies, as the tags say."""

    @property
    def voxels_key(self) -> str:
        return f"{self.id}-{self.revision}"

    @property
    def lack_of_voxels(self) -> str:
        return f"The images of {self.name} were not saved. Load that scan again."

    def was_acquired_after(self, other: "Scan") -> bool:
        """Whether the tags show it. Where one has only a date, or the times are equal, a study's numbers tell."""
        digits = min(len(self.acquired), len(other.acquired))
        if self.acquired[:digits] != other.acquired[:digits]:
            return self.acquired[:digits] > other.acquired[:digits]
        is_numbered = self.number.isdecimal() and other.number.isdecimal() and self.shares_frame_with(other)
        return is_numbered and int(self.number) > int(other.number)

    def is_rescan_of(self, other: "Scan") -> bool:
        """Whether the times show a later acquisition, and not just another image of the same one."""
        own, others = dicom_moment(self.acquired), dicom_moment(other.acquired)
        return own is not None and others is not None and own > others + SAME_ACQUISITION

    def shares_frame_with(self, other: "Scan") -> bool:
        """Whether the tags show that positions in the two can be compared."""
        return (
            bool(self.frame_of_reference)
            and self.frame_of_reference == other.frame_of_reference
            and not self.is_elsewhere_than(other)
        )

    def is_elsewhere_than(self, other: "Scan") -> bool:
        """Whether the tags show that positions in the two cannot be compared."""
        if self.frame_of_reference and other.frame_of_reference and self.frame_of_reference != other.frame_of_reference:
            return True
        # Some scanners, and anonymisers, keep a frame of reference from one visit to the next.
        return are_days_apart(self.acquired, other.acquired)


@dataclass(frozen=True)
class Refusal:
    """A scan that the case did not take, as a rule because it is another patient's. Nothing of him is kept."""

    name: str
    key: str
    is_dismissed: bool = False
    is_late: bool = False
    """It may be this patient's, but came when his case was closed."""
    is_of_later_visit: bool = False
    """It may be this patient's, but is of a later day than the needles and cores in the record."""
    may_be_renamed: bool = False
    """It was scanned in this position, and only its name or only its ID differs, as after a correction."""
    is_renamed: bool = False
    """The user has said that it is this patient's."""

    @property
    def cause(self) -> str:
        """Words that complete "Refused, as"."""
        if self.may_be_renamed:
            return "its name or ID differs"
        if self.is_of_later_visit:
            return "of a later day than this procedure"
        return "it came after the case was closed" if self.is_late else "of another patient"


@dataclass(frozen=True, eq=False)
class Link:
    """A registration: it carries what lies in one scan to its place in another."""

    source: str
    destination: str
    motion: Array | Warp | None
    """None if the scans could not be matched."""
    sentence: str
    """What was found, or why nothing was."""
    is_approved: bool = False
    error_mm: float = 0.0
    """The standard deviation that it adds to a target's position. A warp knows its own."""
    time: str = ""

    @property
    def awaits_approval(self) -> bool:
        return self.motion is not None and not self.is_approved

    @property
    def is_warp(self) -> bool:
        return isinstance(self.motion, Warp)


@dataclass(frozen=True)
class Segment:
    id: str
    name: str
    colour: tuple[float, ...] = (0.5, 0.5, 0.5)
    hint: Role | None = None
    """What its code or its file suggests."""
    tissue: Tissue | None = None
    """The user's choice."""
    error_mm: float = 0.0
    """The standard deviation of an automatic outline's position."""


@dataclass(frozen=True, eq=False)
class Segmentation:
    id: str
    name: str
    scan_id: str
    segments: tuple[Segment, ...]
    layers: tuple[LabelLayer, ...]
    """They name their labels by segment ID."""
    is_used: bool = True
    is_estimate: bool = False
    """Outlined automatically, and not yet approved."""


@dataclass(frozen=True, eq=False)
class DrawnTarget:
    """A target where it was drawn."""

    target: Target
    scan_id: str
    pirads: int | None = None
    is_renamed: bool = False
    """A lesion takes its segment's name until the user gives it one."""
    is_removed: bool = False
    is_outlined: bool = True
    """False for a lesion whose segment is gone. It is kept, since its cores are, and the segment may come back."""

    @property
    def id(self) -> str:
        return self.target.id

    @property
    def is_active(self) -> bool:
        return self.is_outlined and not self.is_removed


@dataclass(frozen=True, eq=False)
class Pose:
    """Where the frame lies."""

    frame_to_ras: Array
    error95_mm: float = 0.0
    rms_mm: float | None = None
    """None if the pose was given, not fitted."""
    is_checked: bool = False


@dataclass(frozen=True, eq=False)
class ScannedSkin:
    surface: BodySurface
    """Empty if none was found."""
    problem: str = ""
    is_checked: bool = False


@dataclass(frozen=True, eq=False)
class Equipment:
    """What a site keeps from one patient to the next."""

    frame: Frame = field(default_factory=load_frame)
    template: Template = field(default_factory=load_template)
    gun: Gun | None = None
    """None until the user has said which kind it is."""
    scans_stylet_out: bool = False
    """Whether a semi-automatic gun is usually scanned with its stylet out."""
    finder: str = ""
    """The folder of a site's own needle finder."""
    guide_kind: GuideKind = "template"
    """Which is in use: the template, the angled guide, or none."""
    angled: AngledGuide = field(default_factory=load_angled_guide)

    @property
    def needs_transform(self) -> bool:
        """Whether a scan of a frame cannot place the guide."""
        return self.guide_kind == "template" and not self.template.has_frame

    @property
    def guide_name(self) -> str:
        return self.placed(np.eye(4)).name

    def placed(self, frame_to_ras: Array, error95_mm: float = 0.0) -> Guide:
        """Freehand, with no skin yet."""
        if self.guide_kind == "angled":
            return PlacedAngledGuide(self.angled, frame_to_ras, error95_mm)
        return Freehand() if self.guide_kind == "freehand" else PlacedTemplate(self.template, frame_to_ras, error95_mm)


@dataclass(frozen=True, eq=False)
class AimSettings:
    skin_mm: float | None = None
    skin_ras: Array | None = None
    """A landmark, which takes the place of `skin_mm`. Freehand, a marker from which the entry is measured."""
    bevel: Literal["best", "any"] | float = "best"
    prefer_safer: bool = False
    wanted_chance: float = 0.9
    sharing: Sharing = field(default_factory=Sharing)
    accuracy: Accuracy = field(default_factory=Accuracy)
    lying: Lying | None = None
    """Freehand, no entry is given on the side that lies on the table. None leaves it to the planning scan's tags."""
    skin_scan_id: str = NO_SCAN
    """The scan on which `skin_ras` was placed. With none, it is the first planning scan."""

    def __post_init__(self) -> None:
        check_range("The wanted chance", self.wanted_chance, 0.01, 0.99)
        check_range("The skin's distance from the guide", self.skin_mm or 0, 0, 150, "mm")


@dataclass(frozen=True, eq=False)
class Mark:
    """The needle in one scan, as it was found or as the user drew it."""

    path_ras: Array | None = None
    """None if there is none."""
    found: int = 0
    """How many needles the search found."""
    is_sure: bool = True
    tip_outside: bool = False
    is_by_hand: bool = False
    problem: str = ""
    """Why the search failed."""
    other_path_ras: Array | None = None
    """The same needle with its other plausible tip."""
    is_provisional: bool = False
    """The search was unsure, and had no plan to go by. It is repeated once there is one."""


@dataclass(frozen=True)
class Watch:
    folder: str = ""
    since: float = 0.0
    """In seconds since the epoch. Files that were there before are not this case's."""


@dataclass(frozen=True, eq=False)
class State:
    patient: Patient = field(default_factory=Patient)
    patient_is_tagged: bool = False
    """The scans' tags name the patient, so the user cannot change the name."""
    former_patients: tuple[Patient, ...] = ()
    """His names and IDs before they were corrected at the scanner."""
    operator: str = ""
    clinical: Mapping[str, str] = field(default_factory=dict)
    """Age, PSA and the other inputs of the biopsy score, as typed."""
    opened: str = ""
    closed: str = ""
    watch: Watch = field(default_factory=Watch)

    scans: tuple[Scan, ...] = ()
    """In order of time."""
    refusals: tuple[Refusal, ...] = ()
    links: tuple[Link, ...] = ()
    landmarks_ras: Array | None = None
    """Pairs, on the earlier scan and on the planning scan, that correct their registration."""

    equipment: Equipment = field(default_factory=Equipment)
    fits: Mapping[str, Pose | str] = field(default_factory=dict)
    """By scan: the frame's pose, or why it does not fit."""
    given_pose: Pose | None = None
    skins: Mapping[str, ScannedSkin] = field(default_factory=dict)
    """By scan, in a freehand case. A needle scan's is empty unless the skin has moved."""
    settings: PlanSettings = field(default_factory=PlanSettings)
    aiming: AimSettings = field(default_factory=AimSettings)

    segmentations: tuple[Segmentation, ...] = ()
    outlining: Mapping[str, str | None] = field(default_factory=dict)
    """By scan: what automatic outlining had to say, or None while the user waits for it."""
    targets: tuple[DrawnTarget, ...] = ()
    selected: str = ""
    cores_scheme: str = ""
    """The scheme by which systematic cores were last planned."""
    cores_are_withdrawn: bool = False
    """The gland or the targets have changed since, so those that were not yet taken are gone."""

    aims: Mapping[str, Aim] = field(default_factory=dict)
    """By target: what the user was last told."""
    aims_before: Mapping[str, Mapping[str, Aim]] = field(default_factory=dict)
    """By scan: the aims when it arrived, which are the plans that its needle may have followed."""
    marks: Mapping[str, Mark] = field(default_factory=dict)
    insertions: tuple[Insertion, ...] = ()
    cores: tuple[Core, ...] = ()

    @property
    def is_freehand(self) -> bool:
        return self.equipment.guide_kind == "freehand"

    @property
    def frame_scan(self) -> Scan | None:
        """The scan of the frame that places the guide."""
        is_unused = self.given_pose or self.is_freehand or self.equipment.needs_transform
        return None if is_unused else self.latest(ScanRole.FRAME)

    def skin_scan(self, until_id: str = "") -> Scan | None:
        """The scan whose skin counts: the planning scan, or the latest needle scan since then in which it has moved.

        With `until_id`, the scans after that one are left out. Its planning scan may have become an earlier scan since.
        """
        moved = {key for key, skin in self.skins.items() if len(skin.surface.points_ras)}
        scans = self.scans[: self.scans.index(self.scan(until_id)) + 1] if until_id else self.scans
        is_replanned = self.latest(ScanRole.PLANNING) not in scans
        for scan in reversed(scans):
            was_planning = is_replanned and scan.role is ScanRole.EARLIER and scan.shares_frame_with(scans[-1])
            if scan.role is ScanRole.PLANNING or was_planning or (scan.role is ScanRole.NEEDLE and scan.id in moved):
                return scan
        return None

    @property
    def has_stranger(self) -> bool:
        """Whether another patient's scan has come, and the user has not yet said whose case goes on."""
        return any(not each.is_dismissed for each in self.refusals)

    @property
    def record_acquired(self) -> str:
        """When the procedure in the record was scanned. Empty until it has a needle or a core."""
        scans = [self.scan(each.scan_id) for each in self.insertions]
        scans += self.scans_for(ScanRole.FRAME)[::-1] if scans or self.cores else []
        return next((scan.acquired for scan in scans if scan.acquired), "")

    def scan(self, scan_id: str) -> Scan:
        return _find(self.scans, scan_id, "scan")

    def segmentation(self, segmentation_id: str) -> Segmentation:
        return _find(self.segmentations, segmentation_id, "segmentation")

    def target(self, target_id: str) -> DrawnTarget:
        return _find(self.targets, target_id, "target")

    def insertion(self, insertion_id: str) -> Insertion:
        return _find(self.insertions, insertion_id, "needle")

    def core(self, core_id: str) -> Core:
        return _find(self.cores, core_id, "core")

    def scans_before(self, scan_id: str, *roles: ScanRole) -> list[Scan]:
        return [scan for scan in self.scans[: self.scans.index(self.scan(scan_id))] if scan.role in roles]

    def check_drawn_on(self, scan_id: str) -> None:
        if scan_id != NO_SCAN:
            self.scan(scan_id)

    def past_insertion_in(self, scan_id: str) -> Insertion | None:
        """That scan's needle, if it was fired or followed by another. What has changed since does not apply to it."""
        row = self.insertion_in(scan_id)
        return row if row and (self.cores_of(row) or row is not self.insertions[-1]) else None

    def gun_in(self, scan_id: str) -> Gun | None:
        row = self.past_insertion_in(scan_id)
        return row.gun if row and row.gun and row.gun.confirmed else self.equipment.gun

    def scans_for(self, *roles: ScanRole) -> list[Scan]:
        return [scan for scan in self.scans if scan.role in roles]

    def latest(self, *roles: ScanRole) -> Scan | None:
        return next(reversed(self.scans_for(*roles)), None)

    def link(self, source: str, destination: str) -> Link | None:
        return next((each for each in self.links if (each.source, each.destination) == (source, destination)), None)

    def insertion_in(self, scan_id: str) -> Insertion | None:
        return next((each for each in self.insertions if each.scan_id == scan_id), None)

    def cores_from(self, target_id: str) -> list[Core]:
        return [core for core in self.cores if core.target_id == target_id]

    def cores_of(self, insertion: Insertion) -> list[Core]:
        return [core for core in self.cores if core.insertion_id == insertion.id]

    def with_link(self, link: Link) -> "State":
        earlier = self.link(link.source, link.destination)
        return replace(self, links=(*(each for each in self.links if each is not earlier), link))


class Identified(Protocol):
    @property
    def id(self) -> str: ...


Thing = TypeVar("Thing", bound=Identified)


def _find(things: Iterable[Thing], thing_id: str, kind: str) -> Thing:
    for thing in things:
        if thing.id == thing_id:
            return thing
    raise InputError(f"This case has no such {kind}.")


def having(things: tuple[Thing, ...], thing: Thing) -> tuple[Thing, ...]:
    """With `thing` in place of the one that has its ID, or else at the end."""
    if all(each.id != thing.id for each in things):
        return (*things, thing)
    return tuple(thing if each.id == thing.id else each for each in things)
