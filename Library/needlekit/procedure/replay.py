"""Runs a past procedure's series through a case, accepting what is found."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import takewhile

from needlekit.anatomy.segments import Anatomy
from needlekit.arrays import Array, Progress, no_progress
from needlekit.dicom import Series
from needlekit.dicom.series import grouped, series_identity
from needlekit.errors import InputError
from needlekit.intake.arrivals import read_arrival
from needlekit.intake.patients import Patient
from needlekit.intake.roles import ScanRole, hinted_scan_role
from needlekit.intake.times import dicom_moment
from needlekit.procedure import needles
from needlekit.procedure.actions import (
    AddTarget,
    ApproveLink,
    ConfirmScan,
    Describe,
    KeepPatient,
    SetRole,
    SetSegmentation,
)
from needlekit.procedure.case_anatomy import segmentation_of
from needlekit.procedure.doubts import outside_its_scan, unconfirmed_planning
from needlekit.procedure.owner import Procedure
from needlekit.procedure.placed_guide import guide_of
from needlekit.procedure.state import DrawnTarget, Scan, new_id
from needlekit.procedure.steps import gland_link
from needlekit.procedure.studies import choose_study, day_text
from needlekit.procedure.targets import Target
from needlekit.procedure.view import organ_of
from needlekit.procedure.work import finish_work

SERIES_OF_A_PROCEDURE = 3
"""A procedure has at least a scan of the frame, a planning scan and a needle scan."""


def patient_of(stacks: Sequence[Series], patient_id: str | None = None) -> Patient:
    """The patient whose procedure this is.

    Stray series of another patient are ignored, but a second procedure is refused.
    """
    tagged = [Patient.of(same[0]) for same in grouped(stacks, series_identity)]
    if patient_id is not None:
        tagged = [each for each in tagged if each.id and not each.differs_from(Patient(patient_id))]
        if not tagged:
            raise InputError("No series has the patient ID that --patient gives.")
    if not (named := [each for each in tagged if each.is_known]):
        return Patient()
    counts = {patient: sum(not patient.differs_from(each) for each in named) for patient in named}
    likeliest = max(counts, key=counts.__getitem__)
    enough = min(counts[likeliest], SERIES_OF_A_PROCEDURE)
    if any(count >= enough for each, count in counts.items() if each.differs_from(likeliest)):
        raise InputError("The folder holds the scans of several patients. Say whose to replay with --patient ID.")
    return likeliest


@dataclass
class Replay:
    """Runs a past procedure's scans through a case.

    The targets and the anatomy lie on the planning scan. No hole is ranked, since the operator never saw that advice.
    Each needle's hole is read from where it lies.
    """

    procedure: Procedure
    targets_ras: Sequence[Array]
    anatomy: Anatomy | None = None
    roles: Mapping[str, ScanRole] = field(default_factory=dict)
    """The roles that the user has given, by series number. They replace the guessed ones."""
    warnings: list[str] = field(default_factory=list)
    _is_drawn: bool = False
    _earlier_keys: set[str] = field(default_factory=set)

    def select(self, stacks: Sequence[Series], patient: Patient, study: str | None = None) -> list[Series]:
        """The stacks to run: all but the patient's other procedures and later studies."""
        own = [each for each in stacks if not Patient.of(each).differs_from(patient)]
        chosen, earlier = choose_study(own, self._stated_role, self.procedure.state.equipment.frame, study)
        self._earlier_keys = {each.key for each in earlier}
        left_out = {each.key for each in own} - self._earlier_keys - {each.key for each in chosen}
        days = [day_text(each) for each in own if each.key in left_out]
        self.warnings += [f"Another study of this patient ({day}) was left out." for day in dict.fromkeys(days)]
        return [each for each in stacks if each.key not in left_out]

    def run(self, stacks: Sequence[Series], patient: Patient, progress: Progress = no_progress) -> None:
        """`stacks` is in order of time."""
        self.procedure.do(Describe(patient))
        for index, series in enumerate(stacks):
            progress(index / len(stacks), series.name)
            if Patient.of(series).differs_from(self.procedure.state.patient):
                self.procedure.receive(series, None)
                self.procedure.do(KeepPatient())
                self.warnings.append(f"{series.name} is of another patient, and was refused.")
                continue
            if not self._is_drawn and self._planning_is_over(stacks, index):
                self._draw()
            with self._at_time_of(series):
                self._receive(series)
        if guide_of(state := self.procedure.state) is None and not state.is_freehand:
            frame = state.latest(ScanRole.FRAME)
            raise InputError(
                f"{frame.name}: {state.fits[frame.id]}"
                if frame
                else f"No series shows the {state.equipment.frame.name}. Choose another --frame, or give --pose."
            )
        if not self._is_drawn:
            self._draw()
        finish_work(self.procedure)
        self._check_planning()
        self.warnings = list(dict.fromkeys(self.warnings))
        progress(1.0, "Replayed")

    def _check_planning(self) -> None:
        """A series with no telling name and no needle may be the one on which the targets were placed."""
        state = self.procedure.state
        planning = state.scan(state.targets[0].scan_id)
        for scan in takewhile(lambda each: not state.insertion_in(each.id), state.scans):
            if scan.hint.role is None and scan.role_is_guessed and scan.is_rescan_of(planning) and state.insertions:
                self.warnings.append(
                    f"The targets were taken to lie on {planning.name}. "
                    f"If they lie on {scan.name}, give --role {scan.number}=planning."
                )

    @contextmanager
    def _at_time_of(self, series: Series) -> Iterator[None]:
        """What a scan shows is recorded at the scan's time, or with no time if its tags have none."""
        clock, moment = self.procedure.clock, dicom_moment(series.acquired)
        time = moment.isoformat(timespec="milliseconds") if moment else ""
        self.procedure.clock = lambda: time
        try:
            yield
        finally:
            self.procedure.clock = clock

    def _stated_role(self, series: Series) -> ScanRole | None:
        hint = hinted_scan_role(series)
        # A series' later echoes and phase images stay out, whatever its role.
        is_extra = series.echo > 1 or not series.is_magnitude
        return hint.role if is_extra else self.roles.get(series.number, hint.role)

    def _planning_is_over(self, stacks: Sequence[Series], index: int) -> bool:
        """Whether this stack may be the first with a needle. The targets were placed just before that."""
        state, role = self.procedure.state, self._stated_role(stacks[index])
        if (planning := state.latest(ScanRole.PLANNING)) is None or planning.key in self._earlier_keys:
            return False
        if role is not None:
            return role is ScanRole.NEEDLE
        later = [each for each in stacks[index:] if not Patient.of(each).differs_from(state.patient)]
        if guide_of(state) is None or ScanRole.PLANNING in map(self._stated_role, later):
            return False
        plane = next(each.plane for each in stacks if each.key == planning.key)
        is_axial_to_come = plane != "axial" and any(each.plane == "axial" for each in later[:-1])
        is_named = planning.hint.role is not None or not planning.role_is_guessed
        return ScanRole.NEEDLE not in map(self._stated_role, later) and (is_named or not is_axial_to_come)

    def _draw(self) -> None:
        procedure, self._is_drawn = self.procedure, True
        if (planning := procedure.state.latest(ScanRole.PLANNING)) is None:
            raise InputError("No series can be the planning scan. Name it with --role NUMBER=planning.")
        if self.anatomy and self.anatomy.names:
            procedure.do(SetSegmentation(segmentation_of(self.anatomy, "Segmentation", planning.id)))
        for number, centre_ras in enumerate(self.targets_ras, start=1):
            target = Target(f"Target {number}", centre_ras, id=new_id())
            procedure.do(AddTarget(DrawnTarget(target, planning.id)))
            if outside_its_scan(procedure.state, target.id):
                self.warnings.append(f"{target.name} lies outside the planning scan, {planning.name}. Check its place.")
        if not procedure.state.targets:
            raise InputError("Give --target R A S, or a --segmentation that has a lesion.")

    def _receive(self, series: Series) -> None:
        procedure, volume, problem = self.procedure, None, ""
        try:
            volume = read_arrival(series)
        except InputError as error:
            problem = str(error)
            if self._stated_role(series) is not ScanRole.OTHER:
                self.warnings.append(f"{series.name} could not be read. {problem}")
        if (scan := procedure.receive(series, volume, problem)) is None:
            procedure.do(KeepPatient())
            self.warnings.append(f"{series.name} is {procedure.state.refusals[-1].cause}, and was refused.")
            return
        if series.number in self.roles and (role := self._stated_role(series)):
            procedure.do(SetRole(scan.id, role))
        # Outlining waits until the planning scan is settled, and is not needed if outlines are given.
        finish_work(procedure, with_long=self._is_drawn)
        if self._is_drawn and (planning := unconfirmed_planning(procedure.state)):
            procedure.do(ConfirmScan(planning.id))
        scan = procedure.state.scan(scan.id)
        if (link := gland_link(procedure.state, scan)) and not link.is_warp and not link.is_approved:
            if link.motion is None:
                self.warnings.append(
                    f"The {organ_of(procedure.state)}'s position in {scan.name} is not known. {link.sentence}"
                )
            else:
                procedure.do(ApproveLink(link.source, link.destination))
        if scan.role is ScanRole.NEEDLE and volume:
            self._accept(scan)

    def _accept(self, scan: Scan) -> None:
        state = self.procedure.state
        mark = state.marks[scan.id]
        try:
            if mark.path_ras is None:
                raise InputError(mark.problem or "None was found.")
            accepted = needles.accept(state, scan.id)
            row = replace(accepted.insertion, needle=replace(accepted.insertion.needle, is_replayed=True))
            self.procedure.do(replace(accepted, insertion=row))
        except InputError as error:
            self.warnings.append(f"No needle was accepted in {scan.name}. {error}")
            return
        if mark.found > 1 or not mark.is_sure or mark.other_path_ras is not None:
            self.warnings.append(f"The finder is not sure of the needle in {scan.name}. Check it by eye.")
