"""What a new process pays before its first answer."""

import subprocess
import sys

DATA = """
import numpy, fastols
rng = numpy.random.default_rng(0)
X = rng.random((100, 3))
y = rng.random(100)
"""
FIRST_FIT = DATA + "fastols.ols(X, y)"
EMPTY_CACHE = """
import os, tempfile
cache = tempfile.TemporaryDirectory()
os.environ["NUMBA_CACHE_DIR"] = cache.name
"""


class Cached:
    repeat = 3
    warmup_time = 0

    def setup_cache(self):
        subprocess.run([sys.executable, "-c", FIRST_FIT], check=True)

    def timeraw_import(self):
        return "import fastols"

    def timeraw_first_fit(self):
        return FIRST_FIT


class Compiling:
    repeat = min_run_count = 1
    warmup_time = 0

    def timeraw_first_fit(self):
        return FIRST_FIT, EMPTY_CACHE

    def timeraw_first_rolling(self):
        return DATA + "fastols.rolling(X, y, window=20)", EMPTY_CACHE

    def timeraw_first_grouped(self):
        return DATA + "fastols.grouped(X, y, by=numpy.arange(100) % 4)", EMPTY_CACHE
