import hypothesis
import numpy as np
import pytest

from tests.support import devices

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(params=devices.PARAMETERS)
def device(request):
    """Where a test's arrays live."""
    with devices.opened(request.param) as opened:
        yield opened


@pytest.fixture(params=["reference", "fused"])
def backend(request):
    return request.param
