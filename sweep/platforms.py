"""The platforms that sweep runs on.

The Makefile runs this file before it installs anything, so it imports only the standard library.
"""

import platform
import sys

SUPPORTED_PLATFORMS = {("Linux", "x86_64"), ("Linux", "aarch64"), ("Darwin", "arm64")}
"""Pairs of `platform.system()` and `platform.machine()`."""
ADVICE_BY_SYSTEM = {
    "Windows": "; on Windows, run it under WSL 2",
    "Darwin": "; on Apple Silicon, use an arm64 Python, not one that runs under Rosetta",
}


def get_platform_error() -> str:
    """Return a one-line message if this operating system or processor is not supported, and else ""."""
    system, machine = platform.system(), platform.machine()
    if (system, machine) in SUPPORTED_PLATFORMS:
        return ""
    advice = ADVICE_BY_SYSTEM.get(system, "")
    return f"sweep runs on Linux (x86-64 or ARM64) and on Apple Silicon, not on {system} {machine}{advice}"


if __name__ == "__main__":
    sys.exit(get_platform_error() or 0)
