"""Writes DICOM files frame by frame, with none of NeedleKit's code."""

import numpy as np
from pydicom import Dataset, FileMetaDataset, uid

VOXELS = (np.arange(4 * 6 * 8, dtype=np.uint16) * 7).reshape(4, 6, 8)
OBLIQUE, SAGITTAL = [1, 0, 0, 0, 0.8, 0.6], [0, 1, 0, 0, 0, -1]
IJK_TO_RAS = np.array([[-0.5, 0, 0, -10], [0, -1.6, 1.8, -20], [0, 1.2, 2.4, 30], [0, 0, 0, 1]])
"""Of `VOXELS`, in oblique slices 3 mm apart."""
GROUPS = {
    "PlanePositionSequence": ["ImagePositionPatient"],
    "PlaneOrientationSequence": ["ImageOrientationPatient"],
    "PixelMeasuresSequence": ["PixelSpacing", "SliceThickness", "SpacingBetweenSlices"],
    "FrameContentSequence": ["InStackPositionNumber"],
    "MREchoSequence": ["EchoTime"],
    "MRImageFrameTypeSequence": ["ImageType", "ComplexImageComponent"],
    "PixelValueTransformationSequence": ["RescaleSlope", "RescaleIntercept"],
    "SegmentIdentificationSequence": ["ReferencedSegmentNumber"],
}
ENHANCED_NAMES = {"EchoTime": "EffectiveEchoTime", "ImageType": "FrameType"}


def tags(**values):
    dataset = Dataset()
    dataset.update({name: value for name, value in values.items() if value is not None})
    return dataset


def frames(slices=(2, 0, 3, 1), voxels=VOXELS, orientation=OBLIQUE, **others):
    normal = np.cross(orientation[:3], orientation[3:])
    return [
        {
            "pixels": voxels[k],
            "ImagePositionPatient": ([10, 20, 30] + 3 * k * normal).round(3).tolist(),
            "ImageOrientationPatient": orientation,
            "PixelSpacing": [2, 0.5],
            "ImageType": ["ORIGINAL", "PRIMARY", "M"],
        }
        | others
        for k in slices
    ]


def save(folder, pixels, **values):
    image = tags(Modality="MR", PatientID="P1", SeriesNumber=7, SOPInstanceUID=uid.generate_uid())
    image.file_meta = FileMetaDataset()
    image.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    image.set_pixel_data(pixels, "MONOCHROME2", 8 * pixels.itemsize)
    image.update(tags(**values))
    image.setdefault("SeriesInstanceUID", f"2.25.{image.SeriesNumber}")
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"IM{len(list(folder.iterdir())):03}"
    image.save_as(path, enforce_file_format=True)
    return path


def classic(folder, frames, **common):
    return [save(folder, **{"SOPClassUID": uid.MRImageStorage} | frame | common) for frame in frames]


def enhanced(folder, frames, **common):
    """Groups that all the frames have alike are shared, as scanners do."""
    shared, own = Dataset(), [Dataset() for _ in frames]
    for sequence, names in GROUPS.items():
        items = [tags(**{ENHANCED_NAMES.get(name, name): frame.get(name) for name in names}) for frame in frames]
        for holder, item in (
            [(shared, items[0])] if items.count(items[0]) == len(items) else zip(own, items, strict=True)
        ):
            if item:
                setattr(holder, sequence, [item])
    values = {
        "SOPClassUID": uid.EnhancedMRImageStorage,
        "NumberOfFrames": len(frames),
        "SharedFunctionalGroupsSequence": [shared],
        "PerFrameFunctionalGroupsSequence": own,
    }
    return [save(folder, np.stack([frame["pixels"] for frame in frames]), **values | common)]


def two_files(folder, frames, **common):
    half = len(frames) // 2
    return enhanced(folder, frames[:half], **common) + enhanced(folder, frames[half:], **common)
