"""Quick forms of what a fit does most to its tables, which have many rows and few topics.

torch reduces a short last axis one row at a time. So these tables are stored topic by topic.
"""

import numpy as np
import torch
from torch import Tensor


def by_topic(table: Tensor) -> Tensor:
    """(n_rows, n_topics) values as float32, with each topic's column contiguous."""
    return table.float().T.contiguous().T


def row_maxima(table: Tensor) -> tuple[Tensor, Tensor]:
    """`table.max(1)`, for a table that is stored by topic."""
    best, n_topics = table.amax(1, keepdim=True), table.shape[1]
    countdown = torch.arange(n_topics, 0, -1).to(table)
    return best[:, 0], n_topics - table.clone().eq_(best).mul_(countdown).amax(1).long()


def runners_up(table: Tensor) -> Tensor:
    """(n_rows,) the second largest of each row's values, which must not be negative."""
    best, second = table.new_zeros(2, len(table))
    for column in table.unbind(1):
        torch.maximum(second, column.minimum(best), out=second)
        torch.maximum(best, column, out=best)
    return second


def log(table: Tensor) -> Tensor:
    """Of a table on the CPU. On some processors torch takes three times as long as numpy."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return torch.from_numpy(np.log(table.numpy()))
