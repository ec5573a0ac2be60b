"""Presses a rigid, frictionless, round-tipped probe into a body, by minimising the total energy."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.linalg import LinAlgError, solveh_banded

from needlekit.arrays import Array
from needlekit.probing.fem.body import Body, Strain

MAX_NEWTON_STEPS = 150


class NoEquilibrium(RuntimeError):
    """Newton's method did not settle."""


@dataclass(frozen=True)
class Equilibrium:
    indentation: float
    displacement: Array
    force: float
    """The probe's force per unit shear modulus, on the part that is meshed."""
    energies: Array
    """The strain energy of each element, per unit of its own stiffness."""


class Indenter:
    """The probe comes down the depth axis. Contact is a penalty at the surface's Gauss points."""

    def __init__(self, body: Body, radius: float, penalty: float) -> None:
        self.body, self.radius, self.penalty = body, radius, penalty
        self._touching, self._shapes = body.surface_points()
        self._penalty = np.full(len(self._touching), penalty)
        if body.kind == "solid":
            corners = body.nodes[body.elements[self._touching]]
            # The three points across each sector share its part of a ring's spring.
            angles = np.ma.masked_where((corners[..., :2] == 0).all(-1), np.arctan2(corners[..., 1], corners[..., 0]))
            self._penalty *= np.asarray(angles.max(1) - angles.min(1)) / (6 * np.pi)

        # Held components all go to one spare equation, which is dropped.
        self._free = ~body.fixed
        self._size = int(self._free.sum())
        numbers = np.full(body.fixed.shape, self._size)
        numbers[self._free] = np.arange(self._size)
        self._dofs = numbers[body.elements].reshape(len(body.elements), -1)
        rows, columns = np.broadcast_arrays(self._dofs[:, :, None], self._dofs[:, None, :])
        kept = (rows >= columns) & (rows < self._size)
        self._band = int((rows - columns)[kept].max()) + 1
        self._kept = np.flatnonzero(kept)
        self._slots = (columns * self._band + rows - columns)[kept]

    def at_rest(self) -> Equilibrium:
        return Equilibrium(0.0, np.zeros_like(self.body.nodes), 0.0, np.zeros(len(self.body.elements)))

    def press(self, indentation: float, stiffness: Array, start: Equilibrium | None = None) -> Equilibrium:
        """Go to `indentation` in steps, each begun from the trend of the last."""
        state = start or self.at_rest()
        rate = np.zeros_like(state.displacement)
        longest = self.radius / 4
        step = longest / 8
        while state.indentation < indentation:
            goal = min(indentation, state.indentation + step)
            guess = state.displacement + rate * (goal - state.indentation)
            try:
                reached = self.settle(goal, stiffness, guess, 1e-5 if goal < indentation else 1e-9)
            except NoEquilibrium:
                step /= 2
                if step < longest / 100:
                    raise
                continue
            rate = (reached.displacement - state.displacement) / (goal - state.indentation)
            state, step = reached, min(longest, 2 * step)
        return state

    def settle(self, indentation: float, stiffness: Array, displacement: Array, tolerance: float = 1e-9) -> Equilibrium:
        """Newton's method from a nearby displacement, until a step would gain less than `tolerance` of the energy."""
        energy, strain = self._energy(indentation, stiffness, displacement)
        for _ in range(MAX_NEWTON_STEPS):
            if strain is None:
                break
            step, gain = self._newton_step(indentation, stiffness, displacement, strain)
            for moved in self._trials(indentation, displacement, step):
                trial, strain = self._energy(indentation, stiffness, moved)
                if trial <= energy * (1 + 1e-12):
                    break
            displacement, energy = moved, trial
            if strain is not None and gain < tolerance * energy:
                overlap, normal = self._overlap(indentation, displacement)
                force = float((self._penalty * overlap) @ normal[:, -1])
                return Equilibrium(indentation, displacement, force, self.body.element_energies(strain))
        raise NoEquilibrium(f"No equilibrium was found at an indentation of {indentation:g}.")

    def _trials(self, indentation: float, displacement: Array, step: Array) -> Iterator[Array]:
        """Ever shorter steps, bent to follow the probe: sliding in a straight line would lift the tissue off it."""
        places = self.body.nodes + displacement
        distance, normal = self._from_axis(indentation, places)
        nearness = np.exp(-(((distance - self.radius) / self.radius) ** 2))
        # A longer step could carry the surface right through the probe.
        step = step / max(1.0, 2 * (nearness * np.linalg.norm(step, axis=1)).max() / self.radius)
        for _ in range(14):
            reached, outward = self._from_axis(indentation, places + step)
            lift = reached - distance - np.einsum("ni,ni->n", normal, step)
            yield displacement + step - (nearness * lift)[:, None] * outward * self._free
            step = step / 2

    def _from_axis(self, indentation: float, places: Array) -> tuple[Array, Array]:
        """Distance and direction from the probe's axis, which ends at the centre of its tip."""
        arm = places.copy()
        arm[:, -1] = np.maximum(arm[:, -1] - (indentation - self.radius), 0)
        distance = np.linalg.norm(arm, axis=1) + 1e-12
        return distance, arm / distance[:, None]

    def _overlap(self, indentation: float, displacement: Array) -> tuple[Array, Array]:
        corners = (self.body.nodes + displacement)[self.body.elements[self._touching]]
        distance, normal = self._from_axis(indentation, np.einsum("pa,pai->pi", self._shapes, corners))
        return np.maximum(self.radius - distance, 0), normal

    def _energy(self, indentation: float, stiffness: Array, displacement: Array) -> tuple[float, Strain | None]:
        strain = self.body.strain(displacement)
        if strain is None:
            return np.inf, None
        overlap, _ = self._overlap(indentation, displacement)
        return float(self.body.element_energies(strain) @ stiffness + self._penalty @ overlap**2 / 2), strain

    def _newton_step(
        self, indentation: float, stiffness: Array, displacement: Array, strain: Strain
    ) -> tuple[Array, float]:
        forces, tangent = self.body.linearise(strain, stiffness)
        overlap, normal = self._overlap(indentation, displacement)
        on = overlap > 0
        overlap, normal, shapes, penalty = overlap[on], normal[on], self._shapes[on], self._penalty[on]
        along = normal[:, :, None] * normal[:, None]
        across = np.eye(self.body.dimension) - along
        across[normal[:, -1] == 0, -1, -1] = 0
        spring = penalty[:, None, None] * (along - (overlap / (self.radius - overlap))[:, None, None] * across)
        pushes = np.einsum("p,pa,pi->pai", penalty * overlap, shapes, normal)
        np.subtract.at(forces, self._touching[on], pushes.reshape(-1, forces.shape[1]))
        springs = np.einsum("pa,pb,pik->paibk", shapes, shapes, spring)
        np.add.at(tangent, self._touching[on], springs.reshape(-1, *tangent.shape[1:]))

        residual = np.bincount(self._dofs.ravel(), forces.ravel(), self._size + 1)[:-1]
        entries = tangent.ravel()[self._kept]
        # Away from equilibrium the tangent can be indefinite: stiffen its diagonal until it is not.
        for damping in (0, *np.logspace(-4, 1, 11)):
            band = np.bincount(self._slots, entries, self._size * self._band).reshape(self._size, -1).T
            band[0] += damping * np.abs(band[0])
            try:
                change = solveh_banded(band, -residual, overwrite_ab=True, lower=True, check_finite=False)
            except LinAlgError:
                continue
            step = np.zeros_like(displacement)
            step[self._free] = change
            return step, float(-change @ residual)
        raise NoEquilibrium("The tangent is not positive definite.")
