"""Prints the version as the tests name it, and the user."""

import os
import sys

print("%d.%d%s" % (*sys.version_info[:2], "t" * ("t" in sys.abiflags)), os.getuid())
