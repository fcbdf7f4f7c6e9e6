"""Results kept on disk and in memory. Any of them may vanish, and a cache that cannot be written is no error."""

import logging
import os
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Generic, TypeVar
from weakref import WeakValueDictionary

import msgspec

import reconciler
from reconciler.caches import cache_folder
from reconciler.model.objects import canonical, digest
from reconciler.source.limits import MIB

T = TypeVar("T")

_DISK_BYTES = 1024 * MIB
_DISK_FILES = 5000

log = logging.getLogger(__name__)


@cache
def _code() -> str:
    """Return a digest of our own code, so that one version of it never trusts what another one parsed."""
    package, contents = os.path.dirname(reconciler.__file__), []
    for layer in ("source", "kube", "model"):
        for folder, folders, names in os.walk(os.path.join(package, layer)):
            folders[:] = sorted(set(folders) - {"__pycache__"})
            for name in sorted(names):
                with open(os.path.join(folder, name), "rb", buffering=0) as file:
                    contents.append(file.read())
    return digest(b"".join(contents))


def _file(key: object) -> Path:
    return cache_folder("results") / digest(canonical([_code(), key]))


def load(key: object, shape: type[T]) -> T | None:
    try:
        file = _file(key)
        value = msgspec.msgpack.decode(file.read_bytes(), type=shape)
        file.touch()
    except (OSError, ValueError):
        return None
    return value


def store(key: object, value: object) -> None:
    try:
        file = _file(key)
        # One new file in sixteen, since a sweep looks at every file and a first run may store hundreds.
        if file.name.startswith("0") and not file.exists():
            _make_room(file.parent)
        draft = file.with_suffix(f".{os.urandom(6).hex()}")
        draft.write_bytes(msgspec.msgpack.encode(value))
        draft.replace(file)
    except OSError as error:
        log.debug("Cannot write the cache: %s", error)


def _make_room(results: Path) -> None:
    total = 0
    with suppress(FileNotFoundError), os.scandir(results) as files:
        for count, file in enumerate(sorted(files, key=lambda file: -file.stat().st_mtime)):
            total += file.stat().st_size
            if total > _DISK_BYTES or count >= _DISK_FILES:
                os.unlink(file)


class Recent(Generic[T]):
    """The most recently used values, up to a total weight. The newest stays whatever it weighs."""

    def __init__(self, capacity: int) -> None:
        self._room = capacity
        self._values: OrderedDict[Hashable, tuple[T, int]] = OrderedDict()
        self._lock = threading.Lock()
        self._making: WeakValueDictionary[Hashable, threading.Semaphore] = WeakValueDictionary()

    def once(self, key: Hashable, make: Callable[[], T]) -> T:
        """Return the value, which only one of the threads that ask at the same time has to make."""
        with self._lock:
            making = self._making.setdefault(key, threading.Semaphore())
        with making:
            known = self.get(key)
            return self.put(key, make()) if known is None else known

    def get(self, key: Hashable) -> T | None:
        with self._lock:
            if key not in self._values:
                return None
            self._values.move_to_end(key)
            return self._values[key][0]

    def put(self, key: Hashable, value: T, weight: int = 1) -> T:
        with self._lock:
            if key in self._values:
                self._room += self._values.pop(key)[1]
            self._values[key] = value, weight
            self._room -= weight
            while self._room < 0 and len(self._values) > 1:
                self._room += self._values.popitem(last=False)[1][1]
        return value
