"""How well an error model explains many patients' needles, computed for all of them at once."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np
from scipy.linalg import block_diag
from scipy.special import logsumexp

from needlekit.arrays import Array
from needlekit.planning.forecast.error_model import (
    IS_SCALED,
    SCALES,
    SHAPE_LENGTH_MM,
    ErrorModel,
    Sharing,
)
from needlekit.site.needle_log import LoggedNeedle, LoggedPatient

MAX_ROWS = 3
"""Each needle is reduced to at most three numbers: in effect its position, heading and curvature.

Finer detail, such as a kink's, would be taken for the wave. The wave is 0 at 100 mm, so the fitted error at the tip
would come out too small.
"""
ROWS_STEP = 4
"""Patients are padded to a multiple of this many rows, so that few arrays hold them all."""
BORDER = 1e12
"""The diagonal under the extra columns in `whiten`. It is large enough to keep the matrix positive definite."""


@dataclass(frozen=True, eq=False)
class NeedleRows:
    """The needles of some patients, each reduced to a few rows by `MeasuredPath.reduced`.

    Every array is [patient, row, ...]. Rows that only pad a patient to the common length are all zeros.
    """

    offsets: Array
    loading: Array
    steady: Array
    bevel: Array
    """What the bevel adds on average, at an effect of 1."""
    beam_bends: Array
    skins_mm: Array
    floors_mm: Array
    same_needle: Array
    likeness: Array
    fixed: Array
    """The covariance that does not depend on the model: the artefact's and the pose's."""
    bevel_covariance: Array
    """The bevel's covariance at an effect of 1.

    It comes from the unknown stiffness, or from an unrecorded direction.
    """

    @classmethod
    def of(cls, needles: Sequence[LoggedNeedle]) -> "NeedleRows":
        """The rows of one patient, without the patient axis."""
        reduced = [needle.path.reduced(needle.skin_mm, MAX_ROWS) for needle in needles]
        owners = np.repeat(np.arange(len(needles)), [len(rows) for rows, _, _ in reduced])
        rows, loading = block_diag(*(each[0] for each in reduced)), np.vstack([each[1] for each in reduced])
        paths, same_needle = [needle.path for needle in needles], owners == owners[:, None]
        is_noted = np.array([needle.bevel_deg is not None for needle in needles])[owners]
        pushes = np.exp(1j * np.radians([needle.bevel_deg or 0.0 for needle in needles]))[owners]
        bending = rows @ np.hstack([needle.bending_mm for needle in needles]).T * pushes[:, None]
        mean = bending.mean(axis=1) * is_noted
        spread = (bending - mean[:, None]) / math.sqrt(2 * bending.shape[1])
        pose = loading * np.array([needle.pose_sds for needle in needles])[owners]
        places = np.array([path.place_ras for path in paths])[owners]
        return cls(
            offsets=rows @ np.concatenate([path.offsets_mm for path in paths]),
            loading=loading,
            steady=rows @ np.vstack([e.path.passage.steady_shapes(e.path.distances_mm, e.skin_mm) for e in needles]),
            bevel=mean,
            beam_bends=np.array([path.passage.beam_bend for path in paths])[owners],
            skins_mm=np.array([needle.skin_mm for needle in needles])[owners],
            floors_mm=np.array([path.passage.floor_mm for path in paths], float)[owners],
            same_needle=same_needle.astype(float),
            likeness=Sharing().likeness(places, places[:, None]),
            fixed=block_diag(*(each[2] for each in reduced)) + pose @ pose.T,
            bevel_covariance=(spread @ spread.conj().T).real * (same_needle | np.outer(is_noted, is_noted)),
        )

    @classmethod
    def stacked(cls, patients: Sequence["NeedleRows"], count: int) -> "NeedleRows":
        def padded(name: str) -> Array:
            arrays = [getattr(patient, name) for patient in patients]
            row_axes = 1 if name in ("loading", "steady") else arrays[0].ndim
            stack = np.zeros((len(arrays), *[count] * row_axes, *arrays[0].shape[row_axes:]), arrays[0].dtype)
            for place, array in zip(stack, arrays, strict=True):
                place[tuple(map(slice, array.shape))] = array
            return stack

        return cls(*(padded(field.name) for field in fields(cls)))

    def whiten(self, model: ErrorModel, share: float, with_steady: bool) -> tuple[Array, Array]:
        """The log likelihood as [patient, scale], and the whitened misses and steady shapes as [..., column, row].

        Those columns are appended to the covariance, so that one Cholesky factorisation also solves for them.
        """
        sized = self.loading * model.sds(self.beam_bends, self.skins_mm, self.floors_mm)
        related = share * self.likeness + (1 - share) * self.same_needle
        scaled, unscaled = (_outer(sized[..., shapes]) * related for shapes in (IS_SCALED, ~IS_SCALED))
        unscaled += self.fixed + model.mean_square_effect * self.bevel_covariance + np.eye(self.offsets.shape[1])
        unscaled += _outer(self.loading[..., 1:2]) * (model.doubt_mm / SHAPE_LENGTH_MM) ** 2
        misses = self.offsets - self.steady @ model.steady_weights - model.mean_effect * self.bevel
        columns = np.stack([misses.real, misses.imag], axis=1)
        if with_steady:
            columns = np.concatenate([columns, self.steady.transpose(0, 2, 1)], axis=1)

        patients, extra, count = columns.shape
        bordered = np.zeros((patients, len(SCALES), count + extra, count + extra))
        np.multiply(scaled[:, None], SCALES[:, None, None] ** 2, out=bordered[..., :count, :count])
        bordered[..., :count, :count] += unscaled[:, None]
        bordered[..., count:, :count] = columns[:, None]
        bordered[..., count:, count:] = BORDER * np.eye(extra)
        root = np.linalg.cholesky(bordered)
        white, diagonal = root[..., count:, :count], np.diagonal(root, axis1=2, axis2=3)[..., :count]
        return -0.5 * np.sum(white[..., :2, :] ** 2, axis=(2, 3)) - 2 * np.log(diagonal).sum(axis=2), white


def _outer(columns: Array) -> Array:
    return columns @ columns.transpose(0, 2, 1)


@dataclass(frozen=True, eq=False)
class PatientEvidence:
    """How each patient's needles depart from a model. The first axis is the patient."""

    by_scale: Array
    """The log likelihood at each of `SCALES`."""
    information: Array
    """[..., term, term]: the Fisher information about the steady deflection's weights."""
    pulls: Array
    """[..., term]: the gradient of the log likelihood in those weights, as complex numbers."""


