"""The saved norms of a table's layer."""

from corexq.fitted.description import Description
from corexq.fitted.file_format.schema import Content
from corexq.fitted.moments import ItemMoments, Moments
from corexq.fitted.norms import Norms

NORM_SHAPES = {
    "norms.counts": "usable",
    "norms.means": "usable",
    "norms.variances": "usable",
    "norms.rest_covariances": "usable",
    "norms.rest_correlations": "usable",
    "norms.n_rows": "factors",
    "norms.pairs.counts": "usable usable",
    "norms.pairs.covariance": "usable usable",
    "norms.is_range": "usable",
}


def norms_state(norms: Norms) -> Content:
    items, pairs = norms.items, norms.pairs
    return {
        "counts": items.counts,
        "means": items.means,
        "variances": items.variances,
        "rest_covariances": items.rest_covariances,
        "rest_correlations": items.rest_correlations,
        "n_rows": items.n_rows,
        "pairs": pairs and {"counts": pairs.counts, "covariance": pairs.covariance},
        "usual_run": norms.usual_run,
        "choices": norms.choices,
        "is_range": norms.is_range,
    }


def norms_from(saved: Content) -> Norms:
    items = ItemMoments(
        counts=saved["counts"],
        means=saved["means"],
        variances=saved["variances"],
        rest_covariances=saved["rest_covariances"],
        rest_correlations=saved["rest_correlations"],
        n_rows=saved["n_rows"],
    )
    pairs = saved["pairs"]
    pairs = pairs and Moments(pairs["counts"], saved["means"], pairs["covariance"])
    return Norms(items, pairs, saved["usual_run"], saved["choices"], saved["is_range"])


def norms_from_2(saved: Content, found: Description) -> Content:
    """Version 2 holds only the pairs, from which the items' own moments follow."""
    pairs = Moments(saved["counts"], saved["means"], saved["covariance"])
    others = saved["usual_run"], saved["choices"], saved["is_range"]
    return norms_state(Norms(ItemMoments.of_pairs(pairs, found), pairs, *others))
