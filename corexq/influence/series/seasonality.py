"""The part of a series that the time alone predicts: its trend and its seasons, or rhythms.

Two people who both sleep at night predict each other with no influence at all, so surrogates
must leave this part where it is. Finding too much of it costs power, and too little gives false
discoveries, so the thresholds here are lenient.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import fft, ndimage, optimize

_SHORTEST = 6  # steps; twice the parameters of a parabola
_FEWEST_CYCLES = 4  # a season seen less often is left to the trend
_MOST_SEASONS = 12  # each costs another fit of the whole series
_STEPS_PER_TREND_TERM = 20  # faster cosines would absorb the series' own memory
_MOST_TREND_TERMS = 256  # bounds the search in a long series
_EXACT = 1e-12  # a share of the variance that is only rounding


@dataclass(frozen=True)
class DeterministicTerms:
    """The functions of time that a series follows.

    Attributes
    ----------
    n_trend : int
        The trend is a parabola plus this many of the slowest cosines; 0 is no trend.
    periods : tuple[int, ...]
        Whole numbers of steps after which a profile of any shape repeats.
    frequencies : tuple[float, ...]
        Those of sine waves, in cycles per step.
    """

    n_trend: int = 0
    periods: tuple[int, ...] = ()
    frequencies: tuple[float, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.n_trend or self.periods or self.frequencies)

    def joined(self, others: Sequence["DeterministicTerms"], n_steps: int) -> "DeterministicTerms":
        """These terms with the trends of the others, and as many of their rhythms as fit."""
        periods, frequencies = list(self.periods), list(self.frequencies)
        for other in others:
            for period in other.periods:
                known = any(own % period == 0 for own in periods)
                if not known and sum(periods) + period <= n_steps / _FEWEST_CYCLES:
                    periods.append(period)
            for frequency in other.frequencies:
                known = any(abs(own - frequency) < 0.25 / n_steps for own in frequencies)
                if not known and len(frequencies) < min(2 * _MOST_SEASONS, n_steps / 16):
                    frequencies.append(frequency)
        n_trend = max(each.n_trend for each in (self, *others))
        return DeterministicTerms(n_trend, tuple(periods), tuple(frequencies))

    def fit(self, values: np.ndarray) -> np.ndarray:
        """The least-squares fit of these terms to `values`, also where they are missing."""
        n_steps, present = len(values), ~np.isnan(values)
        steps = np.arange(n_steps)
        basis = _basis(n_steps, 2 if self.n_trend else 0, self.frequencies)
        inverse = np.linalg.pinv(basis[present].T @ basis[present], hermitian=True)
        residuals = np.where(present, values, 0.0)
        fitted = np.zeros(n_steps)

        def remove(part: np.ndarray) -> None:
            fitted[:] += part
            residuals[:] -= part * present

        for _ in range(4):
            remove(basis @ (inverse @ (residuals @ basis)))
            for period in self.periods:
                remove(group_means(np.where(present, residuals, np.nan), steps % period))
            if self.n_trend > 1:
                remove(fft.idct(fft.dct(residuals)[: self.n_trend + 1], n=n_steps))
        return fitted


def find_terms(values: np.ndarray) -> DeterministicTerms:
    """The trend and rhythms that stand out from the series' own memory."""
    present = ~np.isnan(values)
    if present.sum() < _SHORTEST or np.nanmin(values) == np.nanmax(values):
        return DeterministicTerms()
    values = (values - np.nanmean(values)) / np.nanstd(values)
    terms = DeterministicTerms(n_trend=1)
    for _ in range(min(_MOST_SEASONS, len(values) // 24)):
        residuals = np.nan_to_num(values - terms.fit(values))
        if residuals.var() < _EXACT or (richer := _with_next_season(terms, residuals)) is None:
            break
        terms = richer
    seasonal = replace(terms, n_trend=0)
    if seasonal:
        values = values - seasonal.fit(values - DeterministicTerms(n_trend=1).fit(values))
    steps = np.arange(len(values))
    return replace(terms, n_trend=_n_trend(np.interp(steps, steps[present], values[present])))


def group_means(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """For each step, the mean of the values present in its group, or 0 if there are none."""
    sizes = np.bincount(groups, ~np.isnan(values))
    return (np.bincount(groups, np.nan_to_num(values)) / np.maximum(sizes, 1))[groups]


def _basis(n_steps: int, degree: int, frequencies: Sequence[float]) -> np.ndarray:
    angles = 2 * np.pi * np.outer(np.arange(n_steps), frequencies)
    powers = np.vander(np.linspace(-1, 1, n_steps), degree + 1)
    return np.hstack([powers, np.cos(angles), np.sin(angles)])


def _with_next_season(
    terms: DeterministicTerms, residuals: np.ndarray
) -> DeterministicTerms | None:
    """`terms` with the sine wave or the repeating profile that is least likely to be chance."""
    n_steps = len(residuals)
    white = _whitened(residuals)
    spectrum = np.abs(fft.rfft(white, 2 * n_steps)) ** 2 / n_steps
    peak = 2 * _FEWEST_CYCLES + int(np.argmax(spectrum[2 * _FEWEST_CYCLES :]))
    n_spikes = np.sum(residuals**2) ** 2 / np.sum(residuals**4)
    period, evidence = _best_period(fft.irfft(spectrum)[:n_steps], n_spikes)
    # Both are about minus the log of a p-value, and there are about n_steps candidates.
    # The margin lets noise pass either test with a chance of about exp(-4).
    threshold, options = np.log(n_steps) + 4, []
    if evidence > threshold:
        mse = np.var(residuals - group_means(residuals, np.arange(n_steps) % period))
        options.append((mse, period, replace(terms, periods=(*terms.periods, period))))
    if spectrum[peak] > threshold:
        frequency, mse = _best_wave(residuals, peak / 2)
        options.append((mse, 4, replace(terms, frequencies=(*terms.frequencies, frequency))))
    scores = [(mse + _EXACT) * np.exp(2 * size / n_steps) for mse, size, _ in options]  # AIC
    return options[np.argmin(scores)][2] if options else None


def _best_wave(values: np.ndarray, cycles: float) -> tuple[float, float]:
    """The frequency of the best sine wave with about this many cycles, and the variance left."""

    def mse(change: float) -> float:
        basis = _basis(len(values), 2, [(cycles + change) / len(values)])
        return float(np.var(values - basis @ np.linalg.lstsq(basis.T @ basis, values @ basis)[0]))

    best = optimize.minimize_scalar(mse, bounds=(-0.5, 0.5), options={"xatol": 1e-7})
    return (cycles + best.x) / len(values), best.fun


def _whitened(values: np.ndarray) -> np.ndarray:
    """The series with a flat spectrum of height 1, apart from its narrow peaks."""
    rho = max(0.0, values[1:] @ values[:-1] / (values @ values))
    waves = fft.rfft(np.r_[0, values[1:] - rho * values[:-1]], norm="ortho")
    power = np.abs(waves) ** 2
    window = min(61, len(power) - 1) | 1
    floor = ndimage.median_filter(power, window, mode="mirror") / np.log(2)
    return fft.irfft(waves / np.sqrt(floor + 1e-6 * power.mean()), len(values), norm="ortho")


def _best_period(autocovariance: np.ndarray, n_spikes: float) -> tuple[int, float]:
    """The period whose means by phase differ most, and the evidence for it.

    `n_spikes` is about how many steps hold the variance: in a series of rare events, their number.
    """
    periods = np.arange(2, len(autocovariance) // _FEWEST_CYCLES + 1)
    lag_sums = np.zeros(len(periods))
    # Short periods have many multiples and long ones few, so each gets the shorter loop.
    n_short = int(np.sqrt(len(autocovariance)))
    lag_sums[:n_short] = [autocovariance[period::period].sum() for period in periods[:n_short]]
    for multiple in range(1, n_short + 1):
        found = autocovariance[multiple * (n_short + 2) :: multiple][: len(periods[n_short:])]
        lag_sums[n_short : n_short + len(found)] += found
    spread = np.maximum(autocovariance[0] + 2 * lag_sums, 1)
    evidence = periods * (spread - 1 - np.log(spread)) / 2 + np.log(periods) / 2
    # Rare events fall on one phase a few times by chance, and such counts have a Poisson's tail.
    by_chance, ratio = n_spikes**2 / (2 * periods), 1 + (spread - 1) * periods / n_spikes
    evidence = np.minimum(evidence, by_chance * (ratio * np.log(ratio) - ratio + 1))
    best = int(np.argmax(evidence))
    return int(periods[best]), float(evidence[best])


def _n_trend(values: np.ndarray) -> int:
    """How many slow cosines help to predict the series beyond its own last steps, by BIC."""
    n_lags = min(2, len(values) // 40)  # in a short series a trend cannot be told from memory
    lagged = np.lib.stride_tricks.sliding_window_view(values, n_lags + 1)
    n_rows = len(lagged)
    most = min(_MOST_TREND_TERMS, max(1, n_rows // _STEPS_PER_TREND_TERM))
    waves = fft.dct(lagged, axis=0, norm="ortho")[: most + 1]
    left = lagged.T @ lagged - np.cumsum(waves[:, :, None] * waves[:, None, :], axis=0)
    left += 1e-9 * n_rows * np.eye(n_lags + 1)
    errors = 1 / np.linalg.inv(left)[:, -1, -1]
    best = int(np.argmin(n_rows * np.log(errors) + np.log(n_rows) * np.arange(most + 1)))
    # The waves just past the last clear one still hold some of the trend.
    return min(2 * best, most)
