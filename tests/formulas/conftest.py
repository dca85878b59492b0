import pytest

from tests.formulas.passes import PASSES, forced


@pytest.fixture(params=PASSES)
def passes(request):
    """Run a test with dummies filled into blocks, and again following their levels."""
    with forced(request.param):
        yield request.param
