"""The section under every module that installs and checks everything before a procedure."""

from pathlib import Path

from slicer.i18n import tr as _

from needlekit import readiness
from needlekit.gui import packages
from needlekit.gui.panel import NoParameters, Panel
from needlekit.gui.widgets import choose_folder, scroll_to, set_text


class ComputerPanel(Panel):
    key = "Computer"
    Parameters = NoParameters

    def ui_path(self) -> str:
        return str(Path(__file__).with_name("Computer.ui"))

    def setup(self) -> None:
        self.on_click(self.ui.prepareButton, self._prepare)
        self.on_click(self.ui.offlineButton, self._prepare_offline)
        self.on_click(self.ui.downloadButton, self._download)
        self._say("")

    def refresh(self) -> None:
        self.offer(self.ui.prepareButton, _("Prepare this computer"))
        self.ui.offlineButton.enabled = self.ui.downloadButton.enabled = not self.is_running

    def _say(self, text: str) -> None:
        set_text(self.ui.stateLabel, text)
        scroll_to(self.ui.stateLabel)

    def _prepare(self, wheels: Path | None = None) -> None:
        def show(problems: dict[str, str]) -> None:
            lines = [f"{feature}: {problem}" for feature, problem in problems.items() if problem]
            self._say("\n".join([_("Not ready."), *lines]) if lines else _("Ready: every feature ran here."))

        self._say("")
        packages.ensure_packages(readiness.EXTRAS_CHECKED, wheels)
        self.run(readiness.check_features, {}, show)

    def _prepare_offline(self) -> None:
        if wheels := choose_folder(_("The folder of packages")):
            self._prepare(wheels)

    def _download(self) -> None:
        if folder := choose_folder(_("Where to save the packages")):
            wanted = list(map(str, packages.requirements(readiness.EXTRAS_CHECKED)))
            arguments = {"folder": folder, "requirements": wanted, "constraints": packages.constraints()}
            done = _("The folder holds {count} packages. Take it to the offline computer.")
            self.run(readiness.download_wheels, arguments, lambda count: self._say(done.format(count=count)))
