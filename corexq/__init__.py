"""Latent trees, topics and mutual information by total correlation."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Names load on first use, so that `corexq --help` and the kNN estimators never import torch.
_HOMES = {
    "CorEx": "models.corex",
    "CorExTree": "models.tree",
    "LinearCorEx": "models.linear",
    "TopicModel": "models.topics",
    "Design": "inputs.design",
    "load": "models.loading",
    "stability": "models.validation",
    "check_key": "models.validation",
    "read_table": "files.tables",
    "ParquetRows": "files.parquet",
    "Tree": "tree",
    "Estimate": "estimators",
    "entropy": "estimators",
    "mutual_information": "estimators",
    "pairwise_mutual_information": "estimators",
    "total_correlation": "estimators",
    "coordination": "influence",
    "events_to_series": "influence",
    "influence_network": "influence",
    "length_coordination": "influence",
    "transfer_entropy": "influence",
}
_SUBMODULES = ("datasets", "estimators", "influence")

__all__ = [*_HOMES, *_SUBMODULES]


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return import_module(f"{__name__}.{name}")
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
