"""The library: what the command line, the daemon and pull-request plans all call."""

import logging

# Otherwise Python itself would print our warnings in a program that has not set up logging.
logging.getLogger("reconciler").addHandler(logging.NullHandler())
