"""How often do the tests of influence report p <= 0.05 where there is none?

Each case makes data with a shared feature that fools a naive test, and no influence.

    python examples/papers/false_alarms.py --runs 200 --shuffles 200 memory
"""

import argparse
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.signal import lfilter

import corexq as cq

SHORT, LONG = np.arange(200), np.arange(2000)


def memory(rng: Generator, n_steps: int = 200, strength: float = 0.95) -> np.ndarray:
    """A settled autoregression."""
    return lfilter([1], [1, -strength], rng.normal(size=n_steps + 300))[300:]


SERIES: dict[str, Callable[[Generator], Any]] = {
    "memory": memory,
    "walk": lambda rng: rng.normal(size=200).cumsum(),
    "trend": lambda rng: SHORT / 30 + rng.normal(size=200),
    "growth": lambda rng: np.exp(SHORT / 40 + 0.3 * rng.normal(size=200)),
    "wave": lambda rng: np.sin(0.37 * SHORT) + 0.3 * rng.normal(size=200),
    "trials": lambda rng: [np.arange(8) + memory(rng, 8) for _ in range(25)],
    "sticky": lambda rng: memory(rng, 2000, 0.98) > 0,
    "office": lambda rng: rng.random(2000) < np.where(LONG % 24 < 8, 0.5, 0.02),
}
CHANCE_BY_LENGTH: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "length": lambda lengths: 1 - 0.93**lengths,
    "jagged": lambda lengths: 0.1 + 0.8 * (lengths // 3 % 2),
}


def series_p_value(case: str, rng: Generator, n_shuffles: int) -> float | None:
    """Test two series that were made independently."""
    return cq.transfer_entropy(SERIES[case](rng), SERIES[case](rng), n_shuffles=n_shuffles).p_value


def dialogue_p_value(case: str, rng: Generator, n_shuffles: int) -> float:
    """Test 40 dialogues of 50 turns, in which each turn is about as long as the one before."""
    logs = np.concatenate([memory(rng, 50, 0.98) for _ in range(40)])
    lengths = np.exp(2.3 + 0.15 * logs).astype(int) + 1
    used = rng.random(2000) < CHANCE_BY_LENGTH[case](lengths)
    text = [
        ("the " if u else "word ") + "word " * (n - 1) for u, n in zip(used, lengths, strict=True)
    ]
    turns = pd.DataFrame({"conversation": LONG // 50, "speaker": LONG % 2, "text": text})
    return cq.coordination(turns, n_shuffles=n_shuffles, markers={"the": ["the"]}).p_value[0]


def main() -> None:
    tests = {case: partial(series_p_value, case) for case in SERIES}
    tests |= {case: partial(dialogue_p_value, case) for case in CHANCE_BY_LENGTH}
    parser = argparse.ArgumentParser(description="False alarms of the tests of influence.")
    parser.add_argument("cases", nargs="*", default=list(tests), help=", ".join(tests))
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--shuffles", type=int, default=19)
    arguments = parser.parse_args()
    for case in arguments.cases:
        rngs = map(np.random.default_rng, range(arguments.runs))
        p_values = np.array([tests[case](rng, arguments.shuffles) for rng in rngs])
        print(f"{case:8} {np.mean(p_values <= 0.05):.1%}", flush=True)


if __name__ == "__main__":
    main()
