"""`load`: from a model file to the estimator that was saved."""

import os
from typing import Any

from corexq.fitted.file_format import Record, read_model
from corexq.models.tree import LAYERS, CorExTree, linked


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that `save` wrote, in this release or an earlier one.

    Parameters
    ----------
    path : str or path
        The file. Nothing in it is ever run as code.

    Returns
    -------
    CorEx, LinearCorEx, TopicModel or CorExTree

    Examples
    --------
    >>> import tempfile
    >>> import corexq as cq
    >>> table, _ = cq.datasets.gaussian_groups(3)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     cq.CorEx().fit(table).save(f"{folder}/model.corexq")
    ...     cq.load(f"{folder}/model.corexq").n_factors_
    3
    """
    model, reading = read_model(path, _model)
    model.reading_ = reading
    return model


def _model(record: Record) -> Any:
    kind, params, fit, topics = record
    if isinstance(text := params.get("text"), dict):
        params = params | {
            "text": {c: _model(s) if isinstance(s, Record) else s for c, s in text.items()}
        }
    if isinstance(specs := params.get("layers"), tuple):
        params = params | {
            "layers": tuple(_model(s) if isinstance(s, Record) else s for s in specs)
        }
    model = (CorExTree if kind == CorExTree.kind else LAYERS[kind])(**params)
    if isinstance(fit, list):
        model.layers_ = linked(list(map(_model, fit)))
        model.topics_ = {column: _model(own) for column, own in topics.items()}
        if not fit or not all(map(model.fitted_.reads_below, range(1, len(fit)))):
            raise ValueError("a layer's columns are not the factors below it")
    elif fit is not None:
        model.fitted_ = fit
    return model
