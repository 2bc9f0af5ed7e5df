"""The measures of coordination for one responder and addressee, on all markers at once."""

from dataclasses import dataclass

import numpy as np

from corexq.common.binning import bin_values
from corexq.estimators import PlugIn, joint_codes
from corexq.estimators.columns import Column, Variable, cell_sizes, take
from corexq.estimators.plugin import table_information
from corexq.estimators.shuffles import similar_rows
from corexq.influence.dialogue.shuffles import Shuffle, context_shuffles, within
from corexq.influence.dialogue.turns import Exchanges
from corexq.influence.results import band_and_p_value

RAW = ("mi", "raw_band_low", "raw_band_high", "raw_p_value")
CONDITIONED = ("mi_given_length", "band_low", "band_high", "p_value")

_MOST_LENGTH_BINS = 20  # finer bins thin the counts, and the shuffles match lengths anyway
_BINS_PER_CONFOUNDER = 5  # coarse, since each confounder multiplies the cells
_BATCH_CELLS = 2_000_000  # bounds the memory of a batch of shuffles


@dataclass(frozen=True)
class TurnFeatures:
    """What is known of every turn: `lengths` (n,), markers `used` (n, n_markers), confounders."""

    lengths: np.ndarray
    used: np.ndarray
    confounders: Variable


def score_pair(
    exchanges: Exchanges, features: TurnFeatures, n_shuffles: int, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """Each column of the result, with an entry per marker and a last one for their mean."""
    prompts, replies = features.used[exchanges.prompt], features.used[exchanges.reply]
    lengths, n_rows = features.lengths[exchanges.reply], len(exchanges)
    confounders = take(features.confounders, exchanges.reply)
    groups = joint_codes(map(_cells, confounders), n_rows)
    n_bins = int(np.clip(np.sqrt(n_rows / len(np.unique(groups))) / 2, 3, _MOST_LENGTH_BINS))
    cells = joint_codes([bin_values(lengths, n_bins), groups], n_rows)
    everyone = np.zeros(n_rows, dtype=np.int64)
    # The value needs cells full enough to count in. The shuffle matches far more closely, so the
    # confounding left inside a cell is in the null too, whatever its shape.
    alike = [within(_same_length(lengths, groups))]
    if not all(column.discrete for column in confounders):
        alike.append(within(similar_rows([_symbols(cells), *confounders], n_rows)))
    tests = {
        RAW: (everyone, [within(everyone)]),
        CONDITIONED: (cells, [*alike, *context_shuffles(exchanges, across_conversations=True)]),
    }
    scores = {"probability_gain": _probability_gain(prompts, replies)}
    for names, (strata, shuffles) in tests.items():
        counter = _MarkerCounts(prompts, replies, strata)
        values = counter.values(rng)
        scores[names[0]] = _with_mean(values)
        if n_shuffles:
            # The correction for sparse cells is slow and random, so shuffles share the real one.
            offset = values - counter.information(np.arange(n_rows)[None])[0]
            nulls = np.array([counter.null(s, n_shuffles, rng) + offset for s in shuffles])
            scores.update(
                zip(names[1:], band_and_p_value(scores[names[0]], _with_mean(nulls)), strict=True)
            )
    return scores


class _MarkerCounts:
    """I(marker in reply; marker in prompt | strata) under any pairing of prompts with replies."""

    def __init__(self, prompts: np.ndarray, replies: np.ndarray, strata: np.ndarray) -> None:
        self.prompts, self.replies = prompts, replies
        self.strata = np.unique(strata, return_inverse=True)[1]
        self.order = np.argsort(self.strata, kind="stable")
        sizes = np.bincount(self.strata)
        self.starts = np.cumsum(sizes) - sizes
        self.sorted_replies = np.ascontiguousarray(replies[self.order].T)[:, None]
        self.n_replies = self._count(self.sorted_replies)
        self.sizes = sizes

    def values(self, rng: np.random.Generator) -> np.ndarray:
        """The estimate for each marker, (n_markers,)."""
        given = [_symbols(self.strata)]
        return np.array(
            [
                PlugIn().measure([[_symbols(prompt)], [_symbols(reply)]], given, rng).value
                for prompt, reply in zip(self.prompts.T, self.replies.T, strict=True)
            ]
        )

    def null(self, shuffle: Shuffle, n_shuffles: int, rng: np.random.Generator) -> np.ndarray:
        """The information after each shuffle, (n_shuffles, n_markers)."""
        batch = max(1, _BATCH_CELLS // self.prompts.size)
        sizes = np.diff([*range(0, n_shuffles, batch), n_shuffles])
        return np.vstack(
            [self.information(np.array([shuffle(rng) for _ in range(size)])) for size in sizes]
        )

    def information(self, pairings: np.ndarray) -> np.ndarray:
        """(n_pairings, n_markers), from the positions of the prompts (n_pairings, n_exchanges)."""
        prompts = np.ascontiguousarray(self.prompts.T).take(pairings[:, self.order], axis=1)
        both, n_prompts = self._count(prompts & self.sorted_replies), self._count(prompts)
        neither = self.sizes - n_prompts - self.n_replies + both
        counts = np.array([[neither, self.n_replies - both], [n_prompts - both, both]])
        return table_information(np.moveaxis(counts, (0, 1), (-2, -1))).T

    def _count(self, used: np.ndarray) -> np.ndarray:
        return np.add.reduceat(used, self.starts, axis=-1, dtype=np.int32)


def _symbols(codes: np.ndarray) -> Column:
    return Column("", codes, nominal=True, seed=0)


def _cells(confounder: Column) -> np.ndarray:
    if confounder.discrete:
        return confounder.codes
    return bin_values(confounder.values, _BINS_PER_CONFOUNDER)


def _same_length(lengths: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Strata in `groups` of replies with the same length or, where that is rare, within a tenth."""
    rare = cell_sizes(joint_codes([lengths, groups], len(lengths))) < 3
    rough = (np.log1p(lengths) / np.log(1.1)).astype(np.int64)
    return joint_codes([np.where(rare, rough, lengths), rare, groups], len(lengths))


def _probability_gain(prompts: np.ndarray, replies: np.ndarray) -> np.ndarray:
    """p(reply has it | prompt has it) - p(reply has it); NaN for a marker that no prompt has."""
    n_prompts = np.where(prompts.any(axis=0), prompts.sum(axis=0), np.nan)
    gains = np.sum(prompts & replies, axis=0) / n_prompts - replies.mean(axis=0)
    return np.r_[gains, np.nanmean(gains) if prompts.any() else np.nan]


def _with_mean(values: np.ndarray) -> np.ndarray:
    return np.concatenate([values, values.mean(axis=-1, keepdims=True)], axis=-1)
