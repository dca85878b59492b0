r"""One seeded test that crosses entry points, options, containers, sizes and kinds of data.

case -> problem -> entry point -> Answer
           \-> exact fractions -> Truth  -> judged by the promises of docs/accuracy.md
"""
