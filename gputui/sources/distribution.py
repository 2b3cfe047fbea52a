"""Which family of Linux distributions this is."""

import platform


def family() -> str:
    """`ubuntu`, `debian`, `fedora`, `arch`, or empty for any other."""
    try:
        release = platform.freedesktop_os_release()
    except OSError:
        return ""
    names = [release.get("ID", ""), *release.get("ID_LIKE", "").split()]
    return next((name for name in names if name in ("ubuntu", "debian", "fedora", "arch")), "")
