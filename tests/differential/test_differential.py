"""Every entry point keeps its promises, whichever features meet. `--seeds` picks the cases."""

import pytest

from tests.differential.cases import draw, simplest
from tests.differential.judge import faults_of


def pytest_generate_tests(metafunc):
    start, stop = map(int, metafunc.config.getoption("seeds").split(":"))
    metafunc.parametrize("seed", range(start, stop))


def test_the_answer_keeps_its_promises(seed):
    case = draw(seed)
    if faults := faults_of(case):
        first = next(iter(faults))
        case = simplest(case, lambda plainer: first in faults_of(plainer))
        how = faults_of(case).get(first, faults[first])
        pytest.fail(f'python -m tests.differential "{case!r}"  # {first} {how}', pytrace=False)
