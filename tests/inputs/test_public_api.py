"""Inputs are read through their libraries' public members, which a new release cannot break."""

import ast
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fastols

OF_NAMED_TUPLES = {"_asdict", "_fields", "_replace"}


def is_private(name):
    return name.startswith("_") and not name.endswith("__") and name.strip("_").isidentifier()


def foreign_private_names(source):
    """The private members that a module uses or imports, and does not itself define."""
    used = set()
    defined = set(OF_NAMED_TUPLES)
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Attribute(attr=name, ctx=ast.Store()) | ast.FunctionDef(name=name):
                defined.add(name)
            case ast.Attribute(attr=name):
                used.add(name)
            case ast.Call(ast.Name("getattr" | "hasattr"), [_, ast.Constant(str(name)), *_]):
                used.add(name)
            case ast.ImportFrom(module=module, names=names) if not module.startswith("fastols"):
                used.update(module.split("."), (each.name for each in names))
    return set(filter(is_private, used - defined))


def test_only_nullable_pandas_columns_need_private_members():
    package = Path(fastols.__file__).parent
    folders = "_inputs", "_formula", "_core/tables"
    paths = [path for folder in folders for path in (package / folder).rglob("*.py")]
    found = {path.name: foreign_private_names(path.read_text("utf-8")) for path in paths}
    assert {name: used for name, used in found.items() if used} == {
        "sources.py": {"_data", "_mask"}
    }


@pytest.mark.parametrize("dtype", ["Int64", "Float32", "boolean"])
def test_a_nullable_pandas_column_is_still_an_array_and_a_mask_of_bytes(dtype):
    column = pd.array([1, None, 0], dtype)
    assert type(column._data) is type(column._mask) is np.ndarray
    assert (column._data.dtype, column._mask.dtype) == (column.dtype.numpy_dtype, bool)
    assert column._data[::2].tolist() == [1, 0]
    assert column._mask.tolist() == [False, True, False]
