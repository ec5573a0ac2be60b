"""From a site's cases to a validated model."""

import importlib.util
from collections import Counter
from collections.abc import Sequence

import numpy as np

from needlekit.arrays import Array, Progress, no_progress
from needlekit.bending.cone import MIN_TRACKS
from needlekit.bending.features import REGIONS, Feature, FeatureReader, needs
from needlekit.bending.images import CaseImages
from needlekit.bending.learning import learn, tip_shifts_mm
from needlekit.bending.model import BendingModel, Effect
from needlekit.bending.regressors import RUNNERS
from needlekit.bending.rollout import Method
from needlekit.bending.screening import Screening
from needlekit.bending.trials import LAST_20, PLAN, SIX_POINTS, SmoothedTrack, TrainingPatient, prepare
from needlekit.bending.validation import TRACK, USES, MethodErrors, Misses, held_out_radii_mm, measure, score, winner
from needlekit.errors import InputError, check_range, require

MIN_CASES = 3
MAX_TRACKS = 5000
MAX_REGIONS = 12
PACKAGES = {"forest": ("sklearn", "bending"), "ffnn": ("sklearn", "bending"), "lstm": ("torch", "train")}


def installed_kinds() -> list[str]:
    return [kind for kind in RUNNERS if kind != "lstm" or importlib.util.find_spec("torch")]


def _feature_reader(case: TrainingPatient, wanted: Sequence[Feature] | None = None) -> FeatureReader:
    try:
        reader = FeatureReader(case.load_images(), wanted)
    except InputError as error:
        raise InputError(f'Case "{case.name}": {error}') from error
    if reader.misses_an_image(np.concatenate([track.points_mm for track in case.tracks])):
        raise InputError(
            f'No track of case "{case.name}" is inside one of its images. They must share RAS millimetres.'
        )
    return reader


def _prepare(case: TrainingPatient, number: int, reader: FeatureReader) -> list[SmoothedTrack]:
    """Tracks of only two points are left out, since they would look perfectly straight."""
    tracks = [track for track in case.tracks if len(track.points_mm) > 2]
    return [prepare(track, case.plans.get(track.name), number, reader) for track in tracks]


def _shared_features(
    cases: Sequence[TrainingPatient], insertions: Sequence[SmoothedTrack]
) -> tuple[list[Feature], list[str]]:
    """The image features that every case has, and notes on the others. Only the most crossed regions are used."""
    of_case = {insertion.case: insertion.readings for insertion in insertions}
    counts = Counter(feature for readings in of_case.values() for feature in readings)
    shared = [feature for feature, count in counts.items() if count == len(of_case)]
    notes = []
    if partial := [feature for feature, count in counts.items() if count < len(of_case)]:
        lacking = next(cases[number].name for number, readings in of_case.items() if partial[0] not in readings)
        notes.append(f'Not used, as some cases (such as "{lacking}") lack it: {"; ".join(needs(partial))}.')
    inside = [feature for feature in shared if feature[:2] == (REGIONS, "inside")]
    inside.sort(key=lambda feature: -sum(insertion.readings[feature].sum() for insertion in insertions))
    rare = {feature.subject for feature in inside[MAX_REGIONS:]}
    return [feature for feature in shared if feature.source != REGIONS or feature.subject not in rare], notes


def deal_folds(sizes: Sequence[int], folds: int, rng: np.random.Generator) -> Array:
    """The fold of each case, with about as many tracks in each fold."""
    fold_of_case, totals = np.zeros(len(sizes), dtype=int), np.zeros(min(folds, len(sizes)))
    for case in sorted(rng.permutation(len(sizes)), key=lambda case: -sizes[case]):
        fold_of_case[case] = totals.argmin()
        totals[fold_of_case[case]] += sizes[case]
    return fold_of_case


def _check(cases: Sequence[TrainingPatient], kinds: Sequence[str], folds: int, seed: int) -> None:
    check_range("The number of folds", folds, 2, 100)
    check_range("The seed", seed, 0, 2**31)
    if unknown := set(kinds) - set(RUNNERS):
        raise InputError(f"There is no model {', '.join(sorted(unknown))}. The models are {', '.join(RUNNERS)}.")
    if (count := sum(len(case.tracks) for case in cases)) > MAX_TRACKS:
        raise InputError(f"There are {count:,} tracks, and the limit for training is {MAX_TRACKS:,}.")
    seen: dict[bytes, TrainingPatient] = {}
    for case in cases:
        for track in (track for track in case.tracks if len(track.points_mm) > 2):
            if (first := seen.setdefault((track.points_mm.round(2) + 0.0).tobytes(), case)) is not case:
                raise InputError(
                    f'{track.title} is also in case "{first.name}", so it would be tested on itself. Remove one.'
                )
    for kind in set(kinds) & set(PACKAGES):
        require(*PACKAGES[kind])


def _check_enough(insertions: Sequence[SmoothedTrack]) -> None:
    usable = [each for each in insertions if {SIX_POINTS, PLAN} <= {trial.test for trial in each.trials}]
    if len(usable) < MIN_TRACKS or len({insertion.case for insertion in usable}) < MIN_CASES:
        raise InputError(
            f"Validating a model and its 95% cone takes at least {MIN_TRACKS} tracks of {MIN_CASES} cases, each with "
            f"3 or more points. There are {len(usable)} of {len({insertion.case for insertion in usable})}."
        )


