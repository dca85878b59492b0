"""A container's limit counts as the machine's memory."""

import numpy as np
import pytest

import fastols
from fastols import _errors

V1 = "5:cpu:/\n4:memory:/pod/job\n0::/\n"
V2 = "0::/pod/job\n"


@pytest.mark.parametrize(
    ("groups", "limits"),
    [
        (V2, {"pod/job/memory.max": 10**8}),
        (V2, {"pod/job/memory.max": "max", "pod/memory.max": 10**8}),
        ("0::/\n", {"memory.max": 10**8}),
        (V1, {"memory/pod/job/memory.limit_in_bytes": 10**8}),
        (V1, {"memory/memory.limit_in_bytes": 10**8, "memory/pod/memory.limit_in_bytes": 2**63}),
    ],
)
def test_control_groups(tmp_path, monkeypatch, groups, limits):
    files = {f"sys/fs/cgroup/{name}": f"{limit}\n" for name, limit in limits.items()}
    for name, text in (files | {"proc/self/cgroup": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(_errors, "_SYSTEM_ROOT", tmp_path, raising=False)
    monkeypatch.setattr(_errors, "_installed_memory", _errors._installed_memory.__wrapped__)
    x = np.arange(3_000_000.0)
    with pytest.raises(MemoryError, match=r"has 0\.1 GB"):
        fastols.rolling(x, x, window=5)
