"""Draws the tissues' moduli: directly, or by the paper's Markov chains."""

import logging
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from needlekit.arrays import Array
from needlekit.deflection.priors import Prior
from needlekit.errors import InputError, check_range, require

Sampler = Literal["direct", "mcmc"]
CHAINS = 4
MIN_DRAWS_PER_CHAIN = 250


@dataclass(frozen=True)
class ChainDiagnostics:
    worst_r_hat: float
    least_effective_samples: float
    divergences: int

    @property
    def converged(self) -> bool:
        return self.worst_r_hat <= 1.01 and self.least_effective_samples >= 400 and not self.divergences

    def __str__(self) -> str:
        verdict = "converged" if self.converged else "did not converge, so do not rely on these bands"
        return (
            f"The Markov chains {verdict}: R-hat {self.worst_r_hat:.3f}, {self.least_effective_samples:.0f} effective"
            f" samples, {self.divergences} divergences."
        )


def check_correlation(correlation: float) -> None:
    check_range("The correlation between tissues", correlation, 0, 0.99)


def check_draws(sampler: Sampler, correlation: float, seed: int) -> None:
    if sampler not in get_args(Sampler):
        raise InputError(f"The sampler must be direct or mcmc, not {sampler}.")
    check_correlation(correlation)
    check_range("The seed", seed, 0)


def stream(seed: int, name: str) -> np.random.Generator:
    """Each quantity has its own stream, so its draws stay the same whatever else is drawn."""
    return np.random.default_rng([seed, *name.encode()])


def draw_moduli(
    priors: Mapping[str, Prior], samples: int, correlation: float = 0.0, seed: int = 0, sampler: Sampler = "direct"
) -> tuple[Array, ChainDiagnostics | None]:
    """[tissue, sample] in kPa. `correlation` is that of every pair of tissues' normal scores (a Gaussian copula)."""
    check_draws(sampler, correlation, seed)
    if sampler == "mcmc" and not all(prior.is_fixed for prior in priors.values()):
        return _draw_by_chains(list(priors.values()), samples, correlation, seed)
    shared = math.sqrt(correlation) * stream(seed, "patient").standard_normal(samples)
    own_share = math.sqrt(1 - correlation)
    moduli = [
        prior.modulus_kpa(shared + own_share * stream(seed, f"tissue {name}").standard_normal(samples))
        for name, prior in priors.items()
    ]
    return np.array(moduli), None


def _draw_by_chains(priors: list[Prior], samples: int, correlation: float, seed: int) -> tuple[Array, ChainDiagnostics]:
    pymc, arviz = require("pymc", "mcmc"), require("arviz", "mcmc")
    logging.getLogger("pymc").setLevel(logging.ERROR)
    uncertain = {f"tissue{index}": prior for index, prior in enumerate(priors) if not prior.is_fixed}
    with pymc.Model():
        moduli = [
            pymc.LogNormal(name, *prior.log_mean_and_sd)
            if prior.distribution == "log-normal"
            else pymc.TruncatedNormal(name, prior.mean_kpa, prior.sd_kpa, lower=0)
            for name, prior in uncertain.items()
        ]
        if correlation and len(moduli) > 1:
            shares = pymc.math.exp(pymc.math.stack([pymc.logcdf(modulus, modulus) for modulus in moduli]))
            scores = pymc.math.probit(pymc.math.clip(shares, 1e-12, 1 - 1e-12))
            precision = np.linalg.inv(correlation + (1 - correlation) * np.eye(len(moduli)))
            pymc.Potential("copula", -scores @ (precision - np.eye(len(moduli))) @ scores / 2)
        trace = pymc.sample(
            max(math.ceil(samples / CHAINS), MIN_DRAWS_PER_CHAIN),
            tune=500,
            chains=CHAINS,
            cores=1,
            target_accept=0.95,
            random_seed=seed,
            progressbar=False,
            compute_convergence_checks=False,
        )
    chains = {name: trace.posterior[name].to_numpy() for name in uncertain}
    diagnostics = ChainDiagnostics(
        max(float(arviz.rhat(chain)) for chain in chains.values()),
        min(float(arviz.ess(chain)) for chain in chains.values()),
        int(trace.sample_stats["diverging"].sum()),
    )
    draws = [
        np.full(samples, prior.mean_kpa) if prior.is_fixed else chains[f"tissue{index}"].T.ravel()[:samples]
        for index, prior in enumerate(priors)
    ]
    return np.array(draws), diagnostics