def _effects(screening: Screening, method: Method | None, insertions: Sequence[SmoothedTrack]) -> list[Effect]:
    shifts_mm = tip_shifts_mm(method.regressor, insertions) if method and method.regressor else {}
    effects = [Effect(feature, p_value, shifts_mm.get(feature, 0.0)) for feature, p_value in screening.p_values.items()]
    return sorted(effects, key=lambda effect: (-effect.tip_shift_mm, effect.p_value))


def train(
    cases: Sequence[TrainingPatient],
    kinds: Sequence[str] | None = None,
    folds: int = 5,
    seed: int = 0,
    ignored: Sequence[str] = (),
    progress: Progress = no_progress,
) -> BendingModel:
    """Validate each kind of model with whole patients left out, then fit it to them all.

    `ignored` lists the kinds of image, from `IMAGE_SOURCES`, that the model must do without.
    """
    kinds = list(dict.fromkeys(installed_kinds() if kinds is None else kinds))
    _check(cases, kinds, folds, seed)
    insertions = []
    for number, case in enumerate(cases):
        progress(0.2 * number / len(cases), f"Reading case {number + 1} of {len(cases)}")
        insertions += _prepare(case, number, _feature_reader(case))
    insertions = [insertion for insertion in insertions if insertion.trials]
    _check_enough(insertions)
    features, notes = _shared_features(cases, insertions)
    features = [feature for feature in features if feature.source not in ignored]
    if unused := sum(len(case.tracks) for case in cases) - len(insertions):
        notes.append(f"Tracks left out for having only two points, or too little length to hide any: {unused}.")
    numbers = sorted({insertion.case for insertion in insertions})
    rng, fold_of_case = np.random.default_rng(seed), np.full(len(cases), -1)
    fold_of_case[numbers] = deal_folds([len(cases[number].tracks) for number in numbers], folds, rng)

    parts = []
    for fold in range(count := fold_of_case.max() + 1):
        progress(0.2 + 0.7 * fold / count, f"Validating fold {fold + 1} of {count}")
        unseen = {index: each for index, each in enumerate(insertions) if fold_of_case[each.case] == fold}
        methods, _ = learn([each for each in insertions if fold_of_case[each.case] != fold], features, kinds, seed)
        parts += _measure_cases(methods, cases, unseen)
    progress(0.9, "Fitting to all cases")
    methods, screening = learn(insertions, features, kinds, seed)
    misses = {name: Misses.joined([part[name] for part in parts]) for name in methods}
    scores = score(misses, {name: held_out_radii_mm(own, fold_of_case) for name, own in misses.items()})
    track_test = LAST_20 if any(s.test == LAST_20 and s.tracks >= MIN_TRACKS for s in scores) else SIX_POINTS
    defaults = {TRACK: winner(scores, track_test), PLAN: winner(scores, PLAN)}
    ranked_by = next((kind for kind in (*defaults.values(), "forest", *kinds) if kind in kinds), "")
    model = BendingModel(
        methods=methods,
        cones={name: {use: own.cone(use) for use in USES} for name, own in misses.items()},
        defaults=defaults,
        track_test=track_test,
        scores=scores,
        effects=_effects(screening, methods.get(ranked_by), insertions),
        ranked_by=ranked_by,
        r_squared=screening.r_squared,
        cases=len(numbers),
        tracks=len(insertions),
        knows_aim=all(insertion.has_plan for insertion in insertions),
        notes=notes,
    )
    progress(1.0, "Done")
    return model


def _measure_cases(
    methods: dict[str, Method], cases: Sequence[TrainingPatient], insertions: dict[int, SmoothedTrack]
) -> list[dict[str, Misses]]:
    if not any(method.reads_images for method in methods.values()):
        return [{name: measure(method, FeatureReader(CaseImages()), insertions) for name, method in methods.items()}]
    parts = []
    for number in sorted({insertion.case for insertion in insertions.values()}):
        images = cases[number].load_images()
        own = {index: insertion for index, insertion in insertions.items() if insertion.case == number}
        parts.append(
            {name: measure(method, FeatureReader(images, method.features), own) for name, method in methods.items()}
        )
    return parts


def evaluate(model: BendingModel, cases: Sequence[TrainingPatient]) -> tuple[list[MethodErrors], dict[str, Misses]]:
    """Score a finished model, with its own cones, on other cases."""
    wanted = [feature for method in model.methods.values() for feature in method.features]
    prepared = [
        each for number, case in enumerate(cases) for each in _prepare(case, number, _feature_reader(case, wanted))
    ]
    if not (insertions := {index: insertion for index, insertion in enumerate(prepared) if insertion.trials}):
        raise InputError("No track is long enough for part of it to be hidden.")
    parts = _measure_cases(model.methods, cases, insertions)
    misses = {name: Misses.joined([part[name] for part in parts]) for name in model.methods}
    return score(misses, {name: own.radius_mm(model.cones[name]) for name, own in misses.items()}), misses