class PatientRows:
    """Many patients' rows, in order of time. Patients with about as many rows are computed together."""

    def __init__(self, rows: Sequence[NeedleRows]) -> None:
        self._rows = rows
        counts = np.array([-(-len(each.offsets) // ROWS_STEP) * ROWS_STEP for each in rows])
        members = [np.flatnonzero(counts == count) for count in np.unique(counts)]
        self._groups = [NeedleRows.stacked([rows[index] for index in own.tolist()], counts[own[0]]) for own in members]
        self._order = np.argsort(np.concatenate(members))

    @classmethod
    def of(cls, patients: Sequence[LoggedPatient]) -> "PatientRows":
        return cls([NeedleRows.of(patient.needles) for patient in patients])

    def __len__(self) -> int:
        return len(self._rows)

    def part(self, indices: Array) -> "PatientRows":
        return PatientRows([self._rows[index] for index in indices])

    def log_likelihoods(self, model: ErrorModel, share: float) -> Array:
        by_scale = np.concatenate([group.whiten(model, share, False)[0] for group in self._groups])
        return logsumexp(by_scale[self._order] + model.log_scale_priors, axis=1)

    def forecast_scores(self, model: ErrorModel) -> Array:
        """Each patient's log likelihood, averaged over the prior of the share that repeats, as in a forecast."""
        shares, priors = model.share_grid(Sharing())
        return logsumexp([self.log_likelihoods(model, share) for share in shares], b=priors[:, None], axis=0)

    def evidence(self, model: ErrorModel, share: float) -> PatientEvidence:
        parts = []
        for group in self._groups:
            by_scale, white = group.whiten(model, share, True)
            joint = by_scale + model.log_scale_priors
            chances = np.exp(joint - logsumexp(joint, axis=1, keepdims=True))
            products = np.einsum("pn,pnab->pab", chances, white @ white.transpose(0, 1, 3, 2))
            parts.append((by_scale, products[:, 2:, 2:], products[:, 2:, 0] + 1j * products[:, 2:, 1]))
        return PatientEvidence(*(np.concatenate(arrays)[self._order] for arrays in zip(*parts, strict=True)))
