"""`python -m fastols`."""

import sys

from fastols._cli import main

if __name__ == "__main__":
    sys.exit(main())
