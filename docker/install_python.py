"""Install Python and pip from conda-forge: python install_python.py VERSION PREFIX

This runs on the base image's own Python.
"""

import asyncio
import sys

import rattler


async def install_python(version: str, prefix: str) -> None:
    specs = [f"python={version}", "python-gil", "pip"]
    records = await rattler.solve(["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, prefix, show_progress=False)


if __name__ == "__main__":
    asyncio.run(install_python(*sys.argv[1:]))
