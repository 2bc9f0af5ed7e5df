"""Slips in a command that can be reported before torch is imported, which takes seconds."""

import errno
import os
from argparse import Namespace
from importlib import import_module
from pathlib import Path

from corexq.common.options import check_column_type, check_device_name, check_states


def check_early(options: Namespace) -> None:
    given = vars(options)
    for name, path in given.items():
        if isinstance(path, Path) and name != "out" and not path.exists():
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), os.fspath(path))
    check_device_name(given.get("device", "cpu"))
    check_states(given.get("states", "auto"))
    for names, kind in given.get("types", ()):
        check_column_type(names, kind)
    if estimator := given.get("mi_estimator"):
        import_module("corexq.estimators").resolve_estimator(estimator)
