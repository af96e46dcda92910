"""The ``drlinfluids`` command. It only parses arguments, calls the public API and prints the result."""

from drlinfluids.cli.entry_point import main

__all__ = ["main"]
