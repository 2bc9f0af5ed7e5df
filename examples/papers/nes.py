"""Figures 1, 2 and 5 of "Variational lower bounds on mutual information based on nonextensive
statistical mechanics", with held-out values beside the training values.

As in the paper, a critic trains on all 3,000 rows in batches of 512, with no early stopping.
"""

import argparse
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from corexq.estimators import bounds, qalgebra
from corexq.estimators.samplers import correlated_gaussians
from corexq.estimators.variational.critics import SeparableCritic
from corexq.estimators.variational.terms import squashed_log_weights

Bound = Callable[[torch.Tensor], torch.Tensor]

N_ROWS, BATCH = 3000, 512
DIMENSIONS = [(d, 0.8) for d in (2, 5, 10, 20)]
CORRELATIONS = [(10, rho) for rho in (0.5, 0.8, 0.9, 0.99)]
NES_SETTINGS = {"NES(0.6, 2)": (0.6, 2.0), "NES(0.75, 0.75)": (0.75, 0.75)}
SHANNON: dict[str, Bound] = {
    "NWJ": lambda scores: bounds.nwj(scores.clamp(max=12) + 1),
    "NCE": bounds.nce,
    "I_alpha": lambda scores: bounds.interpolated(scores.clamp(max=12), alpha=0.01),
}
FIGURE_2 = [*SHANNON, "NES(0.6, 2)"]


def objective_and_nats(name: str) -> tuple[Bound, Bound]:
    """What a critic is trained on, and a Shannon bound from the same scores."""
    if name in SHANNON:
        return SHANNON[name], SHANNON[name]
    q_log, q_exp = NES_SETTINGS[name]
    return (
        partial(bounds.nes, q_log=q_log, q_exp=q_exp),
        lambda scores: bounds.nce(q_log * squashed_log_weights(scores, q_exp)),
    )


