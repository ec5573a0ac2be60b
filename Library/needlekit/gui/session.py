"""The case that is open in Slicer. Every panel reads it and sends it actions, and none reads another panel."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _
from slicer.util import VTKObservationMixin

from needlekit.case_folders import note_open_case
from needlekit.errors import InputError, explain
from needlekit.gui.case_inbox import Inbox
from needlekit.gui.case_work import CaseWork
from needlekit.gui.site_work import SiteWork
from needlekit.gui.widgets import drawn_afterwards
from needlekit.procedure.actions import Action, KeepPatient, WatchFolder
from needlekit.procedure.owner import Procedure
from needlekit.procedure.rankings import Rankings
from needlekit.procedure.state import State, Watch
from needlekit.procedure.view import View, today
from needlekit.reuse import forget_reused, is_same
from needlekit.scene.case_binding import CaseBinding
from needlekit.scene.case_nodes import case_of_node, tag
from needlekit.scene.case_targets import LIST_ROLE
from needlekit.scene.changes import change_events
from needlekit.scene.released_scenes import before_import, released_case
from needlekit.scene.stored_case import case_in_scene, store_in_scene, with_later_work
from needlekit.site.equipment import SiteSetup, remember_setup, remembered_setup
from needlekit.site.past_cases import is_practice

RETRY_MS, NODE_PAUSE_MS = 5000, 3


class Session(VTKObservationMixin):
    """At the desk the case is only in the scene. Once it takes scans, it saves itself in a folder."""

    def __init__(self) -> None:
        super().__init__()
        self.listeners: list[Callable[[], None]] = []
        self.unsaved_checks: list[Callable[[], str]] = []
        """Each says what the user has typed and would lose by leaving the case, or nothing."""
        self.takes_scans = False
        """Set by Needle Guidance. From then on, each volume that is added to the scene arrives in the case."""
        self.notice, self.details = "", ""
        """What went wrong outside any panel's own button."""
        self.work, self.inbox, self.site = CaseWork(self), Inbox(self), SiteWork(self)
        self._is_synchronizing = self._is_telling = False
        self._watched: list[Any] = []
        self._unsaved: list[Procedure] = []
        """Earlier cases that a full disk has kept from being saved."""
        self._before_import: tuple[set[Any], Any, Any] = (set(), None, None)
        self._timer, self._retry, self._next_node = qt.QTimer(), qt.QTimer(), qt.QTimer()
        self._next_node.setSingleShot(True)
        self._next_node.connect("timeout()", self._add_scan_node)
        self._timer.setSingleShot(True)
        self._timer.connect("timeout()", self.synchronize)
        self._retry.connect("timeout()", self._save_again)
        self._retry.start(RETRY_MS)
        scene = slicer.mrmlScene
        for event in (scene.NodeAddedEvent, scene.NodeRemovedEvent, scene.EndBatchProcessEvent):
            self.addObserver(scene, event, self.schedule)
        self.addObserver(scene, scene.EndCloseEvent, self._scene_closed)
        self.addObserver(scene, scene.StartImportEvent, self._import_started)
        self.addObserver(scene, scene.EndImportEvent, self._import_ended)
        slicer.app.connect("aboutToQuit()", self._quit)
        self._attach(self._fresh_procedure())
        self._import_ended()

    @property
    def state(self) -> State:
        return self.procedure.state

    @property
    def today(self) -> View:
        return today(self.state)

    @property
    def is_reviewing(self) -> bool:
        """Whether the case is closed and still in use: it was opened so, or a result is being typed for it."""
        is_typing = any(check() for check in self.unsaved_checks)
        return bool(self.state.closed) and (self.state.closed == self._closed_at_opening or is_typing)

    @property
    def awaits_next_patient(self) -> bool:
        """Whether the case has just been closed, so that a scan that it does not take starts another."""
        return bool(self.state.closed) and self.takes_scans and not self.is_reviewing

    def do(self, *actions: Action) -> None:
        self.procedure.do(*actions)

    def notify(self, notice: str, details: str = "") -> None:
        self.notice, self.details = notice, details
        self.schedule()

    @contextmanager
    def reporting(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.notice, self.details = explain(error)
            if self.details:
                sys.excepthook(type(error), error, error.__traceback__)

    def schedule(self, *_event: Any) -> None:
        if not self._is_synchronizing:
            self._timer.start(0)

    def synchronize(self) -> None:
        """The scene's edits go to the case, and the case to the scene, to the workers and to the panels."""
        if not self._is_at_rest():
            return
        self._is_synchronizing = True
        self._timer.stop()
        is_dragging = bool(qt.QApplication.mouseButtons() & qt.Qt.LeftButton)
        try:
            with self.reporting(), drawn_afterwards():
                if problems := self.binding.read(self.takes_scans, is_dragging):
                    self.notice, self.details = problems[0], ""
                if self.awaits_next_patient and self.state.has_stranger:
                    self.start_new_case()
                    self.binding.read(self.takes_scans)
                self._keep()
                self.binding.write(is_dragging)
            self._store()
            self._watch_nodes()
            self._next_node.start(NODE_PAUSE_MS)
            self.inbox.update()
        finally:
            self._is_synchronizing = False
        self.work.update()
        self.site.update()
        self._is_telling = True  # Each listener would start all this again.
        try:
            for listener in self.listeners:
                listener()
        finally:
            self._is_telling = False

    def _is_at_rest(self) -> bool:
        scene = slicer.mrmlScene
        is_in_flux = scene.IsClosing() or scene.IsImporting() or scene.IsBatchProcessing()
        return not (self._is_synchronizing or self._is_telling or is_in_flux)

    def _add_scan_node(self) -> None:
        """One at a time, since making all of a long case's nodes at once would freeze the window."""
        if self._is_at_rest() and (scan := self.binding.scans.next_without_node()):
            self.binding.scans.node(scan.id)

    def start_new_case(self) -> None:
        """The scans that the present case refused are the new one's first."""
        folder, waiting = self.state.watch.folder, self.inbox.refused
        # A new case answers whether he was renamed. A closed case would ask again when its pathology comes.
        if any(not each.is_dismissed and (self.state.closed or each.may_be_renamed) for each in self.state.refusals):
            self.do(KeepPatient())
        self._leave()
        self._attach(self._fresh_procedure())
        if folder:
            self.do(WatchFolder(Watch(folder, time.time())))
        self.inbox.take(waiting)

    def resume(self, path: Path) -> None:
        if path != self.procedure.path:
            procedure = Procedure.open(path)
            self._leave()
            self.inbox.stop()
            self._attach(procedure)
            self.takes_scans = True

    def _fresh_procedure(self) -> Procedure:
        setup = SiteSetup()
        with self.reporting():
            setup = remembered_setup()
        return setup.new_procedure()

    def _leave(self) -> None:
        """Save what the case holds, and take its nodes out of the scene."""
        if self.state.segmentations or self.state.targets:
            self.procedure.keep()
        # Taking its nodes away is no edit of the case.
        was_synchronizing, self._is_synchronizing = self._is_synchronizing, True
        try:
            self.binding.release()
        finally:
            self._is_synchronizing = was_synchronizing

    def _attach(self, procedure: Procedure) -> None:
        if (old := getattr(self, "procedure", None)) is not None:
            old.observers.clear()
            self._unsaved += [old] * bool(old.unsaved)
            self.notice = self.details = ""
        self.work.stop()
        self.inbox.forget_case()
        forget_reused()
        self.procedure, self.rankings = procedure, Rankings(procedure)
        self.binding = CaseBinding(slicer.mrmlScene, procedure)
        self._remembered = SiteSetup.of(procedure.state)
        self._noted: Path | None = None
        self._closed_at_opening = procedure.state.closed
        procedure.observers += [self._store, self.schedule]
        self.site.attach(procedure)
        self._timer.start(0)

    def _keep(self) -> None:
        """Save the case in its folder, and remember the equipment for the next case."""
        procedure, setup = self.procedure, SiteSetup.of(self.state)
        if self.state.scans or self.state.given_pose or self.state.cores:
            procedure.keep()
        with suppress(InputError, OSError):  # A full disk is reported for the case itself.
            if self._noted != (open_path := None if self.state.closed else procedure.path):
                note_open_case(open_path)
                self._noted = open_path
            changed = (
                (setup.equipment, setup.watched_folder),
                (self._remembered.equipment, self._remembered.watched_folder),
            )
            if not is_same(*changed) or (self.takes_scans and setup.needle != self._remembered.needle):
                before, self._remembered = self._remembered, setup
                if not is_practice(self.state):
                    remember_setup(setup, before)

    def _save_again(self) -> None:
        for procedure in [*self._unsaved, *[self.procedure] * bool(self.procedure.unsaved)]:
            procedure.save()
            self.schedule()
        self._unsaved = [each for each in self._unsaved if each.unsaved]

    def _watch_nodes(self) -> None:
        nodes = self.binding.watched_nodes()
        for node in nodes if nodes != self._watched else ():
            is_markups = node.IsA("vtkMRMLMarkupsNode")
            for event in [*change_events(node), *([node.PointEndInteractionEvent] if is_markups else [])]:
                if not self.hasObserver(node, event, self.schedule):
                    self.addObserver(node, event, self.schedule)
        for node in (each for each in self._watched if each not in nodes):
            for event in [each[1] for each in self.Observations if each[0] == node]:
                self.removeObserver(node, event, self.schedule)
        self._watched = nodes

    def _scene_closed(self, *_event: Any) -> None:
        """The case stays in its folder, from which it can be resumed."""
        was_receiving = self.inbox.link.is_on
        self.inbox.close()
        self._note_left()
        self._attach(self._fresh_procedure())
        if was_receiving:
            self.inbox.link.warn_that_off()
        self.takes_scans = False

    def _note_left(self) -> None:
        if self._noted:
            with suppress(InputError, OSError):
                note_open_case(None)

    def _quit(self) -> None:
        self._note_left()
        self._is_synchronizing = True  # For good: the scene is about to be taken apart.
        self.inbox.close()
        self._retry.stop()
        self.removeObservers()

    def _store(self) -> None:
        if not (slicer.mrmlScene.IsImporting() or slicer.mrmlScene.IsClosing()):
            store_in_scene(slicer.mrmlScene, self.procedure)

    def _import_started(self, *_event: Any) -> None:
        self._before_import = set(slicer.mrmlScene.GetNodes()), self.binding.targets.node, self.binding.pose_node
        store_in_scene(slicer.mrmlScene, None)
        before_import(slicer.mrmlScene)

    def _import_ended(self, *_event: Any) -> None:
        """A case that a loaded scene holds is opened, unless a procedure is under way."""
        scene, (before, own_list, own_pose) = slicer.mrmlScene, self._before_import
        self._before_import, added = (set(), None, None), [node for node in scene.GetNodes() if node not in before]
        with self.reporting():
            if (loaded := case_in_scene(scene) or released_case(scene, added)) is None:
                return
            if self.procedure.path is None:
                self._attach(with_later_work(scene, loaded))
                self.notice = loaded.notice
                self.takes_scans = self.takes_scans or bool(self.state.scans)
                return
            for node in added:
                if (
                    case_of_node(node)
                    or node.IsA("vtkMRMLVolumeNode")
                    or node.IsA("vtkMRMLSegmentationNode")
                    or node.IsA("vtkMRMLMarkupsNode")
                ):
                    tag(node, f"{loaded.id} (added)")
                if node.IsA("vtkMRMLDisplayableNode") and not node.IsA("vtkMRMLVolumeNode"):
                    node.SetDisplayVisibility(False)
            self.binding.owner.SetNodeReferenceID(LIST_ROLE, own_list and own_list.GetID())
            self.binding.owner.SetNodeReferenceID("Pose", own_pose and own_pose.GetID())
            self.binding.outputs.retire_orphans()
            self.binding = CaseBinding(scene, self.procedure)
            self.binding.outputs.clear()
            self.notice = _("The scene that was added holds a case, which was not opened. This case goes on as it was.")
        self.schedule()


@cache
def session() -> Session:
    return Session()
