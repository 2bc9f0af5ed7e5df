"""False alarms and power of the conditional tests, when x and y follow the same given drivers.

Each has unit noise, and with a coupling y also gets 0.6 x. A test with no p-value finds nothing.

    python examples/benchmarks/conditional_tests.py sum squares --drivers 1 3 5 10
"""

import argparse
from collections.abc import Callable
from itertools import product

import numpy as np

import corexq as cq

N_STEPS, COUPLING = 500, 0.6
DRIVES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "sum": lambda z: z.sum(axis=1),
    "squares": lambda z: (z**2).sum(axis=1),
    "products": lambda z: (z * np.roll(z, 1, axis=1)).sum(axis=1),
    "waves": lambda z: 2 * np.sin(2 * z).sum(axis=1),
    "tanh": lambda z: 3 * np.tanh(z.sum(axis=1)),
    "maximum": lambda z: 3 * z.max(axis=1),
}


def p_values(drive: str, n_drivers: int, coupling: float, seed: int, n_shuffles: int) -> list:
    """Of conditional mutual information, and of transfer entropy with y a step later."""
    rng = np.random.default_rng(seed)
    drivers = rng.normal(size=(N_STEPS, n_drivers))
    x, y = DRIVES[drive](drivers) + rng.normal(size=(2, N_STEPS))
    y += coupling * x
    options = {"given": drivers, "n_shuffles": n_shuffles}
    results = (
        cq.mutual_information(x, y, **options),
        cq.transfer_entropy(x, np.roll(y, 1), **options),
    )
    return [result.p_value for result in results]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("drives", nargs="*", default=["sum", "squares"], help=", ".join(DRIVES))
    parser.add_argument("--drivers", type=int, nargs="+", default=[1, 3, 5, 10])
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--shuffles", type=int, default=19)
    arguments = parser.parse_args()
    print("Each pair is conditional mutual information, then transfer entropy.")
    for drive, n_drivers in product(arguments.drives, arguments.drivers):
        line = f"{drive:9}{n_drivers:3} drivers"
        for label, coupling in (("false alarms", 0), ("found", COUPLING)):
            seeds = range(arguments.runs)
            runs = [p_values(drive, n_drivers, coupling, s, arguments.shuffles) for s in seeds]
            table = np.array(runs, dtype=float)
            rates, refused = np.mean(table <= 0.05, axis=0), np.isnan(table).mean(axis=0)
            line += "  {} {:.0%}, {:.0%} (no test {:.0%}, {:.0%})".format(label, *rates, *refused)
        print(line, flush=True)


if __name__ == "__main__":
    main()
