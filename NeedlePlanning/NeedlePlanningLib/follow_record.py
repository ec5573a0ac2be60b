"""What the Follow tab keeps in the scene, and its record of accepted needles."""

from dataclasses import replace
from typing import Any

import slicer
from slicer.parameterNodeWrapper import parameterNodeWrapper

from needlekit.procedure.record import Insertion, dump_insertions, load_insertions

PENDING, ACCEPTED, FIRED = "pending", "accepted", "fired"


@parameterNodeWrapper
class FollowParameters:
    is_following: bool = False
    folder: str
    planning_scan: slicer.vtkMRMLScalarVolumeNode
    scan: slicer.vtkMRMLScalarVolumeNode
    sight: str
    """What was found in `scan`, as a `Sight`."""
    stage: str
    """Of the marked needle: none, pending, accepted or fired."""
    hole: str
    bevel_choice: int = 0
    same_insertion: bool = False
    record: str
    gland_motion: list[float]
    patient_id: str
    frame_of_reference_uid: str
    """These two are of the first needle's scan, and stand in for tags that the plan's scans lack."""


class Record:
    def __init__(self, parameters: Any) -> None:
        self._parameters = parameters
        self.insertions = load_insertions(parameters.record)

    def _keep(self, *insertions: Insertion) -> None:
        self._parameters.record = dump_insertions(insertions)

    def accept(self, insertion: Insertion) -> None:
        self._keep(*self.insertions, insertion)
        self._parameters.stage = ACCEPTED

    def amend_last(self, **changes: Any) -> None:
        self._keep(*self.insertions[:-1], replace(self.insertions[-1], **changes))

    def withdraw_accepted(self) -> None:
        """For a needle that is marked anew, and so is no longer the one that was accepted."""
        if self._parameters.stage == ACCEPTED:
            self._keep(*self.insertions[:-1])

    def take_core(self) -> None:
        self.amend_last(core_taken=True)
        if self._parameters.stage == ACCEPTED:
            self._parameters.stage = FIRED

    def undo(self) -> None:
        if self.insertions[-1].core_taken:
            self.amend_last(core_taken=False)
        else:
            self._keep(*self.insertions[:-1])
        stage = self._parameters.stage
        self._parameters.stage = {FIRED: ACCEPTED, ACCEPTED: PENDING}.get(stage, stage)
