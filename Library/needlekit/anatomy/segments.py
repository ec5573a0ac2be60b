"""Named segments in label images, and which of them lie at given points."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from needlekit.anatomy.names import hinted_role
from needlekit.anatomy.roles import Role
from needlekit.arrays import Array, frame_along
from needlekit.errors import InputError
from needlekit.field_of_view import FieldOfView
from needlekit.volume import Volume

UNSEGMENTED = "Unsegmented"
MAX_LABEL = 65_535
LABEL_TOLERANCE = 0.02
"""Scaled or resampled files hold labels such as 0.9999999."""
NOT_LABELS = f"This is not a label image: labels are whole numbers from 0 to {MAX_LABEL:,}."
BLOCK_POINTS, BLOCK_VOXELS = 40_000, 250_000
"""Work is done in blocks of these sizes, which fit the processor's cache."""


@dataclass(frozen=True, eq=False)
class Bundle:
    """Many needles near one axis. A point is `depths_mm[step]` along it, and `offsets_mm[:, step, sample]` off it."""

    origin_ras: Array
    frame: Array
    """Rows: the directions of the two offsets, and the axis."""
    depths_mm: Array
    offsets_mm: Array

    @classmethod
    def straight(cls, origin_ras: ArrayLike, direction: ArrayLike, depths_mm: Array) -> "Bundle":
        return cls(np.asarray(origin_ras, float), frame_along(direction), depths_mm, np.zeros((2, len(depths_mm), 1)))

    def points_ras(self) -> Array:
        """[step, sample, 3]"""
        on_axis = self.origin_ras + self.depths_mm[:, None] * self.frame[2]
        return on_axis[:, None] + np.moveaxis(self.offsets_mm, 0, -1) @ self.frame[:2]


