"""The scores of a table of men, as a table."""

from collections import Counter
from pathlib import Path

from needlekit.biopsy.men import Men, read_men
from needlekit.biopsy.model import BiopsyModel
from needlekit.biopsy.score import BiopsyScore, score_men
from needlekit.errors import InputError
from needlekit.tables import write_csv
from needlekit.threads import one_blas_thread

HEADER = (
    *("row", "patient", "recommendation", "cores", "p_sb_dominant", "p_missed", "p_missed_lower", "p_missed_upper"),
    *("p_missed_perilesional_upper", "paper_verdict", "reasons", "eau_option_quoted"),
)


def _row(row: int, patient: str, score: BiopsyScore) -> list[object]:
    missed, ring = score.p_missed, score.options[1].risk
    risks = (missed.mean, missed.lower, missed.upper, ring.upper) if missed and ring else (None,) * 4
    figures = (figure and round(figure, 5) for figure in (score.p_sb_dominant, *risks))
    words = score.paper_verdict, " ".join(score.reasons), score.eau_option
    return [row, patient, score.recommendation, score.cores, *figures, *words]


@one_blas_thread
def score_table(
    table: Path, model: BiopsyModel, budget_percent: float, out: Path | None = None
) -> tuple[Men, list[BiopsyScore]]:
    """Score every row of a table, and write the scores to the CSV file `out`."""
    if out and out.resolve() == table.resolve():
        raise InputError(f"The scores would replace the table {table.name}. Give them another name.")
    if out and out.suffix.lower() != ".csv":
        raise InputError(f"The scores are written as CSV, so {out.name} must end in .csv.")
    men = read_men(table, model.needed)
    scores = score_men(men, model, budget_percent)
    if out:
        write_csv(out, HEADER, map(_row, men.rows, men.patients, scores))
    return men, scores


def write_scores(table: Path, model: BiopsyModel, budget_percent: float, out: Path) -> str:
    """Run `score_table`, and return a sentence that says what was written."""
    counts = Counter(score.recommendation for score in score_table(table, model, budget_percent, out)[1])
    tally = ", ".join(f"{count:,} {name}" for name, count in counts.most_common())
    return f"Wrote the scores of {counts.total():,} men to {out}: {tally}."
