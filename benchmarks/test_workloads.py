"""Every `time_` function of the asv suites as a pytest-benchmark case: `pytest benchmarks`."""

import importlib
import itertools
import pkgutil

import pytest

from benchmarks import suites


def _cases():
    for suite in pkgutil.iter_modules(suites.__path__):
        module = importlib.import_module(f"{suites.__name__}.{suite.name}")
        for name, workload in vars(module).items():
            if name.startswith("time_"):
                group = f"{suite.name}.{name}"
                for case in itertools.product(*workload.params):
                    yield pytest.param(group, workload, case, id="-".join([group, *map(str, case)]))


@pytest.mark.parametrize(("group", "workload", "case"), list(_cases()))
def test_workload(benchmark, group, workload, case):
    benchmark.group = group
    try:
        workload.setup(*case)
    except NotImplementedError as reason:
        pytest.skip(str(reason))
    benchmark(workload, *case)
