"""Plays many sequences side by side, on two sandboxes that they share."""

import shutil
import threading
import traceback
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from typing import NamedTuple

import httpx

from tests.faults.cluster import Cluster
from tests.faults.forks import Forks
from tests.faults.sequence import Sequence


class Result(NamedTuple):
    violations: list
    tally: Counter


class Meetings:
    """Where the sequences that share an outage wait for each other. One that has ended is not waited for."""

    def __init__(self, seeds):
        self._playing, self._arrived, self._held = set(seeds), defaultdict(set), set()
        self._changed = threading.Condition()

    def meet(self, seed, name, action):
        """Return once all have come, and one of them has called `action`."""
        with self._changed:
            self._arrived[name].add(seed)
            self._changed.wait_for(lambda: self._playing <= self._arrived[name])
            if name not in self._held:
                self._held.add(name)
                self._changed.notify_all()
                action()

    def leave(self, seed):
        with self._changed:
            self._playing.discard(seed)
            self._changed.notify_all()


class Player:
    def __init__(self, new_sandbox, at_once):
        self._new_sandbox, self._at_once = new_sandbox, at_once

    def __enter__(self):
        with ExitStack() as stack, ThreadPoolExecutor() as pool:
            self._forks = stack.enter_context(Forks())
            self._http = stack.enter_context(httpx.Client(trust_env=False, timeout=30))
            started = pool.map(lambda _: stack.enter_context(Cluster(self._new_sandbox())), range(2))
            self._clusters = dict(zip(("east", "west"), started, strict=True))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def play(self, scripts, folder, name="seed"):
        """Return each seed's result. An outage hits only sequences that drew it, so that any seed can be replayed."""
        groups, results = [[script for script in scripts if not script.outage]], {}
        for outage in sorted({script.outage for script in scripts} - {None}):
            sharing = [script for script in scripts if script.outage == outage]
            groups += [sharing[start : start + self._at_once] for start in range(0, len(sharing), self._at_once)]
        for group in groups:
            seeds = [script.seed for script in group]
            with ThreadPoolExecutor(self._at_once) as pool:
                played = pool.map(partial(self._one, folder, name, Meetings(seeds)), group)
                results |= zip(seeds, played, strict=True)
        return results

    def _one(self, folder, name, meetings, script):
        sequence = Sequence(script, folder / f"{name}-{script.seed}", partial(meetings.meet, script.seed))
        try:
            violations = sequence.play(self._clusters, self._forks, self._http)
        except Exception as error:
            sequence.tell(traceback.format_exc())
            violations = [(0, repr(error))]
        finally:
            meetings.leave(script.seed)
        if not violations:
            shutil.rmtree(sequence.folder, ignore_errors=True)
        (story := sequence.folder.with_suffix(".story")).write_text(
            "\n".join(map(str, [script, *violations, *sequence.story]))
        )
        print(f"{story} {sequence.seconds:.0f} s {violations[:3] or 'ok'}", flush=True)
        return Result(violations, sequence.tally)