def train(name: str, d: int, rho: float, seed: int, n_steps: int) -> list[dict[str, object]]:
    """Train one critic, then score its training rows and as many fresh ones."""
    sample = correlated_gaussians(2 * N_ROWS, rho, d, seed)
    x, y = (torch.tensor(values, dtype=torch.float32) for values in (sample.x, sample.y))
    rng = np.random.default_rng([seed, 1])
    objective, nats = objective_and_nats(name)
    critic = SeparableCritic(d, d, rng)
    optimiser = torch.optim.Adam(critic.parameters(), 0.02)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, n_steps)
    for _ in range(n_steps):
        rows = rng.choice(N_ROWS, BATCH, replace=False)
        optimiser.zero_grad()
        (-objective(critic(x[rows], y[rows]))).backward()
        torch.nn.utils.clip_grad_norm_(critic.parameters(), 5.0)
        optimiser.step()
        schedule.step()
    results = []
    for part, start in (("training", 0), ("held-out", N_ROWS)):
        batches = start + np.arange(N_ROWS // BATCH * BATCH).reshape(-1, BATCH)
        with torch.no_grad():
            scores = torch.stack([critic(x[rows], y[rows]) for rows in batches])
        values = {"objective": objective(scores).mean().item(), "nats": nats(scores).mean().item()}
        case = {"name": name, "d": d, "rho": rho, "truth": sample.information, "rows": part}
        results.append(case | values)
    return results


def figure_1() -> Figure:
    """The q-exponential, the q-logarithm, and the probabilities given to the scores 1, 2 and 3."""
    figure = Figure(figsize=(10, 3), layout="constrained")
    exp, log, shares = figure.subplots(1, 3)
    x, positive = np.linspace(-3, 2, 300), np.linspace(0.02, 4, 300)
    for q in (0.0, 0.5, 1.0, 1.5, 2.0):
        exp.plot(x, qalgebra.exp_q(x, q), label=f"q = {q:g}")
        log.plot(positive, qalgebra.log_q(positive, q))
    exp.set(title="exp_q(x)", xlabel="x", ylim=(-0.2, 6))
    log.set(title="log_q(x)", xlabel="x", ylim=(-4, 3))
    exp.legend()
    q, scores = np.linspace(-1, 1.33, 200)[:, None], np.array([1.0, 2.0, 3.0])
    probabilities = qalgebra.exp_q(scores, q) / (3 * qalgebra.q_partition(scores, q)[:, None])
    shares.stackplot(q[:, 0], probabilities.T, labels=["score 1", "score 2", "score 3"], alpha=0.8)
    shares.set(title="Probabilities (pole at q = 4/3)", xlabel="q", xlim=(-1, 1.33), ylim=(0, 1))
    shares.legend(loc="upper left")
    return figure


def draw_means(axes: Axes, runs: pd.DataFrame, against: str, value: str) -> None:
    """A line per estimator with the range over seeds, and the truth."""
    for name, group in runs.groupby("name", sort=False):
        values = group.groupby(against)[value].agg(["mean", "min", "max"])
        (line,) = axes.plot(values["mean"], "o-", markersize=3, label=name)
        axes.fill_between(
            values.index, values["min"], values["max"], color=line.get_color(), alpha=0.2
        )
    axes.plot(runs.groupby(against)["truth"].first(), "k--", label="true MI")
    axes.axhline(np.log(BATCH), color="grey", linestyle=":", label="log 512")
    axes.set_xlabel("dimension (rho = 0.8)" if against == "d" else "correlation (d = 10)")


def figure_2(runs: pd.DataFrame) -> Figure:
    """Estimate and variance against dimension (top) and correlation (bottom)."""
    runs = runs[runs["name"].isin(FIGURE_2)]
    figure = Figure(figsize=(13, 6.5), layout="constrained")
    sweeps = [("d", runs[runs["rho"] == 0.8]), ("rho", runs[runs["d"] == 10])]
    for row, (against, sweep) in zip(figure.subplots(2, 4), sweeps, strict=True):
        training, held_out = (sweep[sweep["rows"] == part] for part in ("training", "held-out"))
        panels = [
            (training, "objective", "Training rows, own scale", (-2, 29)),
            (held_out, "objective", "Held-out rows, own scale", (-2, 29)),
            (held_out, "nats", "Held-out rows, nats", (-1, 12)),
        ]
        for axes, (part, value, title, limits) in zip(row, panels, strict=False):
            draw_means(axes, part, against, value)
            axes.set(title=title, ylim=limits)
        for _, group in held_out.groupby("name", sort=False):
            row[3].semilogy(group.groupby(against)["objective"].var(), "o-", markersize=3)
        row[3].set(title="Held-out variance, own scale", xlabel=row[0].get_xlabel())
    figure.legend(*row[0].get_legend_handles_labels(), loc="outside lower center", ncols=6)
    return figure


def figure_5(runs: pd.DataFrame) -> Figure:
    """One q for both the logarithm and the exponential, against one each."""
    runs = runs[runs["name"].isin(NES_SETTINGS) & (runs["rho"] == 0.8)]
    figure = Figure(figsize=(10, 3.4), layout="constrained")
    panels = [("training", "objective"), ("held-out", "objective"), ("held-out", "nats")]
    for axes, (part, value) in zip(figure.subplots(1, 3), panels, strict=True):
        draw_means(axes, runs[runs["rows"] == part], "d", value)
        scale, top = ("nats", 12) if value == "nats" else ("own scale", 29)
        axes.set(title=f"{part.capitalize()} rows, {scale}", ylim=(0, top))
    axes.legend()
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("docs/images"))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--steps", type=int, default=80)
    options = parser.parse_args()
    cases = [
        *product(FIGURE_2, sorted({*DIMENSIONS, *CORRELATIONS})),
        *product(["NES(0.75, 0.75)"], DIMENSIONS),
    ]
    runs = pd.DataFrame(
        result
        for (name, (d, rho)), seed in product(cases, range(options.seeds))
        for result in train(name, d, rho, seed, options.steps)
    )
    for value in ("objective", "nats"):
        means = runs.pivot_table(value, ["rows", "d", "rho", "truth"], "name")
        print(f"Mean over seeds: {value}\n{means.round(2).to_string()}\n")
    spread = runs[runs["rows"] == "held-out"].pivot_table("objective", ["d", "rho"], "name", "std")
    print(f"Standard deviation over seeds: held-out objective\n{spread.round(3).to_string()}")
    options.out.mkdir(parents=True, exist_ok=True)
    for number, figure in {1: figure_1(), 2: figure_2(runs), 5: figure_5(runs)}.items():
        figure.savefig(options.out / f"nes-figure-{number}.png", dpi=80)


if __name__ == "__main__":
    main()
