"""Reading one sparse row as a list of scaled entries."""

from fastols._core.reading.rows import Csr
from fastols._core.reading.scaling import Scaling
from fastols._jit.decorators import inlined, kernel
from fastols._jit.structs import Indexes, Struct, Vector


class Entries(Struct):
    """A row's terms that are not 0. The first are those that every row has: term 0, which is 1, and
    any that have a shift. Those are few, since a column that is mostly 0 is not shifted.
    """

    always: int  # how many entries every row has
    places: Indexes  # for each term, its place among those entries, or 0
    columns: Indexes
    values: Vector


@kernel
def new_entries(scaling: Scaling, terms: int, spare: int) -> Entries:
    entries = Entries(places=terms, columns=terms + spare, values=terms + spare)
    entries.values[0] = 1.0
    entries.always = 1
    for j in range(1, terms):
        if scaling.shifts[j]:
            entries.columns[entries.always] = j
            entries.places[j] = entries.always
            entries.always += 1
    return entries


@inlined
def read_entries(csr: Csr, i: int, scaling: Scaling, entries: Entries) -> int:
    """Read row i, and return how many entries it has."""
    data, indices, indptr = csr
    columns = entries.columns
    values = entries.values
    places = entries.places
    scales = scaling.scales
    count = entries.always
    for k in range(1, count):
        values[k] = -scaling.shifts[columns[k]]
    for entry in range(indptr[i], indptr[i + 1]):
        j = indices[entry] + 1
        if places[j]:
            values[places[j]] += data[entry] * scales[j]
        else:
            columns[count] = j
            values[count] = data[entry] * scales[j]
            count += 1
    return count
