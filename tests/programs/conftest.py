import numpy as np
import pytest


@pytest.fixture(autouse=True)
def quiet_arithmetic():
    """The simulated kernels overflow and make NaNs on purpose."""
    with np.errstate(all="ignore"):
        yield
