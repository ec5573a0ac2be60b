"""The Plan tab's controls for the case's needle and settings."""

from dataclasses import asdict, replace
from functools import partial
from typing import Any, get_args

from slicer.i18n import tr as _

from needlekit.deflection.engines import DEFAULT_SAMPLES, Engine
from needlekit.deflection.needle import GAUGES_MM, MATERIALS_MPA, NEEDLES, ForceLaw
from needlekit.deflection.sampling import Sampler
from needlekit.gui.case_panel import CasePanel
from needlekit.planning.tissues import Scenario
from needlekit.procedure.actions import Configure

SCENARIOS, ENGINES = get_args(Scenario), get_args(Engine)
NUMBERS = {
    "diameterBox": "diameter_mm",
    "boreBox": "bore_mm",
    "modulusBox": "modulus_mpa",
    "bevelAngleBox": "bevel_deg",
    "lengthBox": "length_mm",
    "gapBox": "gap_mm",
    "turnBox": "turn_deg",
    "turnDepthBox": "turn_depth_mm",
    "hitRadiusBox": "hit_radius_mm",
    "offsetBox": "offset_sd_mm",
    "angleBox": "angle_scale_deg",
    "samplesBox": "samples",
}
# The settings that each entry of a drop-down list stands for. Lists in HAVE_CUSTOM show "Custom" for other values.
LISTS: dict[str, dict[str, dict[str, Any]]] = {
    "needleBox": {name: asdict(needle) for name, needle in NEEDLES.items()},
    "gaugeBox": {f"{gauge}G": {"diameter_mm": outer, "bore_mm": bore} for gauge, (outer, bore) in GAUGES_MM.items()},
    "materialBox": {name: {"modulus_mpa": modulus_mpa} for name, modulus_mpa in MATERIALS_MPA.items()},
    "samplerBox": {name: {"sampler": name} for name in get_args(Sampler)},
    "forceLawBox": {name: {"force_law": name} for name in get_args(ForceLaw)},
}
HAVE_CUSTOM = ("needleBox", "gaugeBox", "materialBox")


def _replaced(part: Any, values: dict[str, Any], **parts: Any) -> Any:
    return replace(part, **{name: value for name, value in values.items() if name in vars(part)}, **parts)


class SettingsSection:
    def __init__(self, tab: CasePanel) -> None:
        self._tab, ui = tab, tab.ui
        for box, name in NUMBERS.items():
            signal = "valueChanged(int)" if name == "samples" else "valueChanged(double)"
            tab.on(getattr(ui, box), signal, lambda value, name=name: self._set({name: value}))
        for box, entries in LISTS.items():
            getattr(ui, box).addItems([_("Custom")] * (box in HAVE_CUSTOM) + list(entries))
            tab.on(getattr(ui, box), "activated(int)", partial(self._entry_chosen, box))
        tab.on(ui.scenarioBox, "activated(int)", self._scenario_chosen)
        tab.on(ui.engineBox, "activated(int)", self._engine_chosen)
        tab.on(ui.bevelKnownBox, "toggled(bool)", self._bevel_toggled)
        tab.on(ui.bevelDirectionBox, "valueChanged(double)", lambda angle: self._set({"bevel_direction_deg": angle}))
        tab.on(ui.onSkinBox, "toggled(bool)", lambda is_on: self._set({"entry_is_on_skin": is_on}))

    def _set(self, values: dict[str, Any]) -> None:
        old = self._tab.state.settings
        mechanics = _replaced(old.mechanics, values, needle=_replaced(old.mechanics.needle, values))
        self._tab.do(Configure(_replaced(old, values, mechanics=mechanics, entry=_replaced(old.entry, values))))

    def _entry_chosen(self, box: str, row: int) -> None:
        self._set(LISTS[box].get(getattr(self._tab.ui, box).itemText(row), {}))

    def _scenario_chosen(self, row: int) -> None:
        self._tab.do(Configure(self._tab.state.settings.in_scenario(SCENARIOS[row])))

    def _engine_chosen(self, row: int) -> None:
        engine, samples = ENGINES[row], self._tab.state.settings.samples
        is_default = samples in DEFAULT_SAMPLES.values()
        self._set({"engine": engine, "samples": DEFAULT_SAMPLES[engine] if is_default else samples})

    def _bevel_toggled(self, is_known: bool) -> None:
        self._set({"bevel_direction_deg": self._tab.ui.bevelDirectionBox.value if is_known else None})

    def refresh(self) -> None:
        ui, settings = self._tab.ui, self._tab.state.settings
        values = vars(settings) | vars(settings.mechanics) | vars(settings.mechanics.needle) | vars(settings.entry)
        for box, name in NUMBERS.items():
            if getattr(ui, box).value != values[name]:  # Or a number that is being typed would be wiped.
                getattr(ui, box).value = values[name]
        for box, entries in LISTS.items():
            matches = (name for name, entry in entries.items() if entry.items() <= values.items())
            getattr(ui, box).currentText = next(matches, _("Custom"))
        ui.scenarioBox.currentIndex = SCENARIOS.index(settings.tissues.scenario)
        ui.engineBox.currentIndex, ui.onSkinBox.checked = ENGINES.index(settings.engine), settings.entry_is_on_skin
        ui.bevelKnownBox.checked = ui.bevelDirectionBox.enabled = settings.bevel_direction_deg is not None
        if settings.bevel_direction_deg not in (None, ui.bevelDirectionBox.value):
            ui.bevelDirectionBox.value = (settings.bevel_direction_deg or 0) % 360
