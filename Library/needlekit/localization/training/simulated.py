"""The simulator as a source of training cases."""

import numpy as np
from numpy.random import Generator

from needlekit.localization.cases import LabelledScan
from needlekit.localization.simulation.abdomens import generate_abdomen
from needlekit.localization.simulation.backgrounds import Background, generate_background
from needlekit.localization.simulation.scenes import COARSE_SHAPES, random_scene


class Simulator:
    """Generated backgrounds are renewed as it goes, so that the networks cannot learn them by heart."""

    def __init__(self, real: list[Background], generated: int = 12) -> None:
        self.real, self.most_generated = real, generated
        self.generated: list[Background] = []

    def __call__(self, rng: Generator, count: int) -> list[LabelledScan]:
        if len(self.generated) < self.most_generated or rng.random() < 0.015:
            generate = generate_abdomen if rng.random() < 0.35 else generate_background
            self.generated = [generate(rng), *self.generated][: self.most_generated]
        shape = list(COARSE_SHAPES)[rng.choice(len(COARSE_SHAPES), p=np.array(list(COARSE_SHAPES.values())))]
        banks = [self.real if self.real and rng.random() < 0.82 else self.generated for _ in range(count)]
        return [random_scene(bank, shape, rng, crowded=True) for bank in banks]
