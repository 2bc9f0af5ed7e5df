"""Linguistic coordination: whether a reply echoes the function words of its prompt."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from corexq.common.options import whole_number
from corexq.estimators.columns import Column
from corexq.estimators.inputs import RandomState, generator, read_variables
from corexq.influence.dialogue.marker_tests import CONDITIONED, RAW, TurnFeatures, score_pair
from corexq.influence.dialogue.markers import ALL, read_markers, scan
from corexq.influence.dialogue.turns import exchanges_by_pair, read_turns
from corexq.influence.tables import find_column, require_complete
from corexq.stream.threads import sparing_threads

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MEASURES = ["probability_gain", RAW[0], CONDITIONED[0]]


class Coordination(pd.DataFrame):
    """A DataFrame with a row per responder, addressee and marker. See `coordination`.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> from corexq.influence import coordination
    >>> prompts = np.random.default_rng(0).choice(["the cat", "my cat"], 100)
    >>> turns = pd.DataFrame({"speaker": ["Ann", "Bo"] * 100, "text": prompts.repeat(2)})
    >>> turns["conversation"] = 1
    >>> lead = coordination(turns, n_shuffles=0).asymmetry("Bo", "Ann")
    >>> print(lead.loc["articles", "mi_given_length"].round(1))
    0.7
    """

    @property
    def _constructor(self) -> type["Coordination"]:
        return Coordination

    def asymmetry(self, first: Hashable, second: Hashable) -> pd.DataFrame:
        """By marker, how much more `first` coordinates to `second` than `second` to `first`.

        Parameters
        ----------
        first, second : hashable
            Two speakers or roles.

        Returns
        -------
        DataFrame
            The differences in `probability_gain`, `mi` and `mi_given_length`.
        """
        return self._measures(first, second) - self._measures(second, first)

    def plot_markers(
        self, responder: Hashable, addressee: Hashable, ax: "Axes | Figure | None" = None
    ) -> "Axes":
        """Plot one pair's raw against its conditioned values, with the shuffle band.

        Parameters
        ----------
        responder, addressee : hashable
            The speaker or role that replies, and the one replied to.
        ax : Axes or Figure, optional
            Where to draw. The default is a new figure.

        Returns
        -------
        Axes
        """
        from corexq.views.plots.coordination import plot_coordination

        title = f"{responder} replying to {addressee}"
        return plot_coordination(self._pair(responder, addressee), title, ax)

    def _measures(self, responder: Hashable, addressee: Hashable) -> pd.DataFrame:
        return self._pair(responder, addressee)[_MEASURES]

    def _pair(self, responder: Hashable, addressee: Hashable) -> pd.DataFrame:
        rows = self[(self["responder"] == responder) & (self["addressee"] == addressee)]
        if rows.empty:
            raise ValueError(f"The table has no replies by {responder!r} to {addressee!r}")
        if not rows["scored"].all():
            raise ValueError(
                f"The {rows['n_exchanges'].iloc[0]} replies by {responder!r} to {addressee!r} "
                "were too few to score"
            )
        return pd.DataFrame(rows).set_index("marker")


@sparing_threads()
def coordination(
    turns: pd.DataFrame,
    by: Hashable = "speaker",
    n_shuffles: int = 200,
    *,
    markers: Mapping[str, Iterable[str]] | None = None,
    given: str | Sequence[Hashable] | None = None,
    min_exchanges: int = 30,
    random_state: RandomState = 0,
) -> Coordination:
    """Measure and test how far each speaker or role echoes the style of each other one.

    Parameters
    ----------
    turns : DataFrame
        A row per turn, with `conversation`, `speaker` and `text`, or ConvoKit's names. A turn
        answers the one before it in its conversation and `section`, or the one whose `id` is in its
        `reply_to`.
    by : column name, default="speaker"
        The column whose values are paired, such as "speaker" or "role".
    n_shuffles : int, default=200
        How many shuffles to run for the bands and p-values; 0 skips them.
    markers : mapping of str to list of str, optional
        Word lists by name. The default is `corexq.influence.MARKERS`.
    given : str or list of column names, optional
        Columns to condition on beside the reply's length, read from the reply's row.
    min_exchanges : int, default=30
        Pairs with fewer are listed with `scored` False and no values.
    random_state : int, Generator or None, default=0
        Seeds the shuffles.

    Returns
    -------
    Coordination
        A row per `responder`, `addressee` and `marker`, and a marker "all" for the mean. The
        finding is `mi_given_length`, with `band_low`, `band_high` and `p_value`. The naive measures
        are `probability_gain` and `mi`, with `raw_band_low`, `raw_band_high` and `raw_p_value`.
        Information is in nats.

    References
    ----------
    Danescu-Niculescu-Mizil, Lee, Pang and Kleinberg (2012). Echoes of power: language effects and
    power differences in social interaction. WWW. It defines `probability_gain`.

    Gao, Ver Steeg and Galstyan, arXiv:1412.0696. It conditions on length.

    Examples
    --------
    Bo repeats whatever Ann says.

    >>> import numpy as np
    >>> import pandas as pd
    >>> from corexq.influence import coordination
    >>> prompts = np.random.default_rng(0).choice(["the cat", "my cat"], 100)
    >>> turns = pd.DataFrame({"speaker": ["Ann", "Bo"] * 100, "text": prompts.repeat(2)})
    >>> turns["conversation"] = 1
    >>> table = coordination(turns)
    >>> table.query("marker == 'all' and p_value < 0.05")["responder"].tolist()
    ['Bo']
    """
    whole_number("n_shuffles", n_shuffles, 0)
    whole_number("min_exchanges", min_exchanges, 4)
    rng = generator(random_state)
    lists = read_markers(markers)
    exchanges, texts = read_turns(turns)
    pairs = exchanges_by_pair(turns, exchanges, by)
    confounders = _confounders(turns, given, rng)
    lengths, used = scan(texts, lists)
    if not used.any():
        raise ValueError(
            "No turn has any of the marker words. The default lists are English; for another "
            "language pass your own as markers="
        )
    features, names = TurnFeatures(lengths, used, confounders), [*lists, ALL]
    sizes = np.array([len(pair) for pair in pairs.values()])
    columns = {
        name: np.full((len(pairs), len(names)), np.nan)
        for name in ("probability_gain", *RAW, *CONDITIONED)
    }
    for row, pair in enumerate(pairs.values()):
        if len(pair) >= min_exchanges:
            for name, values in score_pair(pair, features, n_shuffles, rng).items():
                columns[name][row] = values
    table = Coordination(
        [(*pair, name) for pair in pairs for name in names],
        columns=["responder", "addressee", "marker"],
    )
    return table.assign(
        n_exchanges=sizes.repeat(len(names)),
        scored=(sizes >= min_exchanges).repeat(len(names)),
        **{name: values.ravel() for name, values in columns.items()},
    )


def _confounders(
    turns: pd.DataFrame, given: str | Sequence[Hashable] | None, rng: np.random.Generator
) -> list[Column]:
    if isinstance(given, pd.Series | pd.DataFrame | np.ndarray):
        raise TypeError("given must name columns of turns; add the values to the table first")
    confounders = []
    for name in [given] if isinstance(given, str) else given or ():
        values = require_complete(find_column(turns, name))
        ((column,),) = read_variables({"turns": values}, rng)
        # Numbered conversations or speakers are labels, however many there are.
        is_label = any(
            values.name == find_column(turns, n).name for n in ("conversation", "speaker")
        )
        confounders.append(replace(column, nominal=column.nominal or is_label))
    return confounders
