# The search for doctests would import this, which works only on POSIX systems.
collect_ignore = ["guard_pages.py"]
