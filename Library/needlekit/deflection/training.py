"""Trains the Fourier feature network on insertions that the exact solver makes as they are needed."""

import math
from collections.abc import Callable

import numpy as np

from needlekit.arrays import Array, Progress, no_progress
from needlekit.deflection import exact, ffnn
from needlekit.deflection.needle import Mechanics, step_depths_mm
from needlekit.errors import require

WIDTH = 160
FREQUENCIES = 32
BATCH = 512
STEPS_PER_POOL = 400
SHAPE_FRACTIONS = np.linspace(0, 1, 17)[1:]

Examples = tuple[Array, Array]
"""Features, and the shape at `SHAPE_FRACTIONS`."""


def layered(rng: np.random.Generator, layer_moduli_kpa: Array, steps: int, span_steps: float) -> Array:
    """Moduli by [step, sample]. Each sample uses a random number of its layers, with random boundaries in the span."""
    layers, samples = layer_moduli_kpa.shape
    boundaries = np.minimum(rng.uniform(0, span_steps, (layers - 1, samples)).astype(int), steps)
    boundaries[np.arange(1, layers)[:, None] >= rng.integers(1, layers + 1, samples)] = steps
    starts = np.zeros((steps + 1, samples), np.int8)
    starts[boundaries, np.arange(samples)] = 1
    return np.take_along_axis(layer_moduli_kpa.astype(np.float32), starts[:-1].cumsum(axis=0), axis=0)


def paper_tissue(rng: np.random.Generator, steps: int, samples: int) -> Array:
    """1 to 10 layers of 0 to 200 kPa, over the paper's 125 mm or the whole depth."""
    return layered(rng, rng.uniform(0, 200, (10, samples)), steps, max(steps, 125))


def patient_tissue(rng: np.random.Generator, steps: int, samples: int) -> Array:
    """Up to 14 layers with the long tail of the default priors, half of them under a thin stiff skin."""
    scatter = rng.uniform(0.2, 1.1, samples) * rng.standard_normal((14, samples))
    moduli = layered(rng, 25 * np.exp(0.6 * rng.standard_normal(samples) + scatter), steps, steps)
    in_skin = np.arange(steps)[:, None] < rng.integers(-4, 6, samples)
    moduli = np.where(in_skin, rng.lognormal(math.log(135), 0.5, samples).astype(np.float32), moduli)
    return np.minimum(moduli, ffnn.MAX_MODULUS_KPA)


def extreme_tissue(rng: np.random.Generator, steps: int, samples: int) -> Array:
    """The extremes of the range: very soft layers beside very stiff ones."""
    powers = rng.uniform(1, 5, samples)
    return layered(rng, ffnn.MAX_MODULUS_KPA * rng.random((10, samples)) ** powers, steps, steps)


def random_geometry(rng: np.random.Generator) -> tuple[float, Mechanics]:
    depth_mm = min(rng.uniform(0.5, 30 if rng.random() < 0.1 else ffnn.MAX_DEPTH_MM + 4), ffnn.MAX_DEPTH_MM)
    gap_mm = Mechanics.gap_mm if rng.random() < 0.4 else float(np.clip(rng.uniform(-3, 63), 0, ffnn.MAX_GAP_MM))
    return depth_mm, Mechanics(gap_mm=gap_mm)


def examples(moduli_kpa: Array, depth_mm: float, mechanics: Mechanics) -> Examples:
    steps = len(moduli_kpa)
    resampling = np.array([np.interp(SHAPE_FRACTIONS, step_depths_mm(1.0, steps), row) for row in np.eye(steps)])
    shape_mm = exact.insert(moduli_kpa, depth_mm, mechanics).shape_mm[0]
    return ffnn.features(moduli_kpa, depth_mm, mechanics.gap_mm), shape_mm.T @ resampling.astype(np.float32)


def fresh_examples(rng: np.random.Generator) -> Examples:
    pool = []
    for _ in range(160):
        depth_mm, mechanics = random_geometry(rng)
        steps = len(step_depths_mm(depth_mm))
        tissues = [paper_tissue(rng, steps, 250), patient_tissue(rng, steps, 400), extreme_tissue(rng, steps, 70)]
        pool.append(examples(np.hstack(tissues), depth_mm, mechanics))
    return np.concatenate([inputs for inputs, _ in pool]), np.concatenate([shapes for _, shapes in pool])


def initial_weights(rng: np.random.Generator) -> dict[str, Array]:
    inputs = ffnn.features(np.ones((1, 1)), 1.0, 0.0).shape[1]
    weights = {"frequencies": rng.normal(0, 0.15, (inputs, FREQUENCIES))}
    for layer, width in enumerate([inputs + 2 * FREQUENCIES] + [WIDTH] * (ffnn.HIDDEN_LAYERS - 1)):
        weights[f"weight{layer}"] = rng.normal(0, 0.5 / math.sqrt(width), (width, WIDTH))
        weights[f"bias{layer}"] = np.zeros(WIDTH)
    weights["weight_out"] = np.zeros((WIDTH, ffnn.SHAPE_TERMS + 1))
    weights["bias_out"] = np.array([1.5, 1.0] + [0.0] * (ffnn.SHAPE_TERMS - 1))
    return weights


def train(
    steps: int,
    seed: int = 0,
    next_examples: Callable[[np.random.Generator], Examples] = fresh_examples,
    progress: Progress = no_progress,
) -> ffnn.Network:
    torch = require("torch", "train")
    rng = np.random.default_rng(seed)
    weights = {
        name: torch.tensor(value, dtype=torch.float32, requires_grad=True)
        for name, value in initial_weights(rng).items()
    }
    optimizer = torch.optim.AdamW(weights.values(), betas=(0.9, 0.99), weight_decay=0.02, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, 2e-3, total_steps=steps, pct_start=0.03, anneal_strategy="linear", cycle_momentum=False
    )
    basis = torch.from_numpy(ffnn.shape_basis(SHAPE_FRACTIONS))
    for step in range(steps):
        if step % STEPS_PER_POOL == 0:
            progress(step / steps, "Training")
            inputs, shapes_mm = map(torch.from_numpy, next_examples(rng))
        rows = torch.from_numpy(rng.integers(len(inputs), size=BATCH))
        truth_mm = shapes_mm[rows]
        errors_mm = (ffnn.forward(weights, inputs[rows], torch) @ basis - truth_mm).abs()
        # Partly relative, so that rare huge offsets do not drown the usual ones.
        loss = ((errors_mm[:, -1] + errors_mm.mean(dim=1)) / (1 + truth_mm[:, -1].abs() / 10)).mean()
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(weights.values(), 5.0)
        optimizer.step()
        schedule.step()
    progress(1.0, "Training")

    return ffnn.Network({name: value.detach().numpy() for name, value in weights.items()})


def tip_errors_mm(network: ffnn.Network, rng: np.random.Generator) -> Array:
    """On 40,000 fresh insertions through patient-like tissue, at any depth and gap."""
    errors = []
    for _ in range(400):
        depth_mm, mechanics = random_geometry(rng)
        moduli = patient_tissue(rng, len(step_depths_mm(depth_mm)), 100)
        errors.append(network.tip_errors_mm(moduli, depth_mm, mechanics))
    return np.concatenate(errors)
