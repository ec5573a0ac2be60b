"""The guide, the frame or the skin to check by eye, the needle and the gun."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

from slicer.i18n import tr as _

from NeedleGuidanceLib.step import BODY_FIELD_MM, StepPanel
from needlekit.arrays import transform_points
from needlekit.deflection.needle import NEEDLES
from needlekit.errors import InputError
from needlekit.gui.widgets import choose_file, fill_box, show_svg
from needlekit.planning.gun import Gun, GunKind
from needlekit.planning.gun_diagram import gun_svg
from needlekit.procedure.actions import CheckFrame, CheckSkin, Configure, SetEquipment
from needlekit.procedure.case import skin_distance_mm
from needlekit.procedure.catalog import device_file, device_files
from needlekit.procedure.freehand import UP_RAS
from needlekit.procedure.guide_choices import FREEHAND, frame_in_file, guide_files, guide_in_file, other_choices
from needlekit.procedure.placed_guide import guide_of, lying_of, pose_of, skin_of, skin_point_of
from needlekit.procedure.steps import Prompt, Step, guide_prompt
from needlekit.procedure.view import terms_of, today_scan
from needlekit.scene.case_drawing import show_body, show_holes, show_rods, show_skin

KINDS, LYINGS = get_args(GunKind), list(UP_RAS)
GUIDE_ROLES = ("Rods", "Holes", "Body")


class GuideStep(StepPanel):
    key, step = "Guide", Step.GUIDE

    def setup(self) -> None:
        ui = self.ui
        self.on_click(ui.checkButton, lambda: self.do(CheckSkin() if self.state.is_freehand else CheckFrame()))
        self.on_click(ui.confirmButton, lambda: self._set_gun(confirmed=True))
        self.on(ui.kindBox, "activated(int)", lambda _row: self._set_gun())
        for box in (ui.throwBox, ui.notchBox, ui.deadTipBox):
            self.on(box, "valueChanged(double)", lambda _mm: self._set_gun())
        self.on(ui.styletBox, "toggled(bool)", lambda is_out: self.do(SetEquipment({"scans_stylet_out": is_out})))
        self.on(ui.skinKnownBox, "toggled(bool)", lambda _is_known: self._type_skin())
        self.on(ui.skinBox, "valueChanged(double)", lambda _mm: self._type_skin())
        self.on_click(ui.skinButton, self._pick_skin)
        self.on(
            ui.lyingBox,
            "activated(int)",
            lambda row: self.do(Configure(aiming=replace(self.state.aiming, lying=LYINGS[row]))),
        )
        self.on(ui.needleBox, "activated(int)", self._use_needle)
        self.on(ui.guideBox, "activated(int)", self._choose_guide)
        self.on(ui.frameBox, "activated(int)", lambda row: self._use_frame(ui.frameBox.itemText(row) * bool(row)))
        self.on_click(
            ui.guideFileButton,
            lambda: self._use_guide(choose_file(_("Template or angled guide"), "*.json *.csv *.txt")),
        )
        self.on_click(ui.frameFileButton, lambda: self._use_frame(choose_file(_("Frame"), "*.json *.txt")))
        self.on(ui.plateBox, "valueChanged(double)", self._set_plate)
        self.on(ui.poseSelector, "nodeActivated(vtkMRMLNode*)", lambda node: self.session.binding.use_pose(node))

    def _set_gun(self, confirmed: bool = False) -> None:
        """Any change takes the confirmation back, also one that makes no sense."""
        ui, old = self.ui, self.state.equipment.gun
        if old and old.confirmed and not confirmed:
            self.do(SetEquipment({"gun": replace(old, confirmed=False)}))
        if ui.kindBox.currentIndex:
            gun = Gun(
                ui.throwBox.value, ui.deadTipBox.value, ui.notchBox.value, confirmed, KINDS[ui.kindBox.currentIndex - 1]
            )
            self.do(SetEquipment({"gun": gun}))

    def _type_skin(self) -> None:
        skin_mm = self.ui.skinBox.value if self.ui.skinKnownBox.checked else None
        self.do(Configure(aiming=replace(self.state.aiming, skin_mm=skin_mm, skin_ras=None)))

    def _pick_skin(self) -> None:
        instruction = _("Click on the marker on the skin.") if self.state.is_freehand else _("Click on the skin.")
        if self.state.is_freehand:
            self.show_scan(today_scan(self.state), field_mm=BODY_FIELD_MM)
        self.picker.pick(instruction, 1, self._place_skin)

    def _place_skin(self, points_ras: Any) -> None:
        if (guide := guide_of(self.state)) and not self.state.is_freehand:
            skin_distance_mm(guide, points_ras[0])  # Refuses one that is behind the template.
        scan = (self.session.binding.scans.shown() if self.state.is_freehand else None) or today_scan(self.state)
        placed = replace(self.state.aiming, skin_mm=None, skin_ras=points_ras[0], skin_scan_id=scan.id if scan else "")
        self.do(Configure(aiming=placed))

    def _use_needle(self, row: int) -> None:
        settings = self.state.settings
        if needle := NEEDLES.get(self.ui.needleBox.itemText(row)):
            self.do(Configure(replace(settings, mechanics=replace(settings.mechanics, needle=needle))))

    def _choose_guide(self, row: int) -> None:
        """The first row is the guide in use. The one with no file is freehand."""
        if row:
            path = guide_files().get(self.ui.guideBox.itemText(row))
            self.do(SetEquipment(guide_in_file(path) if path else FREEHAND))

    def _use_guide(self, path: Path | None) -> None:
        if path:
            self.do(SetEquipment(guide_in_file(path)))

    def _use_frame(self, name_or_path: str | Path | None) -> None:
        if name_or_path:
            self.do(SetEquipment(frame_in_file(device_file("frames", name_or_path))))

    def _set_plate(self, thickness_mm: float) -> None:
        self.do(SetEquipment({"template": self.state.equipment.template.with_plate(thickness_mm)}))

    def own_prompt(self) -> Prompt:
        return guide_prompt(self.state)

    def fill(self) -> None:
        ui, state, pose = self.ui, self.state, pose_of(self.state)
        equipment, aiming, gun, guide = state.equipment, state.aiming, state.equipment.gun, guide_of(state)
        if not state.is_freehand:
            self.offer(
                ui.checkButton,
                _("The rods match"),
                _("No frame yet") if pose is None else _("Rods checked") * pose.is_checked,
            )
        elif (skin := skin_of(state)) and not skin.problem:
            self.offer(ui.checkButton, _("The skin matches"), _("Skin checked") * skin.is_checked)
        else:
            self.offer(ui.checkButton, _("The skin matches"), _("No skin yet"))
        self.offer(
            ui.confirmButton,
            _("Confirm the gun"),
            _("Choose the gun's kind") if gun is None else _("Gun confirmed") * gun.confirmed,
        )
        # Lengths that make no gun yet stay as typed, since the next one may mend them.
        if self.has_changed("gun", gun) and not self.error:
            shown = gun or Gun()
            ui.kindBox.currentIndex = KINDS.index(gun.kind) + 1 if gun else 0
            ui.throwBox.value, ui.notchBox.value, ui.deadTipBox.value = (
                shown.throw_mm,
                shown.notch_mm,
                shown.dead_tip_mm,
            )
            show_svg(ui.diagramLabel, gun_svg(shown))
        ui.styletBox.enabled, ui.styletBox.checked = (
            bool(gun and gun.kind == "semi-automatic"),
            equipment.scans_stylet_out,
        )
        skin_mm = aiming.skin_mm
        if (skin_ras := skin_point_of(state)) is not None and guide and not state.is_freehand:
            with suppress(InputError):  # The large sentence says that the landmark is behind the guide.
                skin_mm = skin_distance_mm(guide, skin_ras)
        ui.skinKnownBox.checked = ui.skinBox.enabled = skin_mm is not None
        ui.skinBox.value = 10 if skin_mm is None else skin_mm
        own = next((name for name, needle in NEEDLES.items() if needle == state.settings.mechanics.needle), _("Custom"))
        fill_box(ui.needleBox, list(dict.fromkeys([*NEEDLES, own])), own)
        if self.has_changed("devices", equipment):
            guides = other_choices(equipment, guide_files(), guide_in_file)
            guides += [_("Freehand, with no frame")] * (not state.is_freehand)
            frames = other_choices(equipment, device_files("frames"), frame_in_file)
            fill_box(ui.guideBox, [equipment.guide_name, *guides], equipment.guide_name)
            fill_box(ui.frameBox, [equipment.frame.name, *frames], equipment.frame.name)
        ui.guideBox.currentIndex = ui.frameBox.currentIndex = 0
        ui.skinKnownBox.visible = ui.skinBox.visible = not state.is_freehand
        ui.lyingBox.visible, ui.lyingBox.currentIndex = state.is_freehand, LYINGS.index(lying_of(state))
        ui.skinButton.text = _("Marker") if state.is_freehand else _("Place")
        ui.frameBox.enabled = ui.frameFileButton.enabled = ui.poseSelector.enabled = not state.is_freehand
        ui.plateBox.visible = equipment.guide_kind == "template"
        ui.plateBox.value = float(equipment.template.lengths_mm.mean())
        ui.poseSelector.setCurrentNode(self.session.binding.pose_node if state.given_pose else None)

    def draw(self) -> str:
        if self.has_changed("skin", skin_ras := skin_point_of(self.state), self.state.is_freehand):
            show_skin(self.outputs, skin_ras, _("marker") if self.state.is_freehand else _("skin"))
        return self._draw_skin() if self.state.is_freehand else self._draw_frame()

    def _draw_skin(self) -> str:
        scan, skin = self.state.skin_scan(), skin_of(self.state)
        is_drawn = skin is not None and not skin.problem
        if self.has_changed("guide", skin and skin.surface, scan and scan.voxels_key):
            self.outputs.clear(GUIDE_ROLES)
            if skin and is_drawn:
                show_body(self.outputs, skin.surface)
            self.show_scan(scan, field_mm=BODY_FIELD_MM)
        return _("Yellow: the skin. Where the scan cuts the body off there is none. ") * is_drawn + _(
            "Depth is counted from the skin."
        )

    def _draw_frame(self) -> str:
        state, pose, guide = self.state, pose_of(self.state), guide_of(self.state)
        scan, frame = state.frame_scan, state.equipment.frame
        if self.has_changed("guide", guide, frame, scan and scan.voxels_key):
            self.outputs.clear(GUIDE_ROLES)
            centre_ras = None
            if pose and guide:
                show_holes(self.outputs, guide)
                if scan and scan.extent:
                    show_rods(self.outputs, frame, pose.frame_to_ras)
                    centre_ras = scan.extent.nearest_slice_ras(
                        transform_points(pose.frame_to_ras, frame.rods_mm.mean(axis=(0, 1)))
                    )
            self.show_scan(scan, centre_ras)
        depth = _("Depth is counted from {place}, and the skin from where the needle leaves it.").format(
            place=terms_of(state).depth_from
        )
        return _("Yellow: the frame's rods as registered. ") * bool(pose and scan) + depth
