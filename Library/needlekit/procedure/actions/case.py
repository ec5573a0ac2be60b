"""The case as a whole."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from needlekit.errors import InputError
from needlekit.intake.patients import Patient
from needlekit.planning.settings import PlanSettings
from needlekit.procedure.actions.base import Action
from needlekit.procedure.state import AimSettings, Equipment, State, Watch


@dataclass(frozen=True, eq=False)
class OpenCase(Action):
    """Starts every journal with the settings in use, so that new defaults change no stored case."""

    equipment: Equipment
    settings: PlanSettings
    aiming: AimSettings

    def apply(self, state: State, time: str) -> State:
        return replace(state, opened=time, equipment=self.equipment, settings=self.settings, aiming=self.aiming)


@dataclass(frozen=True, eq=False)
class Describe(Action):
    """Sets the patient, the operator or the clinical values. A field that is None stays as it is."""

    patient: Patient | None = None
    operator: str | None = None
    clinical: Mapping[str, str] | None = None
    follows_closing = True

    def apply(self, state: State, time: str) -> State:
        if self.patient and state.patient_is_tagged:
            raise InputError("The patient's name and ID come from the scans, and cannot be changed.")
        return replace(state, **{name: value for name, value in vars(self).items() if value is not None})


@dataclass(frozen=True, eq=False)
class Configure(Action):
    """Sets the planning or the aiming settings. A field that is None stays as it is."""

    settings: PlanSettings | None = None
    aiming: AimSettings | None = None

    def apply(self, state: State, time: str) -> State:
        return replace(state, settings=self.settings or state.settings, aiming=self.aiming or state.aiming)


@dataclass(frozen=True, eq=False)
class WatchFolder(Action):
    watch: Watch

    def apply(self, state: State, time: str) -> State:
        return replace(state, watch=self.watch)


@dataclass(frozen=True, eq=False)
class CloseCase(Action):
    """The procedure is over. The pathology can still be entered."""

    def apply(self, state: State, time: str) -> State:
        return replace(state, closed=time)


@dataclass(frozen=True, eq=False)
class ReopenCase(Action):
    follows_closing = True

    def apply(self, state: State, time: str) -> State:
        return replace(state, closed="")
