"""People's actions under faults. `docs/faults.md` lists the invariants; `--sequences` says which seeds are played."""

import os
import pkgutil
from collections import Counter

import pytest

from tests.faults.guards import GUARDS
from tests.faults.play import Player
from tests.faults.script import Script, script_of

pytestmark = [
    pytest.mark.xdist_group("faults"),
    # Python's ssl module leaks a socket whose peer dies during the handshake.
    pytest.mark.filterwarnings("ignore:unclosed <ssl.SSLSocket:ResourceWarning"),
]

_FOR_EACH_PLAYER = 240
"""Sequences leave their namespaces behind, so the sandboxes are replaced after this many."""


@pytest.fixture(scope="module")
def new_player(own_sandboxes, programs, pytestconfig):
    return lambda: Player(own_sandboxes, pytestconfig.getoption("at_once"))


@pytest.fixture(scope="module")
def player(new_player):
    with new_player() as started:
        yield started


def test_the_invariants_hold_under_faults(new_player, tmp_path, pytestconfig):
    first, _, last = pytestconfig.getoption("sequences").rpartition("-")
    seeds, results, began = range(int(first or 0), int(last)), {}, os.times()
    assert seeds, "--sequences names no seed. Its end is left out, so 7-8 plays seed 7."
    for start in range(0, len(seeds), _FOR_EACH_PLAYER):
        with new_player() as player:
            results |= player.play([script_of(seed) for seed in seeds[start : start + _FOR_EACH_PLAYER]], tmp_path)
    *processor, wall = ((now - before) / len(seeds) for now, before in zip(os.times(), began, strict=True))
    print(f"{len(seeds)} sequences, each {wall:.1f} s of wall time and {sum(processor):.1f} s of processor time")
    tally = sum((result.tally for result in results.values()), Counter())
    for heading in ("part", "action", "fault", "green"):
        print(f"{heading}s:", ", ".join(f"{name} {n}" for (kind, name), n in sorted(tally.items()) if kind == heading))
    assert {seed: result.violations for seed, result in results.items() if result.violations} == {}


@pytest.mark.parametrize("name", GUARDS)
def test_each_guard_is_still_in_the_product(name):
    for found in map(pkgutil.resolve_name, GUARDS[name].breaks):
        assert callable(found) or isinstance(found, property)


@pytest.mark.parametrize("name", GUARDS)
def test_breaking_a_guard_breaks_its_invariant(player, tmp_path, name):
    guard = GUARDS[name]

    def breaks(seed):
        script = Script(seed, guard.writer, guard.parts, tuple((action, None) for action in guard.actions), name)
        violations = player.play([script], tmp_path, f"guard-{list(GUARDS).index(name)}")[seed].violations
        assert all(invariant for invariant, _ in violations), "The broken guard no longer fits the product."
        return any(invariant == guard.invariant and guard.sign in what for invariant, what in violations)

    assert any(map(breaks, range(4)))
