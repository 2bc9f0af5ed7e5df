"""Accuracy of the default estimator among many columns, where the truth is known."""

import argparse
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from numpy.random import Generator

import corexq as cq
from corexq.estimators import Estimate
from corexq.estimators.samplers import Sample, correlated_gaussians

Case = Callable[[Generator], tuple[Estimate, float]]
CROSSED_PAIR = 0.1974  # nats at rho = 0.8 with a random sign, by numerical integration


def draw(rng: Generator, rho: float, width: int) -> Sample:
    return correlated_gaussians(3000, rho, width, int(rng.integers(2**31)))


def gaussian(rho: float, width: int, change: str, rng: Generator) -> tuple[Estimate, float]:
    x, y, truth = draw(rng, rho, width)
    if change == "mixed":
        x, y = x @ rng.normal(size=(width, width)), y @ rng.normal(size=(width, width))
    elif change == "warped":
        x, y = np.exp(x), y**3
    return cq.mutual_information(x, y), truth


def clusters(n_rows: int, rng: Generator) -> tuple[Estimate, float]:
    centres = 3 * rng.normal(size=(2, 8, 20))
    x, y = centres[:, rng.integers(8, size=n_rows)] + rng.normal(size=(2, n_rows, 20))
    return cq.mutual_information(x, y), np.log(8)


def irrelevant(rng: Generator) -> tuple[Estimate, float]:
    x, y, truth = draw(rng, 0.8, 1)
    return cq.mutual_information(x, y, given=rng.normal(size=(len(x), 20))), truth


def crossed(rng: Generator) -> tuple[Estimate, float]:
    x, y, _ = draw(rng, 0.8, 25)
    return cq.total_correlation(np.c_[x, y * rng.choice([-1, 1], y.shape)]), 25 * CROSSED_PAIR


def uniform(rng: Generator) -> tuple[Estimate, float]:
    x, noise = rng.random((2, 3000, 10))
    left, right = rng.normal(size=(2, 10, 10))
    return cq.mutual_information(x @ left, (x + 0.2 * noise) @ right), 10 * (0.1 - np.log(0.2))


def independent(n_rows: int, width: int, rng: Generator) -> tuple[Estimate, float]:
    return cq.mutual_information(*rng.normal(size=(2, n_rows, width))), 0.0


def cases() -> Iterator[tuple[str, Case]]:
    for rho, width in ((0.8, 10), (0.8, 20), (0.8, 50), (0.3, 50)):
        for change in ("plain", "mixed", "warped"):
            yield (
                f"Gaussian, rho {rho}, d = {width}, {change}",
                partial(gaussian, rho, width, change),
            )
    for n_rows in (499, 500):
        yield f"8 shared clusters, {n_rows} rows", partial(clusters, n_rows)
    yield "a pair given 20 irrelevant columns", irrelevant
    yield "total correlation of 25 crossed pairs", crossed
    yield "uniform plus noise, d = 10, mixed", uniform
    for n_rows, width in ((100, 300), (499, 50), (500, 5), (500, 50), (3000, 2), (3000, 100)):
        yield f"independent, {n_rows} rows, d = {width}", partial(independent, n_rows, width)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    seeds = range(parser.parse_args().seeds)
    for name, case in cases():
        estimates, truths = zip(*(case(np.random.default_rng(s)) for s in seeds), strict=True)
        values = [estimate.value for estimate in estimates]
        used = {e.estimator + " (a bound)" * e.lower_bound for e in estimates}
        print(
            f"{name:40} truth {truths[0]:6.2f}  mean {np.mean(values):7.3f}"
            f"  from {min(values):.3f} to {max(values):.3f}  {', '.join(sorted(used))}",
            flush=True,
        )


if __name__ == "__main__":
    main()
