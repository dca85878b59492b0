"""Text in Arrow's layouts gets the numbers that a dict would give it."""

from itertools import pairwise

import numpy as np
import polars as pl
import pyarrow as pa
import pytest

from fastols._inputs.keys.text import _THREAD_ROWS, number_arrow_text

LAYOUTS = {
    "string": lambda texts: pa.array(texts, pa.string()),
    "large_string": lambda texts: pa.array(texts, pa.large_string()),
    "string_view": lambda texts: pa.array(texts, pa.string_view()),
    "polars": lambda texts: pl.Series(texts, dtype=pl.String),
}


@pytest.fixture(params=LAYOUTS)
def column_of(request):
    return LAYOUTS[request.param]


def by_dict(texts):
    numbers = {}
    codes = [-1 if text is None else numbers.setdefault(text, len(numbers)) for text in texts]
    return codes, list(numbers)


def numbered(column):
    codes, texts = number_arrow_text(column)
    return codes.tolist(), texts


def joined(chunks):
    if isinstance(chunks[0], pl.Series):
        return pl.concat(chunks, rechunk=False)
    return pa.chunked_array(chunks)


def near_twins():
    """Of each length up to 40, a text and all those that differ from it in one place."""
    texts = ["é", "è", "e\u0301", "日本語", "日本誤", "🙂" * 4, "🙂" * 5, "🙂" * 4 + "🙃", None]
    for length in range(41):
        texts += ["a" * length, "\0" * length, "a" * length + "\0"]
        texts += ["a" * place + "b" + "a" * (length - place - 1) for place in range(length)]
    return texts


def drawn(rng, texts, rows):
    return [texts[j] for j in rng.integers(len(texts), size=rows)]


def test_texts_that_are_nearly_the_same(column_of, rng):
    texts = near_twins() + drawn(rng, near_twins(), 3000)
    assert numbered(column_of(texts)) == by_dict(texts)


@pytest.mark.parametrize("texts", [[], [None], [None] * 9, [""], ["", None, ""], ["a"]])
def test_next_to_nothing(column_of, texts):
    assert numbered(column_of(texts)) == by_dict(texts)


def test_slices(column_of, rng):
    texts = drawn(rng, [None, None, "", "a", "thirteen long", "longer than sixteen bytes"], 90)
    column = column_of(texts)
    for start in (1, 7, 8, 9, 65):
        assert numbered(column[start : start + 21]) == by_dict(texts[start : start + 21])


def test_many_chunks(column_of, rng):
    texts = drawn(rng, near_twins() + [None] * 99, 2000)
    cuts = [0, 0, *np.sort(rng.integers(2000, size=200)), 2000]
    chunks = [column_of(["cut off", *texts[start:stop]])[1:] for start, stop in pairwise(cuts)]
    assert numbered(joined(chunks)) == by_dict(texts)


@pytest.mark.parametrize("pattern", ["{}", "a common start {}", "the start {:06} and the end"])
def test_many_distinct_texts(column_of, rng, pattern):
    texts = [pattern.format(number) for number in rng.integers(20_000, size=20_000).tolist()]
    assert numbered(column_of(texts)) == by_dict(texts)


@pytest.mark.parametrize("rows", [2 * _THREAD_ROWS - 1, 2 * _THREAD_ROWS, 3 * _THREAD_ROWS + 5])
def test_any_number_of_threads(column_of, rng, on_threads, rows):
    texts = drawn(rng, near_twins()[:99], rows - 2000) + drawn(rng, near_twins(), 2000)
    column = column_of(texts)
    cuts = [0, 3, rows // 2, rows - 9, rows]  # one is also where two threads meet
    chunked = joined([column[start:stop] for start, stop in pairwise(cuts)])
    expected = by_dict(texts)
    for found in on_threads(lambda: [numbered(column), numbered(chunked)]):
        assert found == [expected, expected]
