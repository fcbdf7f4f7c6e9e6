"""Where everything that we keep on local disk goes. Any of it may vanish."""

import os
from pathlib import Path


def cache_folder(name: str) -> Path:
    root = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")).absolute() / "reconciler"
    (root / name).mkdir(mode=0o700, parents=True, exist_ok=True)
    if root.stat().st_mode & 0o077:
        root.chmod(0o700)
    return root / name
