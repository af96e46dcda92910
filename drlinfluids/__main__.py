"""The entry point of ``python -m drlinfluids``."""

from drlinfluids.cli import main

raise SystemExit(main())
