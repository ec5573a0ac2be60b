"""The plots of a cohort's report."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from needlekit.arrays import Array
from needlekit.biopsy.comparison import AT_RANDOM, PIRADS_RULE, MethodComparison
from needlekit.biopsy.inputs import LABELS, LEVELS, UNITS
from needlekit.biopsy.metrics import curve_counts, net_benefit

CHANCE = {"color": "grey", "linestyle": ":", "label": AT_RANDOM}
RULE = {"color": "black", "marker": "D", "linestyle": "", "label": PIRADS_RULE}


def _discrimination(roc: Any, precision_recall: Any, comparison: MethodComparison) -> None:
    outcome = comparison.sb_dominant
    for name, scores in comparison.scores.items():
        events, others = curve_counts(scores[0], outcome)
        roc.plot(others / others[-1], events / events[-1], label=name)
        precision_recall.plot(events[1:] / events[-1], events[1:] / (events + others)[1:], drawstyle="steps-pre")
    if (kept := comparison.kept_by_pirads) is not None and kept.any():
        roc.plot(kept[~outcome].mean(), kept[outcome].mean(), **RULE)
        precision_recall.plot(kept[outcome].mean(), outcome[kept].mean(), **RULE)
    roc.plot([0, 1], [0, 1], **CHANCE)
    roc.set(title="ROC", xlabel="1 − specificity", ylabel="Sensitivity")
    precision_recall.axhline(outcome.mean(), **CHANCE)
    precision_recall.set(title="Precision and recall", xlabel="Recall", ylabel="Precision", ylim=(0, 1.02))


def _calibration(axes: Any, comparison: MethodComparison) -> None:
    outcome = comparison.sb_dominant
    for scores in comparison.scores.values():
        groups = np.array_split(np.argsort(scores[0], kind="stable"), np.clip(len(outcome) // 40, 3, 10))
        axes.plot([scores[0, rows].mean() for rows in groups], [outcome[rows].mean() for rows in groups], "o-")
    axes.axline((0, 0), slope=1, color="grey", linewidth=0.8)
    axes.set(title="Calibration", xlabel="Predicted", ylabel="Observed")


def _decision_curve(axes: Any, comparison: MethodComparison) -> None:
    outcome, thresholds = comparison.sb_dominant, np.linspace(0.01, 0.5, 50)
    for scores in comparison.scores.values():
        axes.plot(thresholds, net_benefit(scores[0] >= thresholds[:, None], outcome, thresholds))
    for_all = net_benefit(np.ones_like(outcome), outcome, thresholds)
    axes.plot(thresholds, for_all, color="grey", linestyle="--", label="Systematic for all")
    axes.axhline(0, color="grey", linewidth=0.8, label="Systematic for none")
    if (kept := comparison.kept_by_pirads) is not None:
        axes.plot(thresholds, net_benefit(kept, outcome, thresholds), **RULE | {"linestyle": "-", "markevery": 10})
        axes.plot(thresholds, for_all * kept.mean(), **CHANCE)
    limits = (-outcome.mean() / 4, outcome.mean() * 1.1)
    axes.set(title="Decision curve", xlabel="Threshold probability", ylabel="Net benefit", ylim=limits)


def _savings(axes: Any, comparison: MethodComparison) -> None:
    cores, missed = comparison.cores / len(comparison.cores), 100 * comparison.missed / len(comparison.cores)
    for scores in comparison.scores.values():
        order = np.argsort(scores[0], kind="stable")
        ends = np.diff(scores[0, order], append=np.inf) > 0  # No threshold separates men of equal score.
        axes.plot(np.append(0, cores[order].cumsum()[ends]), np.append(0, missed[order].cumsum()[ends]))
    if (kept := comparison.kept_by_pirads) is not None:
        axes.plot(cores[~kept].sum(), missed[~kept].sum(), **RULE)
    axes.plot([0, cores.sum()], [0, missed.sum()], **CHANCE)
    axes.set(title="Cores saved, cancers missed", xlabel="Cores saved a biopsy", ylabel="Missed in 100 biopsies")


def comparison_figure(comparison: MethodComparison) -> Figure:
    figure = Figure(figsize=(10.5, 6.4))
    figure.subplots_adjust(left=0.08, right=0.98, top=0.95, bottom=0.08, wspace=0.32, hspace=0.36)
    roc, precision_recall, calibration, decision, savings, legend = figure.subplots(2, 3).flat
    _discrimination(roc, precision_recall, comparison)
    _calibration(calibration, comparison)
    _decision_curve(decision, comparison)
    _savings(savings, comparison)
    lines = {line.get_label(): line for axes in (decision, roc) for line in axes.get_legend_handles_labels()[0]}
    legend.legend(handles=list(lines.values())[::-1], loc="center", frameon=False)
    legend.axis("off")
    return figure


def importance_percent(contributions: Array) -> Array:
    sizes = np.abs(contributions).mean(axis=0)
    return 100 * sizes / max(sizes.sum(), 1e-12)


def shap_figure(names: tuple[str, ...], values: Array, contributions: Array) -> Figure:
    rows = len(names) // 3 + 1
    figure = Figure(figsize=(10.5, 2.7 * rows))
    figure.subplots_adjust(left=0.13, right=0.96, top=0.97, bottom=0.2 / rows, wspace=0.32, hspace=0.36)
    importance = importance_percent(contributions)
    order = np.argsort(importance)
    bars = figure.add_subplot(rows, 3, 1, xlabel="Relative importance (%)")
    bars.barh([LABELS[names[column]] for column in order], importance[order])
    for place, column in enumerate(order[::-1], start=2):
        name = names[column]
        label = f"{LABELS[name]} ({UNITS[name]})" if name in UNITS else LABELS[name]
        axes = figure.add_subplot(
            rows, 3, place, xlabel=label, ylabel="SHAP value", sharey=(figure.axes[1:] or [None])[0]
        )
        axes.plot(values[:, column], contributions[:, column], ".", alpha=0.4)
        axes.axhline(0, color="grey", linewidth=0.8)
        if name in LEVELS:
            levels = {level: text for level, text in LEVELS[name].items() if level in values[:, column]}
            axes.set_xticks(list(levels), list(levels.values()))
    return figure
