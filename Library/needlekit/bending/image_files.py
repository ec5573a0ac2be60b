"""The files of a case's images: finding them in its folder, reading them and writing them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from needlekit.arrays import Array
from needlekit.bending.bids import TEMPLATES
from needlekit.bending.images import CaseImages, Fibres
from needlekit.bending.sources import stem
from needlekit.errors import InputError
from needlekit.planning.segmentation_files import read_anatomy, write_segmentation
from needlekit.volume import Volume, read_image, read_volume, write_image, write_volume

IMAGE_SUFFIXES = (".nrrd", ".nhdr", ".nii", ".nii.gz", ".mha", ".mhd")
PROBABILITY = re.compile(r"probability[ _-]+(.+)|.*label-([^_]+).*_probseg", re.IGNORECASE)
SEGMENTATION = re.compile(r"segmentation|parcellation|aseg|_dseg$", re.IGNORECASE)
FIBRE_DIRECTIONS = re.compile(r"fib(re|er)[ _-]?directions?|peaks$", re.IGNORECASE)
FIBRE_DENSITY = re.compile(r"fib(re|er)[ _-]?densit", re.IGNORECASE)
COLOURS = ((0.4, 0.6, 0.9), (0.6, 0.6, 0.6), (0.95, 0.93, 0.85), (0.7, 0.5, 0.6))


def tissue_name(text: str) -> str:
    return re.sub(r"[\s_]+", " ", text).strip().lower()


def tissue_of(name: str) -> str | None:
    """The tissue whose probability a file or node of this name holds."""
    return tissue_name(match[1] or match[2]) if (match := PROBABILITY.fullmatch(name)) else None


def _holds_lps_vectors(image: sitk.Image) -> bool:
    """Whether Slicer would turn this NRRD file's vectors from LPS to RAS on loading. Training must do the same."""
    kind = image.GetMetaData("NRRD_kinds[pixel]") if image.HasMetaDataKey("NRRD_kinds[pixel]") else ""
    return kind == "covariant-vector" or (kind != "list" and image.HasMetaDataKey("NRRD_measurement frame"))


def _read_components(path: Path, are_directions: bool = False) -> tuple[Array, Array]:
    """Voxels [k, j, i, component] of a vector or 4D image, and their place in the world."""
    image = read_image(path)
    voxels = sitk.GetArrayFromImage(image)
    if image.GetDimension() == 4 and voxels.ndim == 4:
        return np.moveaxis(voxels, 0, -1), Volume.from_sitk(image[:1, :1, :1, 0]).ijk_to_ras
    if image.GetDimension() != 3:
        raise InputError(f"{path.name} must be a 3D image with several values a voxel, or a 4D image.")
    if are_directions and voxels.shape[3:] == (3,) and _holds_lps_vectors(image):
        voxels = voxels * np.array([-1, -1, 1], np.int8)
    corner = image[:1, :1, :1]  # It lies where the whole image does, and is quick to copy.
    first = sitk.VectorIndexSelectionCast(corner, 0) if voxels.ndim == 4 else corner
    return voxels.reshape(*voxels.shape[:3], -1), Volume.from_sitk(first).ijk_to_ras


@dataclass(frozen=True)
class ImageFiles:
    probabilities: dict[str, Path] = field(default_factory=dict)
    segmentations: list[Path] = field(default_factory=list)
    fibre_directions: Path | None = None
    fibre_density: Path | None = None

    @classmethod
    def among(cls, paths: Iterable[Path]) -> "ImageFiles":
        """Recognise images by their names. Those in a template space are passed over."""
        single: dict[str, Path] = {}
        segmentations = []
        for path in paths:
            if not path.name.lower().endswith(IMAGE_SUFFIXES) or TEMPLATES.search(path.name):
                continue
            name, role = stem(path), None
            if tissue := tissue_of(name):
                role = f"probability of {tissue}"
            elif FIBRE_DENSITY.search(name):
                role = "fibre density"
            elif FIBRE_DIRECTIONS.search(name):
                role = "fibre directions"
            elif SEGMENTATION.search(name) or path.name.lower().endswith(".seg.nrrd"):
                segmentations.append(path)
            if role and single.setdefault(role, path) != path:
                raise InputError(f"{single[role].name} and {path} could both be the {role}. Remove one.")
        directions, density = single.pop("fibre directions", None), single.pop("fibre density", None)
        probabilities = {role.removeprefix("probability of "): path for role, path in single.items()}
        return cls(probabilities, segmentations, directions, density)

    @property
    def paths(self) -> list[Path]:
        every = [*self.probabilities.values(), *self.segmentations, self.fibre_directions, self.fibre_density]
        return [path for path in every if path]

    def load(self) -> CaseImages:
        return CaseImages(
            {tissue: read_volume(path) for tissue, path in self.probabilities.items()},
            read_anatomy(self.segmentations) if self.segmentations else None,
            self._load_fibres(),
        )

    def _load_fibres(self) -> Fibres | None:
        if not self.fibre_directions:
            if self.fibre_density:
                raise InputError(f"{self.fibre_density.name} is of no use without the fibres' directions.")
            return None
        densities = _read_components(self.fibre_density) if self.fibre_density else None
        return Fibres.from_images(_read_components(self.fibre_directions, True), densities, self.fibre_directions.name)


def write_generated_images(folder: Path, images: CaseImages) -> None:
    assert images.segmentation and images.fibres
    for tissue, volume in images.probabilities.items():
        write_volume(folder / f"probability_{tissue.replace(' ', '_')}.nrrd", volume)
    (layer,) = images.segmentation.layers
    segments = {label: (name, COLOURS[label - 1]) for label, name in layer.names.items()}
    write_segmentation(folder / "tissues.seg.nrrd", layer.labels, segments)
    peaks, ijk_to_ras = images.fibres.peaks[..., 0, :], images.fibres.ijk_to_ras
    components = [Volume(peaks[..., axis], ijk_to_ras).to_sitk() for axis in range(3)]
    write_image(folder / "fibre_directions.nrrd", sitk.Compose(components))
