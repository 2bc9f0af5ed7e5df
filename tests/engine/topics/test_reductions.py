import pytest
import torch

from corexq.engine.topics.reductions import by_topic, log, row_maxima, runners_up


@pytest.mark.parametrize("n_topics", [2, 7, 300])
def test_quick_reductions_equal_torchs_even_with_ties(n_topics):
    table = torch.randint(4, (50, n_topics), generator=torch.Generator().manual_seed(0)).double()
    stored, table = by_topic(table), table.float()
    assert stored.T.is_contiguous() and torch.equal(stored, table)
    assert all(map(torch.equal, row_maxima(stored), table.max(1)))
    assert torch.equal(runners_up(stored), table.topk(2).values[:, 1])
    assert torch.allclose(log(stored), table.log())
