"""Importing this makes the garbage collector rest, so the package imports it first.

The clients' modules, the plans and the APIs' answers are many objects that live until the program
ends. Searching them for cycles takes a tenth of its time, and finds nothing.
"""

import atexit
import gc

gc.set_threshold(200_000, 50, 100)
atexit.register(gc.freeze)
