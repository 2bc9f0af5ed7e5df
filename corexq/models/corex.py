"""CorEx: one layer of discrete factors for a table."""

from typing import Any

from corexq.models.tabular import TableModel


class CorEx(TableModel):
    """Finds discrete latent factors that explain the dependence among a table's columns.

    Parameters
    ----------
    n_factors : int or "auto"
        How many factors to find. Fewer come back, with a warning, only if that many cannot be told
        from chance. "auto" chooses the number, and `solutions` gives the runners-up.
    n_states : int or "auto"
        The states of each factor. Three suit rating scales. "auto" chooses the number by held-out
        likelihood, and with one factor the states are segments of the rows.
    mi_estimator : str, estimator or None
        A back end such as "ksg", "lnc", "nce" or "nes", a configured estimator, or your own with
        `estimate(x, y)`. It finds the groups whose links are curved, which get scores that follow
        their curves, and it gives `mis_`. Straight links are grouped as they are without it.
    missing : number, str, list of them, or dict by column
        Codes that mean "no answer", besides NaN, None and blank text. Others that lie off a scale
        are inferred, except in the columns that a dict names, or if the list is empty.
    column_types : dict or str
        For some columns, or for all: "ordinal", "categorical", "continuous", "multiple" (choice),
        "ignore", or a list of the answers in order. By default the type is inferred.
    passive : list of columns
        Columns to describe against the factors but keep out of them. Copies, totals and the
        background beside a battery of items are added, unless the list is empty.
    given : list of columns
        Covariates, such as a site, a wave or an age. The factors explain only the dependence that
        these leave.
    groups : dict
        A key, such as `{"Worry": ["q1", "q4"]}`. These factors come first, under these names, and
        each rises with its first column. Columns that are not listed are free.
    design : Design
        How the sample was drawn. Its weight is the fit's, and its columns are never fitted.
        `compare`, `drivers`, `item_bias`, `stability` and `report` then allow for it.
    infer : bool
        False turns off every guess: of missing codes, IDs, passive columns, careless rows and
        multiple choices. What you or the file declare still counts.
    max_parents : int or None
        How many factors' scores a column may count towards. None sets no limit, which gives the
        best features. States, groups and `tc_` rest on each column's main parent.
    remainder : "drop" or "passthrough"
        Whether `transform` also gives the columns of which the factors explain under a tenth. A
        number's gaps get its mean, and answers with no order a column of 0 and 1 each.
    n_bins : int
        The quantile bins that a continuous column is cut into.
    max_iter, tol : int, float
        The final EM stops after this many passes, or once TC changes by this share of itself.
    device : str
        "cpu" or "cuda". A variational back end's critic trains there too.
    verbose : bool
        Whether a long fit shows a progress bar.
    random_state : int or None
        Seeds the sample, the starts and the held-out rows.

    Attributes
    ----------
    n_factors_, n_states_ : int
    tc_, tcs_ : float and (n_factors_,)
        Nats explained, in all and per factor, strongest first.
    groups_ : (n_columns,)
        Each column's factor, or -1 if none explains it.
    mis_ : (n_factors_, n_columns)
        The mutual information of each factor with each column.
    codebook_ : DataFrame
        A row per column: its `role`, `kind`, `answers` in order, `missing` codes, and `why`.
    columns_, set_aside_ : list, dict
        The columns' names, and those that were not used, with the reason.
    missing_ : dict
        By column, the codes and phrases in it that counted as missing, inferred or not.
    passive_ : DataFrame
        The passive columns, which are among those set aside, and their correlations.
    size_curve_ : DataFrame or None
        With "auto", the TC of each size tried.
    pattern_ : DataFrame
        Each standardised column's coefficient on each factor.
    factor_correlations_ : (n_factors_, n_factors_)
    fitted_ : TableLayer
        The frozen result, from which the others derive.

    Examples
    --------
    >>> import corexq as cq
    >>> table, _ = cq.datasets.gaussian_groups(n_groups=3, n_noise=1)
    >>> layer = cq.CorEx().fit(table)
    >>> layer.summary()["n_columns"].tolist()
    [6, 6, 6]
    >>> int(layer.groups_[-1])  # no factor explains the column of noise
    -1
    """

    kind = "discrete"

    def __init__(
        self,
        n_factors: int | str = "auto",
        n_states: int | str = 3,
        mi_estimator: Any = None,
        *,
        missing: Any = None,
        column_types: Any = None,
        passive: Any = None,
        given: Any = None,
        groups: Any = None,
        design: Any = None,
        infer: bool = True,
        max_parents: int | None = 1,
        remainder: str = "drop",
        n_bins: int = 5,
        max_iter: int = 100,
        tol: float = 1e-4,
        device: str = "cpu",
        verbose: bool = False,
        random_state: Any = 0,
    ) -> None:
        self.n_factors = n_factors
        self.n_states = n_states
        self.mi_estimator = mi_estimator
        self.missing = missing
        self.column_types = column_types
        self.passive = passive
        self.given = given
        self.groups = groups
        self.design = design
        self.infer = infer
        self.max_parents = max_parents
        self.remainder = remainder
        self.n_bins = n_bins
        self.max_iter = max_iter
        self.tol = tol
        self.device = device
        self.verbose = verbose
        self.random_state = random_state
