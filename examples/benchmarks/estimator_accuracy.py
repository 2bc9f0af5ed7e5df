"""Accuracy of the mutual-information estimators, with defaults, where the truth is known."""

import argparse
from collections.abc import Callable
from functools import partial

import numpy as np

import corexq as cq
from corexq.estimators.samplers import Sample, correlated_gaussians, noisy_function

VARIATIONAL = ["nce", "nes", "nwj", "mine", "interpolated", "qnwj"]


def report(case: str, sampler: Callable[..., Sample], estimators: list[str], n_seeds: int) -> None:
    """Print each estimator's mean over seeds, with the standard error of that mean."""
    samples = [sampler(random_state=seed) for seed in range(n_seeds)]
    print(f"{case}: truth {samples[0].information:.3f}")
    for name in estimators:
        estimates = [cq.mutual_information(x, y, estimator=name) for x, y, _ in samples]
        values = np.array([estimate.value for estimate in estimates])
        print(
            f"  {name:13}{values.mean():7.3f} ± {values.std(ddof=1) / np.sqrt(n_seeds):.3f}"
            f"  from {values.min():.3f} to {values.max():.3f}"
            f"  at ceiling {sum(estimate.at_ceiling for estimate in estimates)} of {n_seeds}",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3, help="for the trained estimators")
    run = partial(report, n_seeds=5)
    trained = partial(report, n_seeds=parser.parse_args().seeds)
    classic = ["plugin", "gaussian", "ksg", "lnc"]
    run("rho 0.6, 5,000 rows", partial(correlated_gaussians, 5000, 0.6), classic)
    for width in (1e-3, 1e-5, 1e-7):
        line = partial(noisy_function, 5000, lambda x: x, width)
        run(f"y = x + noise of width {width:g}, 5,000 rows", line, ["ksg", "lnc"])
    run("independent, 3,000 rows", partial(correlated_gaussians, 3000, 0), classic)
    for d in (2, 5, 10):
        trained(f"rho 0.8, d = {d}", partial(correlated_gaussians, 3000, 0.8, d), ["nce", "nes"])
    hidden = partial(correlated_gaussians, 10_000, [0.8] * 2 + [0] * 23, 25)
    trained("two pairs among 25 + 25 columns, 10,000 rows", hidden, ["nce"])
    for d in (1, 40):
        trained(f"independent, d = {d}", partial(correlated_gaussians, 3000, 0, d), VARIATIONAL)
    trained("rho 0.8, d = 10", partial(correlated_gaussians, 3000, 0.8, 10), VARIATIONAL[2:5])


if __name__ == "__main__":
    main()
