"""The `mi_estimator` option: checking it, and keeping it in a file that holds no code."""

from dataclasses import fields, is_dataclass
from typing import Any

from corexq.estimators import Estimator, resolve_estimator
from corexq.estimators.custom import Custom

_NOT_SAVED = " (not saved)"


def back_end_estimator(option: Any) -> Estimator:
    """The estimator that an `mi_estimator` other than None stands for."""
    if isinstance(option, str) and option.endswith(_NOT_SAVED):
        raise ValueError(
            f"This model was fitted with your own {option.removesuffix(_NOT_SAVED)}, and its file "
            "holds no code. To fit it again, first call set_params(mi_estimator=...)."
        )
    try:
        estimator = resolve_estimator(option)
    except (TypeError, ValueError) as error:
        raise type(error)(f"mi_estimator: {error}") from error
    # Tables of pairs bypass `estimate`, which a user's subclass of a built-in one may override.
    return estimator if type(estimator).estimate is Estimator.estimate else Custom(estimator)


def saved_option(option: Any) -> Any:
    """A name as it is, a built-in estimator as its name and settings, and any other as a note."""
    if option is None or isinstance(option, str):
        return option
    kind = option if isinstance(option, type) else type(option)
    if kind.__module__.startswith("corexq.") and is_dataclass(kind):
        estimator: Any = resolve_estimator(option)
        settings = {f.name: getattr(estimator, f.name) for f in fields(kind) if f.name != "device"}
        if not any(callable(value) for value in settings.values()):
            return {"name": estimator.name, "settings": settings}
    return kind.__name__ + _NOT_SAVED


def restored_option(saved: Any) -> Any:
    if not isinstance(saved, dict):
        return saved
    return type(resolve_estimator(saved["name"]))(**saved["settings"])
