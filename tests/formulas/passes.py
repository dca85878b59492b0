"""Both ways to pass over dummies, whatever the size of the table."""

from unittest import mock

PASSES = {
    "in blocks": lambda table: False,
    "by level": lambda table: table.rows == table.X.rows,  # never for a part of a table
}


def forced(passes):
    return mock.patch("fastols._solvers.routes.suits_levels", PASSES[passes])
