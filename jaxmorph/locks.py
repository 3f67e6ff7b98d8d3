"""Locks that the whole process shares."""

from threading import Lock

# NumPy parses a file's header with `ast`, which some Pythons fail at in two threads at once
# (CPython issue 106905).
READING_NUMPY = Lock()
