"""Earlier images of each plane, kept so that they can be moved onto the present one."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import fft, ndimage

from needlekit.arrays import Array
from needlekit.localization.tracking.background import EarlierBox
from needlekit.localization.tracking.boxes import ALL_LAYERS, LAYERS_MM, ONLY_MIDDLE, Box, is_slice, normal_of
from needlekit.volume import Volume

VIEWS_A_PLANE, MOST_VIEWS, KEPT_MM = 8, 32, 80
SAME_PLANE = np.cos(np.radians(15))
MOST_SHIFT_MM, LEAST_CORRELATION = 12, 0.35


@dataclass(frozen=True, eq=False)
class EarlierImage:
    image: Volume
    tip_ras: Array
    """The tip, or where it was looked for if it was not seen."""
    direction: Array
    is_seen: bool
    void_mm: float | None
    """The width of the needle's void. None unless this image itself showed the tip."""
    weight: float = 1.0
    gain: float = 1.0
    """Makes it as bright as the present image, since a scanner may scale each frame anew."""

    def shows_plane_of(self, image: Volume) -> bool:
        own = self.image
        is_alike = is_slice(image) == is_slice(own) and np.allclose(image.spacing_mm, own.spacing_mm, 0.05)
        return bool(is_alike and abs(normal_of(image) @ normal_of(own)) > SAME_PLANE)

    def cut(self, box: Box, layers: slice = ALL_LAYERS) -> Array:
        """A slice stands for what lies a little beside it too, since the planes move."""
        thickness = 4 if is_slice(self.image) else 1
        return box.cut(Volume(self.image.voxels, self.image.ijk_to_ras * [1, 1, thickness, 1]), layers)

    def in_box(self, box: Box) -> EarlierBox:
        place = box.place_of(self.tip_ras, self.direction) if self.is_seen else None
        return EarlierBox(np.float32(self.gain) * self.cut(box), place, self.weight)


class Memory:
    def __init__(self) -> None:
        self._views: list[EarlierImage] = []

    def remember(self, view: EarlierImage) -> None:
        """When a plane has too many images, the older of the two with the nearest tips is dropped, to keep variety."""
        image = view.image.cropped(view.tip_ras[None], KEPT_MM)
        self._views = [*self._views[-MOST_VIEWS:], replace(view, image=replace(image, voxels=image.voxels.copy()))]
        if len(views := self._of_plane(view.image)) > VIEWS_A_PLANE:
            places = np.array([[*each.tip_ras, each.is_seen] for each in views])
            older, newer = np.triu_indices(len(views), 1)
            self._views.remove(views[older[np.linalg.norm(places[older] - places[newer], axis=1).argmin()]])

    def usual_void_mm(self, image: Volume) -> float:
        """The void's median width in earlier images of this plane. Zero if none has shown the tip."""
        return float(np.median([each.void_mm for each in self._of_plane(image) if each.void_mm is not None] or 0))

    def moved_onto(self, image: Volume, box: Box) -> list[EarlierImage]:
        """The earlier images that match this one around the box, aligned with it and weighted by how well they do."""
        box, moved = box.grown(2, 12), []
        present = box.cut(image, ONLY_MIDDLE)
        spectrum = _spectra(present)
        for view in self._of_plane(image):
            shift_mm, correlation = _best_shift(spectrum, _spectra(view.cut(box)))
            if correlation > LEAST_CORRELATION:
                moved.append(_moved(view, shift_mm @ box.axes, (1.1 - correlation) ** -2))
        return [replace(view, gain=_gain(present, view.cut(box, ONLY_MIDDLE))) for view in moved]

    def _of_plane(self, image: Volume) -> list[EarlierImage]:
        return [each for each in self._views if each.shows_plane_of(image)]


def _moved(view: EarlierImage, by_ras: Array, weight: float) -> EarlierImage:
    image = Volume(view.image.voxels, view.image.ijk_to_ras + np.pad(by_ras[:, None], ((0, 1), (3, 0))))
    return replace(view, image=image, tip_ras=view.tip_ras + by_ras, weight=weight)


def _gain(present: Array, earlier: Array) -> float:
    is_shared = (present > 0) & (earlier > 0)
    return float(np.median(present[is_shared] / earlier[is_shared])) if is_shared.any() else 1.0


def _spectra(layers: Array) -> Array:
    """The spectrum of each layer's fine detail, scaled so that the product of two gives their correlation."""
    is_scanned = np.isfinite(layers)
    signal = np.where(is_scanned, np.maximum(layers, 0), np.float32(0))
    total, share = ndimage.uniform_filter(np.stack([signal, is_scanned]), (1, 1, 9, 9))
    around = total / np.maximum(share, 1e-3)
    # Clipped, or a strong needle would outweigh the anatomy.
    detail = is_scanned * ((signal - around) / (around + 0.5 * signal.mean() + 1e-20)).clip(-0.15, 0.15)
    detail /= np.maximum(np.linalg.norm(detail, axis=(1, 2), keepdims=True), 1e-20)
    return fft.rfft2(detail, [2 * fft.next_fast_len((size + MOST_SHIFT_MM) // 2 + 1) for size in detail.shape[1:]])


def _best_shift(present: Array, earlier: Array) -> tuple[Array, float]:
    """The shift along, across and through the box that matches the two best, and their correlation at that shift."""
    shifts = np.arange(-MOST_SHIFT_MM, MOST_SHIFT_MM + 1)
    scores = fft.irfft2(present * earlier.conj())[:, shifts[:, None], shifts]
    peak = np.array(np.unravel_index(scores.argmax(), scores.shape))
    refined, best = peak.astype(float), float(scores.max())
    for axis, step in enumerate(np.eye(3, dtype=int)):
        if 0 < peak[axis] < scores.shape[axis] - 1:
            before, after = scores[tuple(peak - step)], scores[tuple(peak + step)]
            refined[axis] += (after - before) / max(4 * best - 2 * before - 2 * after, 1e-9)
    through_mm = -np.interp(refined[0], range(len(LAYERS_MM)), LAYERS_MM) if len(scores) > 1 else 0
    return np.array([*refined[:0:-1] - MOST_SHIFT_MM, through_mm]), best
