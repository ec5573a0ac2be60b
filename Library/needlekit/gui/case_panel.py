"""A panel that is a view of the open case: it shows the state, and its controls send actions."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar

from needlekit.gui.panel import NoParameters, Panel
from needlekit.gui.picker import Picker
from needlekit.gui.session import Session, session
from needlekit.procedure.actions import Action
from needlekit.procedure.state import State


class CasePanel(Panel):
    Parameters: ClassVar[Any] = NoParameters

    def __init__(self, module: Any) -> None:
        self._is_filling = False
        self.picker = Picker(self.acting)
        super().__init__(module)

    @property
    def session(self) -> Session:
        return session()

    @property
    def state(self) -> State:
        return session().state

    def do(self, *actions: Action) -> None:
        session().do(*actions)

    def case_folder(self) -> Path:
        """Where the case is saved. One that is not saved yet is from now on."""
        return session().procedure.keep()

    @contextmanager
    def filling(self) -> Iterator[None]:
        """While the controls are set from the case, their signals are not the user's."""
        self._is_filling = True
        try:
            yield
        finally:
            self._is_filling = False

    def acting(self, action: Callable[..., Any]) -> Callable[..., None]:
        def act(*arguments: Any) -> None:
            if not self._is_filling and self.parameters is not None:
                self.show_error("")
                session().notice = ""
                with self.reporting():
                    action(*arguments)
                self.needs_refresh = True
                self.module.schedule()

        return act

    def on(self, control: Any, signal: str, action: Callable[..., Any]) -> None:
        control.connect(signal, self.acting(action))

    def on_click(self, button: Any, action: Callable[[], Any]) -> None:
        def act() -> None:
            session().notice = ""
            session().work.retry()
            self.picker.cancel()
            action()

        super().on_click(button, act)

    def unbind(self) -> None:
        self.picker.cancel()
        super().unbind()
