"""Points and images in world coordinates, whatever transforms they lie under."""

from typing import Any

import numpy as np
import slicer
import vtk
from numpy.typing import ArrayLike
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy

from needlekit.arrays import Array
from needlekit.errors import InputError
from needlekit.volume import Volume, check_size


def matrix_to_world(node: Any) -> Array | None:
    """None under a transform that warps. A transform node counts itself."""
    transform = node if node.IsA("vtkMRMLTransformNode") else node.GetParentTransformNode()
    if transform is None:
        return np.eye(4)
    if not transform.IsTransformToWorldLinear():
        return None
    matrix = vtk.vtkMatrix4x4()
    transform.GetMatrixTransformToWorld(matrix)
    return slicer.util.arrayFromVTKMatrix(matrix)


def placed_indices(markups: Any) -> list[int]:
    """Not the point that follows the pointer before a click."""
    indices = range(markups.GetNumberOfControlPoints() if markups else 0)
    return [index for index in indices if markups.GetNthControlPointPositionStatus(index) == markups.PositionDefined]


def points_ras(markups: Any) -> Array:
    """[point, 3]. There are none if `markups` is None."""
    return np.reshape(
        [tuple(markups.GetNthControlPointPositionWorld(index)) for index in placed_indices(markups)], (-1, 3)
    )


def set_points_ras(markups: Any, points: ArrayLike) -> None:
    world = vtk.vtkPoints()
    world.SetData(numpy_to_vtk(np.reshape(points, (-1, 3)).astype(float), deep=True))
    markups.SetControlPointPositionsWorld(world)


def volume_in_world(node: Any) -> Volume:
    """A scalar or label volume node. The voxels are the node's own unless it is warped: do not write to them."""
    if node.GetImageData() is None or node.GetImageData().GetPointData().GetScalars() is None:
        raise InputError(f"{node.GetName()} has no voxels.")
    if node.GetImageData().GetNumberOfScalarComponents() > 1:
        raise InputError(f"{node.GetName()} is a colour or 4D image, and a 3D image with one value a voxel is needed.")
    ijk_to_ras = vtk.vtkMatrix4x4()
    node.GetIJKToRASMatrix(ijk_to_ras)
    image = slicer.vtkOrientedImageData()
    image.ShallowCopy(node.GetImageData())
    image.SetImageToWorldMatrix(ijk_to_ras)
    return image_in_world(image, node, is_labels=node.IsA("vtkMRMLLabelMapVolumeNode"))


def image_in_world(image: Any, node: Any, is_labels: bool) -> Volume:
    """A `vtkOrientedImageData` that belongs to `node`."""
    check_size(image.GetDimensions(), node.GetName())
    to_world = matrix_to_world(node)
    if to_world is None:
        warp, warped = vtk.vtkGeneralTransform(), slicer.vtkOrientedImageData()
        node.GetParentTransformNode().GetTransformToWorld(warp)
        warped.DeepCopy(image)
        slicer.vtkOrientedImageDataResample.TransformOrientedImage(warped, warp, False, False, not is_labels)
        image, to_world = warped, np.eye(4)
    matrix, from_first_voxel = vtk.vtkMatrix4x4(), np.eye(4)
    image.GetImageToWorldMatrix(matrix)
    from_first_voxel[:3, 3] = image.GetExtent()[::2]
    voxels = vtk_to_numpy(image.GetPointData().GetScalars()).reshape(image.GetDimensions()[::-1])
    return Volume(voxels, to_world @ slicer.util.arrayFromVTKMatrix(matrix) @ from_first_voxel)


def oriented_image(volume: Volume) -> Any:
    image = slicer.vtkOrientedImageData()
    image.SetDimensions(volume.voxels.shape[::-1])
    image.GetPointData().SetScalars(numpy_to_vtk(volume.voxels.ravel(), deep=True))
    image.SetImageToWorldMatrix(slicer.util.vtkMatrixFromArray(volume.ijk_to_ras))
    return image
