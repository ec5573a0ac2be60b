"""The needle, the equipment, the skin and the biopsy score's inputs."""

import re
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from needlekit.anatomy.roles import Role
from needlekit.deflection.needle import Mechanics, Needle
from needlekit.errors import InputError
from needlekit.files import load_versioned
from needlekit.planning.forecast.error_model import Sharing
from needlekit.planning.gun import Gun
from needlekit.planning.settings import EntryError, PlanSettings
from needlekit.planning.tissues import PRIORS_VERSION, Tissues
from needlekit.procedure.case import Accuracy
from needlekit.procedure.frame import Frame, load_frame
from needlekit.procedure.placed_guide import guide_of
from needlekit.procedure.state import AimSettings, Equipment, Pose, State
from needlekit.procedure.systematic import CHOICES, NUMBERS
from needlekit.procedure.template import load_template, template_in_scene
from needlekit.procedure.view import last_known, today, today_scan
from needlekit.registration.pose import check_rigid
from needlekit.scene.geometry import matrix_to_world, points_ras
from needlekit.scene.released.tabs import Tab, Tabs
from needlekit.site.equipment import remembered_setup

PLAN_FIELDS = {
    Needle: ("diameter_mm", "bore_mm", "modulus_mpa", "bevel_deg", "length_mm"),
    Mechanics: ("gap_mm", "force_law", "turn_depth_mm", "turn_deg"),
    EntryError: ("offset_sd_mm", "angle_scale_deg"),
    PlanSettings: ("hit_radius_mm", "engine", "sampler", "samples"),
}
BEVELS: tuple[Any, ...] = ("best", "any", 0.0, 90.0, 180.0, 270.0)
"""By row of the Holes tab's list."""
SKIN_STEP_MM = 0.5
SAME_SKIN_MM = 6.0


def plan_settings(tabs: Tabs) -> PlanSettings:
    plan, priors = tabs.plan, tabs.tissues.text("priors")

    def stored(kind: type) -> dict[str, Any]:
        values: dict[str, Any] = {}
        for name in filter(plan.text, PLAN_FIELDS[kind]):
            values[name] = plan.text(name) if isinstance(getattr(kind, name), str) else plan.number(name)
        return values | ({"samples": int(values["samples"])} if "samples" in values else {})

    return PlanSettings(
        Mechanics(Needle(**stored(Needle)), **stored(Mechanics)),
        Tissues.from_dict(load_versioned(priors, "priors", PRIORS_VERSION, "The scene")) if priors else Tissues(),
        EntryError(**stored(EntryError)),
        plan.number("bevel_direction_deg") if plan.flag("bevel_is_known") else None,
        **stored(PlanSettings),
    )


def frame_of(template: Tab) -> Frame | None:
    """None if its file is not on this computer."""
    try:
        return load_frame(template.text("frame", "brigham"))
    except (InputError, OSError):
        return None


def equipment_of(tabs: Tabs) -> Equipment:
    """A scene that names none gets the site's."""
    template, equipment = tabs.template, Equipment()
    if template:
        holes = template_in_scene(template.text("holes")) if template.text("holes") else load_template()
        equipment = Equipment(frame_of(template) or load_frame(), holes, _gun(template))
    else:
        with suppress(InputError):
            equipment = remembered_setup().new_procedure().state.equipment
    return replace(equipment, finder=tabs.finder.text("model", equipment.finder))


def _gun(template: Tab) -> Gun | None:
    """None for lengths that no gun has."""
    lengths = template.number("throw_mm", 22), template.number("dead_tip_mm", 5), template.number("notch_mm", 17)
    try:
        return Gun(*lengths, confirmed=template.text("confirmed_lengths") == str(lengths))
    except InputError:
        return None


def stored_pose(template: Tab) -> Pose | None:
    """None also for one that is not rigid, with which no hole was given. It has a residual if it was fitted."""
    if (node := template.reference("pose")) is None or (matrix := matrix_to_world(node)) is None:
        return None
    try:
        check_rigid(matrix)
    except InputError:
        return None
    residual = re.search(r"\d+\.\d+", template.text("residual")) if node == template.output("Pose") else None
    return Pose(matrix, rms_mm=float(residual[0]) if residual else None)


def aim_settings(tabs: Tabs, state: State) -> AimSettings:
    template, holes = tabs.template, tabs.holes
    landmarks_ras = points_ras(template.output("Skin"))
    is_typed = template.flag("skin_is_known") and not len(landmarks_ras)
    return AimSettings(
        _skin_from_far_face(template.number("skin_mm"), state) if is_typed else None,
        landmarks_ras[-1] if len(landmarks_ras) else None,
        BEVELS[int(holes.number("bevel_choice"))],
        holes.flag("prefer_safer"),
        holes.number("wanted_percent", 90) / 100,
        Sharing(holes.number("share_percent") / 100 if holes.flag("share_is_known") else None),
        Accuracy(
            holes.number("depth_error_mm", Accuracy.depth_mm),
            holes.number("target_error_mm", Accuracy.target_mm),
            artefact_overshoot_mm=holes.number("overshoot_mm", Accuracy.artefact_overshoot_mm),
        ),
    )


def _skin_from_far_face(typed_mm: float, state: State) -> float:
    """As typed, unless the outlined skin shows that it was measured from the operator's face."""
    if (guide := guide_of(state)) is None:
        return typed_mm
    view = last_known(state, scan.id) if (scan := today_scan(state)) else today(state)
    centres_ras = [target.centre_ras for target in view.targets] or guide.exits_ras
    line = guide.line_through(np.mean(centres_ras, axis=0))
    depths_mm = np.arange(0, 150, SKIN_STEP_MM)
    skin = [name for name in view.anatomy.names if view.tissues.role(name) is Role.SKIN]
    inside = view.anatomy.contains_any(skin, np.array([*map(line.point_ras, depths_mm)]))
    if not inside.any():
        return typed_mm
    off_mm = typed_mm - depths_mm[inside][0]
    is_from_near_face = abs(off_mm) < min(SAME_SKIN_MM, abs(off_mm + line.length_mm))
    return max(typed_mm - line.length_mm, 0.0) if is_from_near_face else typed_mm


def clinical_inputs(biopsy: Tab, state: State) -> dict[str, str]:
    """A typed volume is left out where the measured one took its place."""
    names = (*NUMBERS, *CHOICES, "lesions")
    typed = {name: text for name in names if (text := biopsy.text(name)) not in ("", "not given")}
    if typed.get("lesions") == "1":  # The default, which the user did not type.
        del typed["lesions"]
    if "volume" in typed and biopsy.flag("volume_is_measured", True) and today(state).gland:
        del typed["volume"]
    return typed
