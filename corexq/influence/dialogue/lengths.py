"""Do long turns draw long replies, or do some conversations just have long turns?"""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from corexq.common.binning import bin_values
from corexq.common.options import whole_number
from corexq.estimators import PlugIn, count_information
from corexq.estimators.inputs import RandomState, generator
from corexq.influence.dialogue.markers import scan
from corexq.influence.dialogue.shuffles import context_shuffles
from corexq.influence.dialogue.turns import read_turns
from corexq.influence.results import Influence, compare_with_nulls
from corexq.influence.tables import find_column
from corexq.stream.threads import sparing_threads

_FEWEST_EXCHANGES = 10  # fewer than 8 would fall in a single bin
_MOST_BINS = 20  # finer bins add more bias than they find dependence


@sparing_threads()
def length_coordination(
    turns: pd.DataFrame,
    n_shuffles: int = 200,
    *,
    by: Hashable = "speaker",
    responder: Hashable = None,
    addressee: Hashable = None,
    random_state: RandomState = 0,
) -> Influence:
    """Test whether the length of a reply follows that of its prompt, turn by turn.

    The value is I(prompt's length; reply's length). Shuffling inside each conversation, among the
    exchanges of the same two people, leaves only what context explains: that is `null_mean`.

    Parameters
    ----------
    turns : DataFrame
        As for `coordination`.
    n_shuffles : int, default=200
        How many shuffles to run for `p_value`; 0 skips the test.
    by : column name, default="speaker"
        The column that `responder` and `addressee` are values of.
    responder, addressee : hashable, optional
        Use only the replies by, or to, this speaker or role.
    random_state : int, Generator or None, default=0
        Seeds the shuffles.

    Returns
    -------
    Influence
        The value in nats, with its p-value and the band of the shuffled values.

    References
    ----------
    Gao, Ver Steeg and Galstyan, arXiv:1412.0696.

    Examples
    --------
    Bo repeats whatever Ann says.

    >>> import numpy as np
    >>> import pandas as pd
    >>> from corexq.influence import length_coordination
    >>> prompts = np.random.default_rng(0).choice(["Yes", "Not at all"], 100)
    >>> turns = pd.DataFrame({"speaker": ["Ann", "Bo"] * 100, "text": prompts.repeat(2)})
    >>> turns["conversation"] = 1
    >>> length_coordination(turns, responder="Bo").p_value < 0.05
    True
    """
    whole_number("n_shuffles", n_shuffles, 0)
    rng = generator(random_state)
    exchanges, texts = read_turns(turns)
    groups, kept = find_column(turns, by), np.full(len(exchanges), True)
    for wanted, rows in ((responder, exchanges.reply), (addressee, exchanges.prompt)):
        if wanted is not None:
            matches = groups.isin([wanted]).to_numpy()
            if not matches.any():
                raise ValueError(f"No turn has {wanted!r} in the column {groups.name!r}")
            kept &= matches[rows]
    if kept.sum() < _FEWEST_EXCHANGES:
        raise ValueError(
            f"Too few exchanges: there are {kept.sum()}, and {_FEWEST_EXCHANGES} are needed"
        )
    exchanges, lengths = exchanges.take(kept), scan(texts, {})[0]
    n_bins = min(_MOST_BINS, int(np.cbrt(len(exchanges))))
    prompts, replies = (
        bin_values(lengths[rows], n_bins) for rows in (exchanges.prompt, exchanges.reply)
    )
    nulls = [
        [count_information(prompts[shuffle(rng)], replies) for _ in range(n_shuffles)]
        for shuffle in context_shuffles(exchanges, across_conversations=False)
    ]
    return compare_with_nulls(
        count_information(prompts, replies), PlugIn.name, len(exchanges), np.array(nulls)
    )
