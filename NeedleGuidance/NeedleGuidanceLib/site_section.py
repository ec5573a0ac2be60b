"""Whether the site has learned from this case, and the way to take it out."""

from functools import lru_cache
from pathlib import Path

import slicer
from slicer.i18n import tr as _

from NeedleGuidanceLib.section import Section
from needlekit.errors import InputError
from needlekit.gui.widgets import ask
from needlekit.site.folder import Site, version_of
from needlekit.site.history import History, Identity, read_history
from needlekit.site.past_cases import identity_of, key_of, why_no_patient


@lru_cache(maxsize=1)
def _history(site: Site, _version: tuple[int, ...]) -> History:
    return read_history(site)


class SiteSection(Section):
    key = "Learning"

    def setup(self) -> None:
        self._is_out = False
        self.step.on_click(self.ui.leaveButton, self._leave_out)
        self.step.on_click(self.ui.siteButton, lambda: slicer.util.getModuleWidget("NeedlePlanning").show("Site"))

    def _leave_out(self) -> None:
        session = self.step.session
        if self._is_out:
            session.site.readmit(session.procedure)
        elif ask(_("Keep this case out of all that the site learns? The case itself is not changed.")):
            session.site.withdraw(identity_of(session.procedure))

    def _sentence(self) -> str:
        session, site, identity = self.step.session, Site(), Identity(key_of(self.step.session.procedure))
        history = _history(site, version_of(site.needle_log))
        self._is_out = history.is_withdrawn(identity)
        if self._is_out:
            return _("This case is kept out of what the site learns.")
        if not session.state.closed:
            return _("The site learns from this case when it is closed.")
        if session.site.is_busy:
            return _("The site is learning from this case. You can go on.")
        if session.site.problem:
            raise InputError(session.site.problem)
        if history.find(identity):
            return _("The site has learned from this case.")
        cause = session.site.left_out.get(Path(session.procedure.path or "").absolute())
        return _("The site has not learned from this case{why}.").format(
            why=f", as {cause.rstrip('.')}" if cause else ""
        )

    def fill(self) -> None:
        ui, cause = self.ui, why_no_patient(self.step.state)
        try:
            text = (
                _("The site learns nothing from this case: {cause}.").format(cause=cause) if cause else self._sentence()
            )
        except InputError as error:
            text = _("The site could not learn, and will try again with the next case. {cause}").format(cause=error)
        ui.siteLabel.text = text
        ui.leaveButton.text, ui.leaveButton.enabled = _("Let it in") if self._is_out else _("Keep it out"), not cause
