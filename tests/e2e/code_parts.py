"""Libraries of one function, which workloads map without the dynamic linker."""

import re

from harness.tools import output_of


def build_part(machine, name):
    """Returns the path of a library that defines part_NAME, and that function's file offset."""
    flags = (f"-DPART=part_{name}", "-shared", "-fPIC", "-nostdlib")
    path = machine.build("replace_code.c", *flags, name=name)
    return path, int(re.search(r"(\w+) T part_", output_of("nm", path))[1], 16)
