"""The sweep of the non-linear functions notices one wrong result. Sign-off runs it whole."""

import numpy as np
import pytest

from fiberloom.base.errors import CheckError
from fiberloom.golden.transformer import functions, vector
from fiberloom.spec.vector import Function
from fiberloom.verif.signoff.functions import check_function


@pytest.mark.signoff
def test_one_wrong_result_fails_the_sweep(need_sim, monkeypatch):
    need_sim("compiled")
    assert check_function(Function.EXP2, range(127, 128)) == 1 << 17

    def exp2(t):
        u, saturated = functions.exp2(t)
        return np.where(t == -1.5, 2 * u, u), saturated

    monkeypatch.setitem(vector._FUNCTIONS, Function.EXP2, exp2)
    with pytest.raises(CheckError, match="EXP2 of 0x17f8000 "):
        check_function(Function.EXP2, range(127, 128))
