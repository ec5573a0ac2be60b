"""A whole biopsy of the generated patient, with the program in the operator's place. Its case is kept in memory."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from needlekit.anatomy.segments import Anatomy, LabelLayer
from needlekit.arrays import Progress, no_progress
from needlekit.errors import InputError
from needlekit.intake.patients import PRACTICE
from needlekit.planning.gun import Gun
from needlekit.planning.pelvis import SEGMENTS, DemoCase
from needlekit.practice import PracticePatient, needle_scan
from needlekit.procedure import actions, needles, wording
from needlekit.procedure.case_anatomy import segmentation_of
from needlekit.procedure.live import planned_tip
from needlekit.procedure.owner import Procedure
from needlekit.procedure.rankings import Rankings
from needlekit.procedure.record import Pathology
from needlekit.procedure.state import Equipment, Scan
from needlekit.procedure.steps import gland_link, next_step
from needlekit.procedure.steps.progress import estimates
from needlekit.procedure.work import finish_work
from needlekit.volume import Volume

CASE_ID = "demonstration"
"""Every demonstration has this ID, so a new one may replace an old one's files, but never a patient's."""
SEED = 0
MAX_NEEDLE_SCANS = 6
USUAL_STEPS = 6


class Event(NamedTuple):
    title: str
    sentence: str


class Demonstration:
    def __init__(self) -> None:
        self.procedure = Procedure(CASE_ID, Procedure.new(Equipment(gun=Gun(confirmed=True))).journal)
        self.rankings = Rankings(self.procedure)

    def run(self, pelvis: DemoCase, frame_scan: Volume, progress: Progress = no_progress) -> list[Event]:
        events = []
        for event in chain(self._prepare(pelvis, frame_scan), self._take_core(), self._close()):
            events.append(event)
            progress(min(len(events) / USUAL_STEPS, 1), event.title)
        return events

    def _prompt(self) -> str:
        """What Needle Guidance would show now."""
        self.rankings.finish()
        return next_step(self.rankings).sentence

    def _receive(self, description: str, volume: Volume) -> Scan:
        number = str(len(self.procedure.state.scans) + 1)
        scan = self.procedure.receive(replace(PRACTICE, number=number, description=description), volume)
        assert scan
        finish_work(self.procedure)
        return scan

    def _prepare(self, pelvis: DemoCase, frame_scan: Volume) -> Iterator[Event]:
        procedure = self.procedure
        self._receive("Z-frame", frame_scan)
        yield Event("Z-frame scan", f"The template is placed. {next_step(self.rankings).detail}")
        procedure.do(actions.CheckFrame())

        planning = self._receive("Planning T2", pelvis.scan)
        if not (found := estimates(procedure.state)):
            raise InputError(procedure.state.outlining[planning.id])
        names = ", ".join(segment.name.lower() for segment in found[0].segments)
        yield Event("Planning scan", f"Outlined from the bare scan: {names}.")
        procedure.do(actions.ApproveOutlines(found[0].id))

        # NeedleKit finds no lesions, so this stands for the radiologist's outline.
        label = next(label for label, (name, _colour) in SEGMENTS.items() if name == "Lesion")
        mask = replace(pelvis.labels, voxels=(pelvis.labels.voxels == label).astype(np.uint8))
        lesion = Anatomy([LabelLayer.of(mask, {1: "Lesion"})])
        procedure.do(actions.SetSegmentation(segmentation_of(lesion, "Lesion", planning.id)))
        procedure.do(actions.Configure(aiming=replace(procedure.state.aiming, skin_ras=pelvis.entry_ras)))
        yield Event("Target", f"The lesion's outline is loaded, and the skin is marked. {self._prompt()}")

    def _take_core(self) -> Iterator[Event]:
        """It follows the advice: another hole or another depth, until the needle is ready to fire."""
        procedure, patient, needle = self.procedure, PracticePatient(SEED), None
        for _ in range(MAX_NEEDLE_SCANS):
            if needle is None:
                planned = planned_tip(self.rankings)
                assert planned
                needle = patient.insert(planned)
            scan = self._receive("Needle check", needle_scan(needle))
            if (link := gland_link(procedure.state, scan)) and not link.is_approved:
                procedure.do(actions.ApproveLink(link.source, link.destination))
            procedure.do(needles.accept(procedure.state, scan.id))
            self.rankings.finish()
            advice = self.rankings.advice()
            assert advice
            yield Event("Needle scan", f"The needle is found and accepted. {wording.advice(advice)}")
            if not (advice.other_hole or advice.advance_mm):
                break
            needle = None if advice.other_hole else needle.advanced(advice.advance_mm)
        needles.record_core(procedure, needles.core_from_needle(procedure, scan.id))

    def _close(self) -> Iterator[Event]:
        (core,) = self.procedure.state.cores
        self.procedure.do(actions.CloseCase(), actions.EnterPathology(core.id, Pathology(15, 7, 3, 4)))
        yield Event("Core", f'The core goes in jar "{core.jar}". Its invented result is 7 mm of Gleason 3+4.')
        yield Event("Report", self._prompt())