@dataclass(frozen=True, eq=False)
class LabelLayer:
    """Segments that do not overlap, cropped to what they fill, with one voxel of background all round."""

    labels: Volume
    names: dict[int, str]
    voxel_counts: dict[int, int]
    spans: dict[int, tuple[int, int]]
    """For each label, its first slice and the one after its last."""
    hints: dict[int, Role] = field(default_factory=dict)
    """The roles that something besides their names suggests for some labels, such as a terminology code."""

    grid: FieldOfView | None = None
    """The image's box before it was cropped, which is usually its scan's."""
    error_mm: float = 0.0
    """The standard deviation of the outlines' position, where they are an estimate."""

    @classmethod
    def of(cls, labels: Volume, names: Mapping[int, str], other_labels: str | None = None) -> "LabelLayer":
        """A label that `names` lacks is background, unless `other_labels` names it, as "Label {}" does."""
        voxels = labels.voxels
        slices = np.flatnonzero(voxels.max(axis=(1, 2)))  # Several times faster than `any`.
        if not slices.size:
            return cls(Volume(np.zeros((1, 1, 1), np.uint8), labels.ijk_to_ras), {}, {}, {})
        outline = voxels[slices[0] : slices[-1] + 1].max(axis=0)
        filled = slices, np.flatnonzero(outline.any(axis=1)), np.flatnonzero(outline.any(axis=0))
        padded = np.pad(voxels[tuple(slice(indices[0], indices[-1] + 1) for indices in filled)], 1)
        first_ijk = [indices[0] - 1 for indices in reversed(filled)]
        if padded.dtype.kind == "f":
            whole = cls.of(labels.on_grid(_whole_numbers(padded), first_ijk), names, other_labels)
            return replace(whole, grid=FieldOfView.of(labels))
        counts, spans = _count_labels(padded)
        present = {
            label: names.get(label) or str(other_labels).format(label)
            for label in counts
            if label in names or other_labels
        }
        compact = np.ascontiguousarray(padded, np.min_scalar_type(max(counts)))
        return cls(labels.on_grid(compact, first_ijk), present, counts, spans, grid=FieldOfView.of(labels))

    def only(self, label: int) -> "LabelLayer":
        """One segment, cropped to itself."""
        first, end = self.spans[label]
        mask = self.labels.on_grid(self.labels.voxels[first:end] == label, [0, 0, first])
        return LabelLayer.of(mask, {1: self.names[label]})

    def renamed(self, names: Mapping[str, str]) -> "LabelLayer":
        """A segment that `names` lacks becomes background."""
        return replace(self, names={label: names[name] for label, name in self.names.items() if name in names})

    def table(self, values: Mapping[str, int], dtype: np.dtype) -> Array:
        """From label to the value of its segment."""
        table = np.zeros(max(self.voxel_counts, default=0) + 1, dtype)
        for label, name in self.names.items():
            table[label] = values.get(name, 0)
        return table

    def labels_at(self, points_ras: Array) -> Array:
        last = np.array(self.labels.voxels.shape[::-1]) - 1
        i, j, k = np.moveaxis(np.clip(self.labels.to_ijk(points_ras) + 0.5, 0, last).astype(np.intp), -1, 0)
        return self.labels.voxels[k, j, i]

    def combine_along(self, bundle: Bundle, table: Array, combine: np.ufunc, into: Array) -> None:
        """Look up `table[label]` at each point of a bundle, and `combine` it with `into` in place.

        This is a fast `labels_at` for millions of points. It skips the steps that cannot meet the image.
        """
        shape = self.labels.voxels.shape[::-1]
        corner_depths_mm = (self.labels.corners_ras - bundle.origin_ras) @ bundle.frame[2]
        first, end = np.searchsorted(bundle.depths_mm, [corner_depths_mm.min(), corner_depths_mm.max()])
        axis_ijk = self.labels.to_ijk(bundle.origin_ras + bundle.depths_mm[:, None] * bundle.frame[2]) + 0.5
        axis_ijk = axis_ijk.astype(np.float32)
        ijk_per_mm = np.linalg.solve(self.labels.ijk_to_ras[:3, :3], bundle.frame[:2].T).tolist()
        block_steps = max(1, BLOCK_POINTS // into.shape[1])
        for start in range(first, end, block_steps):
            block = slice(start, min(start + block_steps, end))
            x_mm, y_mm = bundle.offsets_mm[:, block]
            flat = np.zeros(x_mm.shape, np.int32)
            for axis in (2, 1, 0):
                index = x_mm * ijk_per_mm[axis][0]
                index += y_mm * ijk_per_mm[axis][1]
                index += axis_ijk[block, axis, None]
                flat *= shape[axis]
                flat += index.clip(0, shape[axis] - 1, out=index).astype(np.int32)
            combine(into[block], table.take(self.labels.voxels.take(flat)), out=into[block])


def _whole_numbers(voxels: Array) -> Array:
    lowest, highest, whole = voxels.min(), voxels.max(), np.rint(voxels)
    if not (lowest >= -LABEL_TOLERANCE and highest <= MAX_LABEL and np.abs(voxels - whole).max() <= LABEL_TOLERANCE):
        raise InputError(NOT_LABELS)
    return whole.astype(np.uint16)


def _count_labels(padded: Array) -> tuple[dict[int, int], dict[int, tuple[int, int]]]:
    """Each label's number of voxels and range of slices. It counts runs of equal labels, which are far fewer."""
    flat = padded.ravel()
    blocks = {start: flat[start : start + BLOCK_VOXELS + 1] for start in range(0, len(flat), BLOCK_VOXELS)}
    ends = np.concatenate([start + np.flatnonzero(block[1:] != block[:-1]) for start, block in blocks.items()])
    values = flat[ends]
    if values.min() < 0 or values.max() > np.int64(MAX_LABEL):
        raise InputError(NOT_LABELS)
    values = values.astype(np.intp)
    counts = np.bincount(values, np.diff(ends, prepend=-1))
    found = {int(label): int(counts[label]) for label in np.flatnonzero(counts) if label}
    if len(found) > 30 and len(ends) > sum(found.values()) / 2:
        raise InputError("This looks like a scan, not a label image: most neighbouring voxels differ.")
    slices = ends // padded[0].size
    firsts, lasts = np.full(len(counts), len(padded)), np.zeros(len(counts), np.intp)
    np.minimum.at(firsts, values, slices)
    np.maximum.at(lasts, values, slices)
    return found, {label: (int(firsts[label]), int(lasts[label]) + 1) for label in found}


@dataclass(frozen=True, eq=False)
class Anatomy:
    """Segments of one name count as one. Empty segments are left out, so nothing is ever said of them."""

    layers: Sequence[LabelLayer]
    remarks: Sequence[str] = ()
    """What the user should know of how the files were read, such as that an empty one was passed over."""
    aliases: Mapping[str, str] = field(default_factory=dict)
    """Other names by which the user may call segments: "Label 3" for a label that its file names."""

    def __post_init__(self) -> None:
        if self.layers and not self.names:
            raise InputError("The segmentation is empty: no segment has any voxel.")
        if UNSEGMENTED in self.names:
            raise InputError(f'Rename the segment "{UNSEGMENTED}": that name stands for tissue in no segment.')

    @cached_property
    def volumes_mm3(self) -> dict[str, float]:
        volumes: dict[str, float] = {}
        for layer in self.layers:
            voxel_mm3 = float(abs(np.linalg.det(layer.labels.ijk_to_ras)))
            for label, name in layer.names.items():
                volumes[name] = volumes.get(name, 0.0) + layer.voxel_counts[label] * voxel_mm3
        return volumes

    @property
    def names(self) -> list[str]:
        return list(self.volumes_mm3)

    @cached_property
    def hints(self) -> dict[str, Role]:
        return {
            name: layer.hints[label]
            for layer in self.layers
            for label, name in layer.names.items()
            if label in layer.hints
        }

    def suggested_role(self, name: str) -> Role:
        return hinted_role(name, self.hints)

    def find(self, typed: str) -> str:
        """The segment, or `UNSEGMENTED`, that the user means by a name in any letter case.

        A remark in brackets, as in "Lesion (sketch)", may be left out where that fits one segment.
        """
        known = {**self.aliases, **{name: name for name in self.tissue_names}}
        matches = [typed] if typed in known else [name for name in known if name.casefold() == typed.casefold()]
        matches = matches or [name for name in known if name.casefold().startswith(f"{typed.casefold()} (")]
        if len(matches) != 1:
            raise InputError(f'There is no segment "{typed}". There are: {", ".join(self.tissue_names)}.')
        return known[matches[0]]

    @cached_property
    def tissue_names(self) -> list[str]:
        """Unsegmented, then the segments from large to small. Where they overlap, the later one is the tissue."""
        return [UNSEGMENTED, *sorted(self.names, key=lambda name: (-round(self.volumes_mm3[name], 3), name))]

    def tissue_along(self, bundle: Bundle) -> Array:
        """[step, sample]: indices into `tissue_names`."""
        return self._combine(bundle, {name: index for index, name in enumerate(self.tissue_names)}, np.maximum)

    def flags_along(self, bundle: Bundle, flags: Mapping[str, int]) -> Array:
        """[step, sample]: the bitwise OR of the flags of every segment there, overlapped or not."""
        return self._combine(bundle, flags, np.bitwise_or)

    def _combine(self, bundle: Bundle, values: Mapping[str, int], combine: np.ufunc) -> Array:
        combined = np.zeros(bundle.offsets_mm.shape[1:], np.min_scalar_type(max(values.values(), default=0)))
        for layer in self.layers:
            if (table := layer.table(values, combined.dtype)).any():
                layer.combine_along(bundle, table, combine, combined)
        return combined

    def contains(self, name: str, points_ras: ArrayLike) -> Array:
        return self.contains_any([name], points_ras)

    def contains_any(self, names: Collection[str], points_ras: ArrayLike) -> Array:
        points_ras = np.asarray(points_ras, float)
        inside = np.zeros(points_ras.shape[:-1], bool)
        for layer in self.layers:
            if any(name in names for name in layer.names.values()):
                inside |= layer.table(dict.fromkeys(names, 1), inside.dtype)[layer.labels_at(points_ras)]
        return inside

    def parts(self, name: str) -> list[LabelLayer]:
        """The segments of that name, each cropped to itself."""
        name = self.aliases.get(name, name)
        if name not in self.names:
            raise InputError(f'There is no segment "{name}". There are: {", ".join(self.names)}.')
        return [layer.only(label) for layer in self.layers for label, own in layer.names.items() if own == name]

    def voxel_centres_ras(self, name: str) -> Array:
        masks = [part.labels for part in self.parts(name)]
        return np.concatenate([mask.to_ras(np.argwhere(mask.voxels)[:, ::-1]) for mask in masks])


NO_ANATOMY = Anatomy([])
