import numpy as np
import pytest

from corexq.common.options import check_range


@pytest.mark.parametrize("value", [0, 1.5, np.nan, "0.5", None, np.array([0.2, 0.3])])
def test_a_number_out_of_range_is_refused_with_its_limits(value):
    with pytest.raises(ValueError, match="alpha must be a number above 0 and at most 1, not"):
        check_range("alpha", value, above=0, most=1)


def test_closed_limits_are_allowed_and_infinity_is_not():
    for value in (0, np.float32(1)):
        check_range("alpha", value, least=0, most=1)
    with pytest.raises(ValueError, match="rate must be a number above 0, not inf"):
        check_range("rate", np.inf, above=0)
