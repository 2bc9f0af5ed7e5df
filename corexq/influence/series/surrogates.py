"""Stand-ins for a source that keep its memory, trend and rhythms but cannot influence anything.

A surrogate is the source's own values in a new order. What the time predicts stays in place, and
the residuals come from elsewhere: from another trial, or from long blocks of the same one.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import fft, special

from corexq.estimators.columns import Column, Variable, cell_sizes, joint_codes
from corexq.estimators.linear import log_size
from corexq.estimators.shuffles import rank_within, shuffle_within
from corexq.influence.series.inputs import Timeline
from corexq.influence.series.seasonality import DeterministicTerms, find_terms, group_means

_TRIALS_TO_SWAP, _SHORT_TRIALS_TO_SWAP = 8, 5  # fewer have too few orders for a small p-value
_SHORT = 40  # steps; too few to cut into blocks, or to show a season
_FEWEST_BLOCKS, _MOST_BLOCKS = 4, 16  # more give more surrogates, but each cut breaks the memory
_CORRELATION_TIMES_PER_BLOCK = 10  # so that few steps lie near a cut
_COMMONEST_CATEGORIES = 4  # each is searched for seasons, which a rare one cannot show


@dataclass(frozen=True)
class TrialTerms:
    """The deterministic terms of a series in each trial, and whether the trials' means differ."""

    by_trial: Sequence[DeterministicTerms]
    means_differ: bool

    def __bool__(self) -> bool:
        return self.means_differ or any(self.by_trial)

    def joined(self, others: Sequence["TrialTerms"], timeline: Timeline) -> "TrialTerms":
        """These terms with what the others follow: a weak rhythm matters if theirs is strong."""
        by_trial = [
            terms.joined([other.by_trial[trial] for other in others], timeline.lengths[trial])
            for trial, terms in enumerate(self.by_trial)
        ]
        return TrialTerms(by_trial, any(each.means_differ for each in (self, *others)))

    def fit(self, values: np.ndarray, timeline: Timeline) -> np.ndarray:
        """The fit of these terms to `values`."""
        fitted = group_means(values, timeline.trial * self.means_differ)
        for terms, span in zip(self.by_trial, timeline.spans, strict=True):
            if terms and not np.isnan(values[span]).all():
                fitted[span] = terms.fit(values[span])
        return fitted


def find_trial_terms(variable: Variable, timeline: Timeline) -> list[TrialTerms]:
    """The terms of each numeric signal in the variable."""
    return [_trial_terms_of(signal, timeline) for c in variable for signal in _signals(c)]


