"""Estimators of entropy, mutual information and total correlation."""

from importlib import import_module
from typing import Any

from corexq.estimators import qalgebra, samplers
from corexq.estimators.api import (
    VARIATIONAL,
    entropy,
    mutual_information,
    pairwise_mutual_information,
    resolve_estimator,
    total_correlation,
)
from corexq.estimators.auto import Auto
from corexq.estimators.base import Estimator
from corexq.estimators.columns import joint_codes
from corexq.estimators.gaussian import Gaussian
from corexq.estimators.ksg import KSG
from corexq.estimators.lnc import LNC, lnc_threshold
from corexq.estimators.mixture.estimator import Mixture
from corexq.estimators.plugin import PlugIn, count_information
from corexq.estimators.result import Estimate
from corexq.estimators.shuffles import shuffle_within

__all__ = [
    "KSG",
    "LNC",
    "Auto",
    "Estimate",
    "Estimator",
    "Gaussian",
    "Mixture",
    "PlugIn",
    "count_information",
    "entropy",
    "joint_codes",
    "lnc_threshold",
    "mutual_information",
    "pairwise_mutual_information",
    "qalgebra",
    "resolve_estimator",
    "samplers",
    "shuffle_within",
    "total_correlation",
]


def __getattr__(name: str) -> Any:
    if name in VARIATIONAL:
        return getattr(import_module(f"{__name__}.variational.estimators"), name)
    if name == "bounds":
        return import_module(f"{__name__}.variational.bounds")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*__all__, *VARIATIONAL, "bounds"])
