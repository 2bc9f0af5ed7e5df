"""Run the benchmarks, one thread each: all of them, or those named.

    COREXQ_DATA=path/to/data python examples/benchmarks/run.py [NAME ...]

They need Linux and the `bench` extra. docs/benchmarks.md has the results.
"""

import argparse
import os
from importlib import import_module

MODULES = (
    "tables",
    "recovery",
    "questionnaires",
    "study",
    "designs",
    "distribution",
    "tenfold",
    "default_calls",
    "every_call",
    "topics",
    "short_texts",
    "coding",
    "linear",
    "backends",
    "estimators",
    "reading",
)


def main() -> None:
    # Set before numpy and torch are imported, and inherited by the processes that fit.
    os.environ.update(OMP_NUM_THREADS="1", MKL_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    import pandas as pd

    sections = {s.__name__: s for module in MODULES for s in import_module(module).SECTIONS}
    parser = argparse.ArgumentParser(description="Time, memory and quality beside the peers.")
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(sections))
    names = parser.parse_args().names or list(sections)
    if unknown := [name for name in names if name not in sections]:
        parser.error(f"no benchmark {unknown[0]!r}; there are {', '.join(sections)}")
    for name in names:
        print(f"{name}: {sections[name].__doc__}", flush=True)
        table = pd.DataFrame(sections[name]()).round(3)
        print(table.to_string(index=False, na_rep=""), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
