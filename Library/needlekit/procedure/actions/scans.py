"""Scans, their roles, and the registrations between them."""

from dataclasses import dataclass, replace

from needlekit.arrays import Array
from needlekit.errors import InputError
from needlekit.field_of_view import FieldOfView
from needlekit.intake.patients import Patient
from needlekit.intake.roles import ScanRole
from needlekit.procedure.actions.base import Action
from needlekit.procedure.routes import find_route
from needlekit.procedure.state import Link, Refusal, Scan, State, having


@dataclass(frozen=True, eq=False)
class ScanArrived(Action):
    scan: Scan
    patient: Patient
    follows_closing = True

    def apply(self, state: State, time: str) -> State:
        if self.patient.differs_from(state.patient):
            raise InputError(f"{self.scan.name} is of another patient.")
        # A series that was held up on its way goes before those that were acquired after it.
        earlier = max((i for i, scan in enumerate(state.scans) if self.scan.was_acquired_after(scan)), default=-1)
        later = (i for i, scan in enumerate(state.scans) if i > earlier and scan.was_acquired_after(self.scan))
        place = next(later, len(state.scans))
        # Its needle cannot have followed the aims that were given after those.
        aims = state.aims_before.get(state.scans[place].id, {}) if place < len(state.scans) else state.aims
        return replace(
            state,
            patient=state.patient.completed_by(self.patient),
            patient_is_tagged=state.patient_is_tagged or self.patient.is_known,
            scans=(*state.scans[:place], self.scan, *state.scans[place:]),
            refusals=tuple(each for each in state.refusals if not each.key or each.key != self.scan.key),
            aims_before={**state.aims_before, self.scan.id: aims},
        )


@dataclass(frozen=True, eq=False)
class ScanChanged(Action):
    """A series has grown, or the user has edited or moved a scan. What was measured in it is measured again."""

    scan_id: str
    extent: FieldOfView | None
    problem: str = ""
    is_moved: bool = False

    def apply(self, state: State, time: str) -> State:
        old = state.scan(self.scan_id)
        scan = replace(old, extent=self.extent, problem=self.problem, revision=old.revision + 1)
        if self.is_moved:
            scan = replace(scan, frame_of_reference="", acquired="", is_confirmed=False)
        # The user's own work stays, unless the scan was moved from under it.
        links = [
            e for e in state.links if scan.id not in (e.source, e.destination) or (e.is_approved and not self.is_moved)
        ]
        marks = {key: e for key, e in state.marks.items() if key != scan.id or (e.is_by_hand and not self.is_moved)}
        fits = {key: fit for key, fit in state.fits.items() if key != scan.id}
        outlines = tuple(each for each in state.segmentations if not (each.is_estimate and each.scan_id == scan.id))
        if len(outlines) < len(state.segmentations):
            state = replace(state, segmentations=outlines)
        outlining = {key: remark for key, remark in state.outlining.items() if key != scan.id or remark is None}
        scans, skins = having(state.scans, scan), {key: skin for key, skin in state.skins.items() if key != scan.id}
        return replace(state, scans=scans, skins=skins, links=tuple(links), marks=marks, fits=fits, outlining=outlining)


@dataclass(frozen=True, eq=False)
class ScanRestored(Action):
    """A scan's missing voxels have come again. What failed for lack of them is tried again."""

    scan_id: str

    def is_needed(self, state: State) -> bool:
        problems = [*state.fits.values(), *state.outlining.values(), *(skin.problem for skin in state.skins.values())]
        problems += [*(mark.problem for mark in state.marks.values()), *(link.sentence for link in state.links)]
        return state.scan(self.scan_id).lack_of_voxels in problems

    def apply(self, state: State, time: str) -> State:
        lack = state.scan(self.scan_id).lack_of_voxels
        return replace(
            state,
            fits={key: fit for key, fit in state.fits.items() if fit != lack},
            skins={key: skin for key, skin in state.skins.items() if skin.problem != lack},
            outlining={key: remark for key, remark in state.outlining.items() if remark != lack},
            marks={key: mark for key, mark in state.marks.items() if mark.problem != lack},
            links=tuple(link for link in state.links if link.sentence != lack),
        )


@dataclass(frozen=True, eq=False)
class ScanRefused(Action):
    refusal: Refusal
    follows_closing = True

    def apply(self, state: State, time: str) -> State:
        return replace(state, refusals=(*state.refusals, self.refusal))


