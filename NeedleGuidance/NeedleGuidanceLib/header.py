"""What stays in view above the steps: whose case it is. It also brings the next step to the front."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path

import qt
import slicer
from slicer.i18n import tr as _

from needlekit.case_folders import stored_cases
from needlekit.errors import InputError
from needlekit.gui.case_panel import CasePanel
from needlekit.gui.widgets import ask, choose_folder
from needlekit.procedure.glance import glance_at
from needlekit.procedure.printing.corrections import what_is_undone
from needlekit.procedure.printing.identity import case_title
from needlekit.procedure.state import State
from needlekit.procedure.steps import Step, done_steps, next_step
from needlekit.procedure.view import today_scan

CASES_LISTED = 25


def _saved_cases() -> Iterator[tuple[Path, State]]:
    for path in stored_cases():
        with suppress(InputError, OSError):
            if not (seen := glance_at(path)).is_blank:
                yield path, seen.state


class Header(CasePanel):
    key = "Header"

    def setup(self) -> None:
        self._led_to: tuple[object, ...] = ()
        self._titles = [self.module.tabs.tabText(step) for step in Step]
        self._menu = qt.QMenu(self.widget)
        self._menu.connect("aboutToShow()", self._list_cases)
        self.ui.resumeButton.setMenu(self._menu)
        self.on_click(self.ui.newButton, self._start_new)
        self.on_click(self.ui.undoButton, self._undo)

    def _may_leave(self) -> bool:
        state = self.state
        is_under_way = (state.scans or state.cores) and not (state.closed or state.has_stranger)
        reasons = [_("This case is not closed. It stays saved, and can be resumed.")] * bool(is_under_way)
        reasons += filter(None, (check() for check in self.session.unsaved_checks))
        return not reasons or ask(" ".join([*reasons, _("Leave this case?")]))

    def _start_new(self) -> None:
        if self._may_leave():
            self.session.start_new_case()

    def _list_cases(self) -> None:
        self._menu.clear()
        for path, state in islice(_saved_cases(), CASES_LISTED):
            text = f"{case_title(state)} {state.opened[11:16]} · {_('closed') if state.closed else _('not closed')}"
            self._menu.addAction(text.replace("&", "&&")).connect("triggered()", partial(self._resume, path))
        self._menu.addAction(_("Another case's folder…")).connect("triggered()", partial(self._resume, None))

    def _resume(self, path: Path | None) -> None:
        with self.session.reporting():
            if (path := path or choose_folder(_("The case's folder"))) and self._may_leave():
                self.session.resume(path)
        self.session.schedule()

    def _undo(self) -> None:
        action = self.session.procedure.undoable_action
        if action and ask(_("Undo {what}?").format(what=what_is_undone(self.state, action))):
            self.session.procedure.undo()

    def refresh(self) -> None:
        session, state, tabs = self.session, self.state, self.module.tabs
        if self.module.parent.isEntered and not session.takes_scans:
            session.takes_scans = True
            session.schedule()
        self.ui.patientLabel.text = case_title(state)
        self.ui.undoButton.enabled = bool(session.procedure.undoing)
        unsaved = session.procedure.unsaved
        unsaved = unsaved and _("The case is NOT saved: {cause} You can go on, and it is tried again.").format(
            cause=unsaved
        )
        notice = " ".join(
            filter(
                None,
                [unsaved, session.procedure.notice, session.inbox.problem, session.inbox.link.problem, session.notice],
            )
        )
        if notice != self.error:
            self.show_error(notice, session.details)
        done = done_steps(state)
        for step in Step:
            tabs.setTabText(step, "✓" * (step in done) + self._titles[step])
        # Only when the next step changes, so that the user can look at any other.
        step, scan = next_step(session.rankings).step, today_scan(state)
        lead = session.procedure.id, step, scan and scan.id
        is_placing = slicer.app.applicationLogic().GetInteractionNode().GetCurrentInteractionMode() == 1
        if lead != self._led_to and not (is_placing and step is Step.TARGETS):
            self._led_to = lead
            self.module.lead_to(step)
