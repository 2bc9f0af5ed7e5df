"""Refusing a request before it allocates more memory than the machine has."""

import psutil


def available_memory() -> float:
    return float(psutil.virtual_memory().available)


def require_memory(needed: float, what: str, remedy: str) -> None:
    """Raise MemoryError if `what` needs more bytes than are available."""
    available = available_memory()
    if needed > available:
        raise MemoryError(
            f"{what} would need about {needed / 1e9:,.1f} GB, but {available / 1e9:,.1f} GB "
            f"are available. {remedy}"
        )
