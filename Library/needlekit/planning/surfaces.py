"""A plan as VTK surfaces, for Slicer's models and their files."""

from pathlib import Path

import numpy as np
from vtkmodules.util.numpy_support import numpy_to_vtk, numpy_to_vtkIdTypeArray, vtk_to_numpy
from vtkmodules.vtkCommonCore import vtkPoints, vtkStringArray
from vtkmodules.vtkCommonDataModel import vtkCellArray, vtkPolyData
from vtkmodules.vtkIOXML import vtkXMLPolyDataWriter

from needlekit.arrays import Array, frame_along, frames_along
from needlekit.files import write_text
from needlekit.planning.bands import Band

OCTAHEDRON = np.array([[1, 0, 0], [0, 1, 0], [-1, 0, 0], [0, -1, 0], [0, 0, 1], [0, 0, -1]])
OCTAHEDRON_FACES = np.array([face for a in range(4) for face in ([a, (a + 1) % 4, 4], [(a + 1) % 4, a, 5])])


def surface(points: Array, triangles: Array) -> vtkPolyData:
    vertices, cells, polydata = vtkPoints(), vtkCellArray(), vtkPolyData()
    vertices.SetData(numpy_to_vtk(points.reshape(-1, 3), deep=True))
    cells.SetData(3, numpy_to_vtkIdTypeArray(triangles.astype(np.int64).ravel(), deep=True))
    polydata.SetPoints(vertices)
    polydata.SetPolys(cells)
    return polydata


def tube(rings_ras: Array, capped: bool = True) -> vtkPolyData:
    """A surface through rings of points, [ring, side, 3]."""
    count, sides = rings_ras.shape[:2]
    here = np.arange(count * sides).reshape(count, sides)
    beside = np.roll(here, -1, axis=1)
    first_centre, last_centre = np.full(sides, here.size), np.full(sides, here.size + 1)
    triangles = [
        (here[:-1], beside[:-1], beside[1:]),
        (here[:-1], beside[1:], here[1:]),
        (first_centre, beside[0], here[0]),
        (last_centre, here[-1], beside[-1]),
    ]
    points = np.vstack([rings_ras.reshape(-1, 3), rings_ras[[0, -1]].mean(axis=1)])
    return surface(
        points, np.vstack([np.stack(corners, axis=-1).reshape(-1, 3) for corners in triangles[: 4 if capped else 2]])
    )


def round_tube(centres_ras: Array, radii_mm: Array | float) -> vtkPolyData:
    """For a path that bends little: every ring lies across the line from its first point to its last."""
    semi_axes_mm = np.broadcast_to(np.reshape(radii_mm, (-1, 1)), (len(centres_ras), 2))
    return tube(Band(1.0, centres_ras, semi_axes_mm, frame_along(centres_ras[-1] - centres_ras[0])[:2]).rings_ras(16))


def short_rods(centres_ras: Array, directions_ras: Array, lengths_mm: Array, radii_mm: Array) -> vtkPolyData:
    """Many rods as one surface. Each has the same number of points, and they are stored in order."""
    one = round_tube(np.array([[0, 0, -0.5], [0, 0, 0.5]]), 1.0)
    points, triangles = vtk_to_numpy(one.GetPoints().GetData()), vtk_to_numpy(one.GetPolys().GetConnectivityArray())
    sizes_mm = np.column_stack([radii_mm, radii_mm, lengths_mm])
    points_ras = centres_ras[:, None] + (points * sizes_mm[:, None]) @ frames_along(directions_ras)
    return surface(points_ras, len(points) * np.arange(len(centres_ras))[:, None] + triangles)


def dots(centres_ras: Array, radius_mm: float = 0.35) -> vtkPolyData:
    first_vertices = np.arange(len(centres_ras)) * len(OCTAHEDRON)
    return surface(centres_ras[:, None] + radius_mm * OCTAHEDRON, first_vertices[:, None, None] + OCTAHEDRON_FACES)


def tiles(centres_ras: Array, normals_ras: Array, width_mm: float) -> vtkPolyData:
    """A flat square at each point. Together they cut a slice in an outline."""
    corners_mm = width_mm / 2 * np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])
    points_ras = centres_ras[:, None] + corners_mm @ frames_along(normals_ras)[:, :2]
    triangles = 4 * np.arange(len(centres_ras))[:, None, None] + [[0, 1, 2], [0, 2, 3]]
    return surface(points_ras.reshape(-1, 3), triangles.reshape(-1, 3))


def write_model(path: Path, surface_ras: vtkPolyData) -> None:
    """A `.vtp` file, in LPS as Slicer writes them."""
    surface_lps = vtkPolyData()
    surface_lps.DeepCopy(surface_ras)
    vtk_to_numpy(surface_lps.GetPoints().GetData())[:, :2] *= -1
    space = vtkStringArray()
    space.SetName("SPACE")
    space.InsertNextValue("LPS")
    surface_lps.GetFieldData().AddArray(space)
    writer = vtkXMLPolyDataWriter()
    writer.SetInputData(surface_lps)
    writer.WriteToOutputStringOn()
    writer.Write()
    write_text(path, writer.GetOutputString())
