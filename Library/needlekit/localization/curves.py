"""A needle's centre line: an orthogonal-distance line, with a bend where the points call for one."""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial import polynomial
from numpy.typing import ArrayLike

from needlekit.arrays import Array, unit


@dataclass(frozen=True, eq=False)
class Curve:
    """A polynomial in the distance along `axis` from `centre`, which runs from `start_mm` to `end_mm`."""

    centre: Array
    axis: Array
    coefficients: Array
    start_mm: float
    end_mm: float

    @classmethod
    def fit(cls, points: Array, weights: Array, towards: Array | None = None, least_bow_mm: float = 0.9) -> "Curve":
        """A bend is kept only if it bows by more than `least_bow_mm`, since a line is steadier."""
        centre = weights @ points / weights.sum()
        offsets = points - centre
        axis = np.linalg.eigh(offsets.T * weights @ offsets)[1][:, -1]
        if towards is not None and axis @ towards < 0:
            axis = -axis
        along = offsets @ axis
        start_mm, end_mm = float(along.min()), float(along.max())
        coefficients = np.array([np.zeros(3), axis, np.zeros(3)])
        if end_mm - start_mm > 35:
            basis = polynomial.polyvander(along, 2)
            bent = np.linalg.lstsq(basis.T * weights @ basis, basis.T * weights @ offsets)[0]
            if least_bow_mm < np.linalg.norm(bent[2]) * (end_mm - start_mm) ** 2 / 4 < 0.12 * (end_mm - start_mm):
                coefficients = bent
        return cls(centre, axis, coefficients, start_mm, end_mm)

    @classmethod
    def line(cls, start: Array, end: Array) -> "Curve":
        return cls.fit(np.array([start, end]), np.ones(2), end - start)

    @property
    def length_mm(self) -> float:
        return self.end_mm - self.start_mm

    def at(self, along_mm: Array | float) -> Array:
        along = np.asarray(along_mm)[..., None]
        return self.centre + self.coefficients[0] + along * (self.coefficients[1] + along * self.coefficients[2])

    def tangent(self, along_mm: float) -> Array:
        return unit(self.coefficients[1] + 2 * along_mm * self.coefficients[2])

    def along(self, points: Array) -> Array:
        return (points - self.centre) @ self.axis

    def distance_mm(self, points: Array) -> Array:
        """Each point's distance from the curve, which is taken to run on past its ends."""
        return np.linalg.norm(points - self.at(self.along(points)), axis=-1)

    def reversed(self) -> "Curve":
        return Curve(self.centre, -self.axis, self.coefficients * [[1], [-1], [1]], -self.end_mm, -self.start_mm)

    def stations_mm(self) -> Array:
        return np.linspace(self.start_mm, self.end_mm, max(round(self.length_mm), 1) + 1)


def evenly_spaced(points_ras: ArrayLike) -> Array:
    """A polyline with about a point a millimetre."""
    points = np.asarray(points_ras, float)
    travelled = np.concatenate([[0], np.linalg.norm(np.diff(points, axis=0), axis=1).cumsum()])
    stations = np.linspace(0, travelled[-1], round(travelled[-1]) + 1)
    return np.transpose([np.interp(stations, travelled, coordinate) for coordinate in points.T])