class Surrogates:
    """Draws surrogates of one source. Missing values stay where they are.

    Parameters
    ----------
    own : Sequence[TrialTerms]
        The terms of the source, from `find_trial_terms`.
    shared : Sequence[TrialTerms]
        Those of the series that it will be compared with.
    """

    def __init__(
        self,
        source: Variable,
        timeline: Timeline,
        own: Sequence[TrialTerms],
        shared: Sequence[TrialTerms],
        rng: np.random.Generator,
    ) -> None:
        self.source, self.timeline, self.rng = source, timeline, rng
        self.present = np.all([~np.isnan(column.values) for column in source], axis=0)
        self.steps = np.flatnonzero(self.present)
        signal_terms = (terms.joined(shared, timeline) for terms in own)
        self.parts = [
            self._split(column, [next(signal_terms) for _ in _signals(column)]) for column in source
        ]
        self.swaps = _swaps_trials(timeline)
        if self.swaps:
            level = group_means(_signals(source[0])[0], timeline.trial)[timeline.starts]
            ranks = np.argsort(np.lexsort((level * own[0].means_differ, timeline.lengths)))
            self.similar_trials = ranks * max(1, len(ranks) // _TRIALS_TO_SWAP) // len(ranks)
        else:
            self.correlation_time = max(_correlation_time(part.residuals) for part in self.parts)

    def draw(self) -> list[np.ndarray]:
        """The values of each column in one surrogate."""
        donors = self._other_trials() if self.swaps else self._other_blocks()
        drawn = [column.values.copy() for column in self.source]
        for values, part in zip(drawn, self.parts, strict=True):
            values[self.steps] = part.rebuilt(donors)
        return drawn

    def _other_trials(self) -> np.ndarray:
        """For each step, the one at the same place in a similar trial."""
        line = self.timeline
        partner = shuffle_within(self.similar_trials, self.rng)
        trials, places = line.trial[self.steps], line.position[self.steps]
        donors = np.empty(len(trials), dtype=np.int64)
        waiting = np.arange(len(trials))
        # Where the partner has ended, its own partner steps in, so each step is used once.
        while len(waiting):
            trials = partner[trials]
            steps = line.starts[trials] + np.minimum(places, line.lengths[trials] - 1)
            found = (places < line.lengths[trials]) & self.present[steps]
            donors[waiting[found]] = steps[found]
            waiting, trials, places = waiting[~found], trials[~found], places[~found]
        return (np.cumsum(self.present) - 1)[donors]

    def _other_blocks(self) -> np.ndarray:
        """Each trial cut into a few long blocks, which are reordered and shifted in a circle."""
        donors, start = [np.arange(0)], 0
        fewest = max(1, _FEWEST_BLOCKS // len(self.timeline.lengths))
        for length in np.bincount(self.timeline.trial[self.steps]):
            if length:
                room = int(length / (_CORRELATION_TIMES_PER_BLOCK * self.correlation_time))
                n_blocks = min(max(room, fewest), _MOST_BLOCKS)
                ends = [0, *sorted(self.rng.integers(length, size=n_blocks - 1)), length]
                blocks = [np.arange(ends[i], ends[i + 1]) for i in self.rng.permutation(n_blocks)]
                donors.append(start + (np.concatenate(blocks) + self.rng.integers(length)) % length)
                start += length
        return np.concatenate(donors)

    def _split(self, column: Column, signal_terms: Sequence[TrialTerms]) -> "_Decomposition":
        values = column.values[self.steps]
        if not len(values):
            return _Decomposition(values, values)
        if column.has_point_masses:
            return self._split_symbols(values, _signals(column), signal_terms)
        return self._split_numbers(values, _signals(column)[0], signal_terms[0])

    def _split_numbers(
        self, values: np.ndarray, signal: np.ndarray, terms: TrialTerms
    ) -> "_Decomposition":
        """Both the mean and the volatility around it may depend on the time."""
        fitted = terms.fit(signal, self.timeline)
        residuals, scale = signal - fitted, np.ones(len(signal))
        volatility = _trial_terms_of(log_size(residuals), self.timeline)
        if not (volatility or terms):
            return _Decomposition(values, values)
        for _ in range(3):
            scale *= np.exp(volatility.fit(log_size(residuals / scale), self.timeline))
        steps = self.steps
        return _Decomposition(
            np.sort(values), (residuals / scale)[steps], fitted[steps], scale[steps]
        )

    def _split_symbols(
        self, values: np.ndarray, signals: Sequence[np.ndarray], signal_terms: Sequence[TrialTerms]
    ) -> "_Decomposition":
        """Symbols have no residuals to add, so they trade places where the fit is alike."""
        if not any(signal_terms):
            return _Decomposition(values, values)
        bands, n_steps = [], len(values)
        for signal, terms in zip(signals, signal_terms, strict=True):
            fitted = terms.fit(signal, self.timeline)
            # So narrow that the confounding inside a band is lost in the sampling noise.
            width = max(np.nanstd(signal - fitted), 1e-6) / (2 * n_steps**0.25)
            bands.append(np.round((fitted - fitted.min()) / width).astype(np.int64)[self.steps])
        strata = joint_codes(bands, n_steps)
        # Ties must break with the series' own memory, or its long runs would start to flicker.
        ties = _noise_like(
            (signals[0] - signal_terms[0].fit(signals[0], self.timeline))[self.steps], self.rng
        )
        ranks = rank_within(strata, values, ties)
        quantiles = (ranks + self.rng.random(n_steps)) / cell_sizes(strata)
        return _Decomposition(values[np.lexsort((values, strata))], quantiles, strata)


@dataclass(frozen=True)
class _Decomposition:
    """A column whose `values` lie in the order of `fitted + scale * residuals`, or as they are."""

    values: np.ndarray
    residuals: np.ndarray
    fitted: np.ndarray | None = None
    scale: np.ndarray | float = 1.0

    def rebuilt(self, donors: np.ndarray) -> np.ndarray:
        if self.fitted is None:
            return self.values[donors]
        rebuilt = np.empty_like(self.values)
        rebuilt[np.argsort(self.fitted + self.scale * self.residuals[donors])] = self.values
        return rebuilt


def _swaps_trials(timeline: Timeline) -> bool:
    """Whether there are enough trials to exchange. Short ones cannot be cut up without harm."""
    lengths = timeline.lengths
    enough = _SHORT_TRIALS_TO_SWAP if np.median(lengths) < _SHORT else _TRIALS_TO_SWAP
    return bool(len(lengths) >= enough and lengths.max() <= lengths.sum() / 3)


def _signals(column: Column) -> list[np.ndarray]:
    """The column as numbers that can be averaged: outliers drawn in, categories as indicators."""
    values = column.values
    if column.nominal and np.nanmax(values) > 1:
        commonest = column.levels[np.argsort(-column.counts)[:_COMMONEST_CATEGORIES]]
        return [np.where(np.isnan(values), np.nan, values == level) for level in commonest]
    low, middle, high = np.nanquantile(values, [0.1, 0.5, 0.9])
    if np.nanmin(values) > 0 and high - middle > 2 * (middle - low):
        values, low, middle, high = map(np.log, (values, low, middle, high))  # growth multiplies
    spread = (high - low) or np.nanmax(np.abs(values - middle)) or 1.0
    scaled = (values - middle) / spread
    inner = np.clip(scaled, -1.5, 1.5)
    return [inner + np.arcsinh(4 * (scaled - inner)) / 4]


def _trial_terms_of(values: np.ndarray, timeline: Timeline) -> TrialTerms:
    # An exchange of trials already keeps the trend and seasons that they all share.
    shortest = _SHORT if _swaps_trials(timeline) else 0
    trials = (values[span] for span in timeline.spans)
    by_trial = [
        find_terms(trial) if len(trial) >= shortest else DeterministicTerms() for trial in trials
    ]
    n_trials, n_values = len(by_trial), int(np.sum(~np.isnan(values)))
    means = group_means(values, timeline.trial)[~np.isnan(values)]
    if not 1 < n_trials < n_values or np.nanvar(values) == 0:
        return TrialTerms(by_trial, False)
    within = np.clip(1 - means.var() / np.nanvar(values), 0, 1)
    p_value = special.betainc((n_values - n_trials) / 2, (n_trials - 1) / 2, within)
    return TrialTerms(by_trial, bool(p_value < 0.05))  # a false alarm costs only power


def _autocorrelation(values: np.ndarray) -> np.ndarray:
    """By lag from 0 upward, then back down: twice as long as `values`."""
    covariances = fft.irfft(np.abs(fft.rfft(values - values.mean(), 2 * len(values))) ** 2)
    covariances[0] += 1e-300
    return covariances / covariances[0]


def _noise_like(symbols: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Gaussian noise that, cut at a threshold, has about the memory of `symbols`."""
    spectrum = np.maximum(fft.rfft(np.sin(np.pi / 2 * _autocorrelation(symbols))).real, 0)
    noise = fft.rfft(rng.normal(size=2 * len(symbols)))
    return fft.irfft(noise * np.sqrt(spectrum))[: len(symbols)]


def _correlation_time(values: np.ndarray) -> float:
    """About how many steps make one independent observation."""
    if len(values) < 2:
        return 1.0
    ranks = np.searchsorted(np.sort(values), values)
    # Only lags that stand four standard errors out count, or noise would add up over them all.
    correlations = np.abs(_autocorrelation(ranks)[1 : len(ranks) // 4])
    return float(1 + 2 * correlations[correlations > 4 / np.sqrt(len(ranks))].sum())
