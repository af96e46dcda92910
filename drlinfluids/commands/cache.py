"""The ``cache`` command, which lists or deletes the cached meshes and flows."""

from typing import Any

from drlinfluids.common.disk_cache import clear_cache, get_entry_sizes
from drlinfluids.common.filesystem import get_cache_directory


def cache(*, clear: bool = False) -> dict[str, Any]:
    """List the cache entries with their sizes in bytes, and optionally delete them.

    Args:
        clear: Whether to delete the entries. An OpenFOAM installation in the cache directory is kept.

    Returns:
        What ``cache --json`` prints.

    Raises:
        InputError: If `clear` is true and another process is using the cache.
    """
    entry_sizes = get_entry_sizes()
    if clear:
        clear_cache()
    return {
        "path": str(get_cache_directory()),
        "entries": entry_sizes,
        "bytes": sum(entry_sizes.values()),
        "cleared": clear,
    }
