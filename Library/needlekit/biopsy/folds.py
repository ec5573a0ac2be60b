"""Splits a cohort into folds of whole men. Missing values are imputed from the training part alone."""

from dataclasses import dataclass

import numpy as np

from needlekit.arrays import Array
from needlekit.biopsy.imputation import IMPUTATIONS, impute
from needlekit.biopsy.inputs import INPUTS, features_of


def deal_folds(patients: Array, outcome: Array, count: int, seed: int) -> Array:
    """Each row's fold. Men are dealt in turn, those with the outcome first, so every fold has its share of them."""
    men, man_of_row = np.unique(patients, return_inverse=True)
    shuffled = np.random.default_rng(seed).permutation(len(men))
    without = np.bincount(man_of_row, outcome)[shuffled] == 0
    fold_of_man = np.empty(len(men), dtype=int)
    fold_of_man[shuffled[np.argsort(without, kind="stable")]] = np.arange(len(men)) % count
    return fold_of_man[man_of_row]


@dataclass(frozen=True, eq=False)
class Sample:
    """Complete rows. A biopsy with missing inputs has a row for each imputation, and their weights sum to 1."""

    features: Array
    outcome: Array
    weights: Array
    patients: Array
    biopsies: Array
    names: tuple[str, ...]

    def take(self, rows: Array) -> "Sample":
        return Sample(
            self.features[rows],
            self.outcome[rows],
            self.weights[rows],
            self.patients[rows],
            self.biopsies[rows],
            self.names,
        )

    def per_biopsy(self, values: Array) -> Array:
        """The mean over imputations, in the order of the biopsies."""
        order = np.unique(self.biopsies, return_inverse=True)[1]
        means = np.zeros((order.max(initial=-1) + 1, *values.shape[1:]))
        np.add.at(means, order, (values.T * self.weights).T)
        return means


@dataclass(frozen=True, eq=False)
class TrainingSet:
    inputs: Array
    outcome: Array
    patients: Array
    names: tuple[str, ...]

    def take(self, rows: Array) -> "TrainingSet":
        return TrainingSet(self.inputs[rows], self.outcome[rows], self.patients[rows], self.names)

    def imputed(self, training: Array, seed: int) -> Array:
        """Features by imputation and biopsy. PSA density is worked out afterwards, so it agrees with its parts."""
        measured = tuple(name for name in self.names if name in INPUTS)
        columns = [INPUTS.index(name) for name in measured]
        completed = np.repeat(self.inputs[None], IMPUTATIONS, axis=0)
        completed[..., columns] = self.inputs[impute(features_of(self.inputs, measured), training, seed), columns]
        return features_of(completed, self.names)

    def split(self, training: Array, seed: int) -> tuple[Sample, Sample]:
        incomplete = np.isnan(features_of(self.inputs, self.names).sum(axis=1))
        draws, rows = np.nonzero((np.arange(IMPUTATIONS) == 0)[:, None] | incomplete)
        weights = np.where(incomplete[rows], 1 / IMPUTATIONS, 1.0)
        features = self.imputed(training, seed)[draws, rows]
        whole = Sample(features, self.outcome[rows], weights, self.patients[rows], rows, self.names)
        return whole.take(training[rows]), whole.take(~training[rows])