@dataclass(frozen=True, eq=False)
class CorrectPatient(Action):
    """The patient's name or ID was corrected at the scanner."""

    patient: Patient

    def apply(self, state: State, time: str) -> State:
        return replace(state, patient=self.patient, former_patients=(*state.former_patients, state.patient))


@dataclass(frozen=True, eq=False)
class KeepPatient(Action):
    """The patient on the table is still this case's. The other scans came by mistake, or he was renamed."""

    is_renamed: bool = False
    follows_closing = True

    def apply(self, state: State, time: str) -> State:
        refusals = (
            each if each.is_dismissed else replace(each, is_dismissed=True, is_renamed=self.is_renamed)
            for each in state.refusals
        )
        return replace(state, refusals=tuple(refusals))


@dataclass(frozen=True, eq=False)
class SetRole(Action):
    scan_id: str
    role: ScanRole
    is_guessed: bool = False

    def apply(self, state: State, time: str) -> State:
        old = state.scan(self.scan_id)
        if state.insertion_in(old.id) and self.role is not ScanRole.NEEDLE:
            raise InputError(f"The needle in {old.name} is in the record, so it stays a needle scan.")
        scan = replace(old, role=self.role, role_is_guessed=self.is_guessed)
        if self.role is ScanRole.FRAME and old.role is not ScanRole.FRAME:
            # A new scan of the frame may be of a new position, or with no tags of a new patient.
            scans = tuple(replace(each, is_confirmed=False) for each in state.scans)
            state = replace(state, scans=scans, given_pose=None)
        links = tuple(each for each in state.links if each.is_approved or old.id not in (each.source, each.destination))
        # A former planning scan keeps its skin, from which its needles' depths were measured.
        keeps_skin = self.role in (old.role, ScanRole.EARLIER)
        skins = {key: skin for key, skin in state.skins.items() if key != old.id or keeps_skin}
        return _planning_first(replace(state, scans=having(state.scans, scan), links=links, skins=skins), scan)


def _planning_first(state: State, scan: Scan) -> State:
    """Files with no times come in any order, and the first planning scan was taken before any needle's."""
    if scan.role is not ScanRole.PLANNING or state.scans_before(scan.id, ScanRole.PLANNING):
        return state
    needle_scans = state.scans_before(scan.id, ScanRole.NEEDLE)
    if not needle_scans or any(scan.was_acquired_after(each) or state.insertion_in(each.id) for each in needle_scans):
        return state
    others, place = [each for each in state.scans if each is not scan], state.scans.index(needle_scans[0])
    return replace(state, scans=(*others[:place], scan, *others[place:]))


def _with_link(state: State, link: Link) -> State:
    """Two scans have one route, so an approved link takes the place of the last step of any other."""
    if link.is_approved and (route := find_route(state.links, link.source, link.destination)):
        state = replace(state, links=tuple(each for each in state.links if each is not route[-1][0]))
    return state.with_link(link)


@dataclass(frozen=True, eq=False)
class ConfirmScan(Action):
    scan_id: str
    undoing = "the scan's confirmation"

    def apply(self, state: State, time: str) -> State:
        return replace(state, scans=having(state.scans, replace(state.scan(self.scan_id), is_confirmed=True)))


@dataclass(frozen=True, eq=False)
class LinkFound(Action):
    link: Link

    def apply(self, state: State, time: str) -> State:
        earlier = state.link(self.link.source, self.link.destination)
        return state if earlier and earlier.is_approved else _with_link(state, replace(self.link, time=time))


@dataclass(frozen=True, eq=False)
class ApproveLink(Action):
    source: str
    destination: str
    undoing = "the move of the targets to that scan"

    def apply(self, state: State, time: str) -> State:
        link = state.link(self.source, self.destination)
        if link is None or link.motion is None:
            raise InputError("There is no registration to approve.")
        return _with_link(state, replace(link, is_approved=True, time=time))


@dataclass(frozen=True, eq=False)
class LinkByHand(Action):
    """The user has placed or confirmed a target on a scan, and all else moves with it."""

    link: Link
    undoing = "the placing of the target"

    def apply(self, state: State, time: str) -> State:
        return _with_link(state, replace(self.link, is_approved=True, time=time))


@dataclass(frozen=True, eq=False)
class SetLandmarks(Action):
    """The earlier scan is registered again, with these pairs of points."""

    landmarks_ras: Array | None

    def apply(self, state: State, time: str) -> State:
        earlier = {scan.id for scan in state.scans_for(ScanRole.EARLIER)}
        links = tuple(link for link in state.links if link.source not in earlier)
        return replace(state, landmarks_ras=self.landmarks_ras, links=links)
