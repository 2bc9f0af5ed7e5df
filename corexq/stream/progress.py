"""Progress bars."""

from tqdm import tqdm

_DELAY = 2.0  # seconds before a bar appears


class _Bar(tqdm):
    monitor_interval = 0  # tqdm would otherwise leave a thread running


def progress_bar(
    verbose: bool, task: str, unit: str, total: int | None = None, delay: float = _DELAY
) -> tqdm:
    """A bar that shows if `verbose` and the task takes a while."""
    return _Bar(
        desc=task, unit=f" {unit}", total=total, delay=delay, leave=False, disable=not verbose
    )
