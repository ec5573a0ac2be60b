"""Has a worker teach the site from each case that is closed, and gives the new model to a case that has no aims yet."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from needlekit.errors import InputError, explain
from needlekit.gui.worker import WORKERS, Job
from needlekit.procedure.actions import Configure
from needlekit.procedure.owner import Procedure
from needlekit.site.closing import is_to_be_learned, learn_noted, note_case, waiting_notes
from needlekit.site.folder import Site, version_of
from needlekit.site.history import Identity, changing_history, withdraw
from needlekit.site.past_cases import LeftOut, identity_of
from needlekit.site.stored_model import is_behind, stored_model

if TYPE_CHECKING:
    from needlekit.gui.session import Session

LANE = "site"
"""Learning has a child process of its own, so that the next patient's scans never wait for it."""


class SiteWork:
    def __init__(self, session: "Session") -> None:
        self._session = session
        self.problem = ""
        """Why the last try failed. It is tried again at the next closing, and with the next case."""
        self.left_out: dict[Path, str] = {}
        self._unnoted: list[Procedure] = []
        self._job: Job | None = None
        self._is_due = False

    @property
    def is_busy(self) -> bool:
        return bool(self._job or self._is_due or self._unnoted)

    def attach(self, procedure: Procedure) -> None:
        self._seen, self._model_version, self._is_due = procedure.state, version_of(Site().needle_model), True
        procedure.observers.append(lambda: self._case_changed(procedure))

    def _case_changed(self, procedure: Procedure) -> None:
        before, self._seen = self._seen, procedure.state
        if procedure.path and is_to_be_learned(before, procedure.state):
            self._unnoted.append(procedure)
            self._note()

    def _note(self) -> None:
        """A case that a full disk has kept from being saved waits until it is."""
        for procedure in [each for each in self._unnoted if not each.unsaved]:
            with suppress(InputError, OSError):
                note_case(Path(procedure.path or ""))
                self._unnoted.remove(procedure)
                self._is_due = True

    def withdraw(self, identity: Identity) -> None:
        withdraw(Site(), [identity])
        self._is_due = True
        self._session.schedule()

    def readmit(self, procedure: Procedure) -> None:
        with changing_history(Site()) as history:
            history.readmit(identity_of(procedure))
        self._unnoted += [procedure] * bool(procedure.path)
        self._session.schedule()

    def update(self) -> None:
        self._note()
        try:
            self._renew_model()
            if self._is_due and not self._job:
                self._is_due = False
                self._start()
        except (InputError, OSError) as error:
            self.problem = explain(error)[0]

    def _renew_model(self) -> None:
        """Give the open case the new site model. It is often opened while the last case is still being learned from."""
        before, self._model_version = self._model_version, version_of(Site().needle_model)
        state = self._session.state
        if before != self._model_version and not (state.closed or state.aims or state.insertions):
            self._session.do(Configure(replace(state.settings, site=stored_model(Site()))))

    def _start(self) -> None:
        def end(left_out: list[LeftOut], problem: str = "") -> None:
            self._job, self.problem = None, problem
            self.left_out = {Path(each.source): each.cause for each in left_out}
            self._session.schedule()

        if (notes := waiting_notes()) or is_behind(Site()):
            job = Job(end, lambda cause, _details: end([], cause))
            WORKERS[LANE].submit(learn_noted, {"site": Site(), "notes": notes}, job)
            self._job = job if WORKERS[LANE].is_busy else None
