"""The tables that describe a cohort: groups side by side with their tests, and pooled odds ratios."""

import numpy as np
from scipy import stats

from needlekit.arrays import Array
from needlekit.biopsy.cohort import Cohort
from needlekit.biopsy.folds import TrainingSet
from needlekit.biopsy.imputation import rubin
from needlekit.biopsy.inputs import FEATURES, LABELS, LEVELS, LOGGED, UNITS, natural_values
from needlekit.biopsy.logistic import fit_logistic, slope_variances

GRADES = {0: "no cancer", **{group: f"group {group}" for group in range(1, 6)}}
STEPS = {"age": "a year", "pirads": "a point", "t_stage": "a stage", "dre": "abnormal", "zone": "peripheral"}


def p_text(p: float) -> str:
    return "" if np.isnan(p) else "<0.001" if p < 0.001 else f"{p:.3f}"


def _summary(values: Array, levels: dict[int, str] | None) -> str:
    if not len(values):
        return ""
    if levels is None:
        return "{1:.3g} ({0:.3g}, {2:.3g})".format(*np.quantile(values, (0.25, 0.5, 0.75)))
    counts = zip(*np.unique(values.astype(int), return_counts=True), strict=True)
    return "; ".join(f"{levels[level]}: {count} ({count / len(values):.0%})" for level, count in counts)


def _p_value(values: Array, group: Array, categorical: bool) -> float:
    if group.all() or not group.any() or np.ptp(values) == 0:
        return np.nan
    if not categorical:
        return float(stats.mannwhitneyu(values[group], values[~group]).pvalue)
    counts = stats.contingency.crosstab(group, values).count
    method = None if counts.shape == (2, 2) else stats.MonteCarloMethod(rng=np.random.default_rng(0))
    return float(stats.fisher_exact(counts, method=method).pvalue)


def compare_groups(cohort: Cohort, group: Array) -> list[list[str]]:
    """Rows of a name, the others, the group, the number missing, p, and p adjusted for the false discovery rate."""
    variables = [
        (f"{LABELS[name]} ({UNITS[name]})" if name in UNITS else LABELS[name], values, LEVELS.get(name))
        for name, values in zip(FEATURES, natural_values(cohort.inputs, FEATURES).T, strict=True)
        if not np.isnan(values).all()
    ]
    variables += [("Targeted cores", cohort.tb_grades, GRADES), ("Systematic cores", cohort.sb_grades, GRADES)]
    # The tests assume independent rows.
    first_of_man = np.isin(np.arange(len(cohort)), np.unique(cohort.patients, return_index=True)[1])
    rows, p_values = [], np.empty(len(variables))
    for index, (label, values, levels) in enumerate(variables):
        known = ~np.isnan(values)
        rows.append([label, *(_summary(values[known & side], levels) for side in (~group, group)), str((~known).sum())])
        p_values[index] = _p_value(values[known & first_of_man], group[known & first_of_man], levels is not None)
    adjusted = p_values.copy()
    adjusted[~np.isnan(p_values)] = stats.false_discovery_control(p_values[~np.isnan(p_values)])
    return [[*row, p_text(p), p_text(q)] for row, p, q in zip(rows, p_values, adjusted, strict=True)]


def pooled_odds_ratios(cohort: Cohort, features: tuple[str, ...], seed: int) -> dict[str, list[float]]:
    """Each input's odds ratio with its 95% interval, from plain logistic regression, pooled by Rubin's rules."""
    names = tuple(name for name in features if name != "psad")  # Its logarithm is the difference of two others.
    everyone, outcome = np.ones(len(cohort), dtype=bool), cohort.sb_dominant
    slopes, variances = [], []
    for completed in TrainingSet(cohort.inputs, outcome, cohort.patients, names).imputed(everyone, seed):
        fit = fit_logistic(completed, outcome, everyone * 1.0, penalty=0.01)
        slopes.append(fit.slopes)
        variances.append(slope_variances(fit, completed, outcome, cohort.patients))
    slope, variance, freedom = rubin(np.array(slopes), np.array(variances))
    reach = stats.t.ppf(0.975, freedom) * np.sqrt(variance)
    ratios = np.exp(np.array([slope, slope - reach, slope + reach]) * np.where(np.isin(names, LOGGED), np.log(2), 1))
    return {
        f"{LABELS[name]}, {STEPS.get(name, 'doubled')}": row for name, row in zip(names, ratios.T.tolist(), strict=True)
    }
