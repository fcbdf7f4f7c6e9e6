"""Which tests are quick, the order in which workers get them, and the seeds of the random ones."""

import pytest

_SLOW_FIXTURES = {"sandbox", "own_sandboxes", "programs"}
"""Every other fixture that needs a cluster, Gitea or a download uses one of these."""
_SEED_FIXTURES = ("random_seed", "sandbox_seed")


def pytest_addoption(parser):
    parser.addoption("--seed", type=int, default=0, help="the first seed of the random tests")
    parser.addoption("--seeds", type=int, default=1, help="how many seeds each random test runs")
    parser.addoption("--kill-every", type=int, default=12, help="kill a sync after every Nth write, in turn")
    parser.addoption(
        "--beside-kubectl", action="store_true", help="on the real node, apply each release with kubectl too"
    )
    parser.addoption(
        "--sequences", default="30-32", help="the seeds of the fault test: N for the first N, or FROM-UNTIL"
    )
    parser.addoption("--at-once", type=int, default=12, help="how many fault sequences are played side by side")


def pytest_generate_tests(metafunc):
    first = metafunc.config.getoption("seed")
    for name in _SEED_FIXTURES:
        if name in metafunc.fixturenames:
            metafunc.parametrize(name, range(first, first + metafunc.config.getoption("seeds")))


def pytest_terminal_summary(terminalreporter, config):
    terminalreporter.write_line(f"Random tests played --seed {config.getoption('seed')}")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        if _SLOW_FIXTURES.intersection(item.fixturenames):
            item.add_marker("slow")
    if hasattr(config, "workerinput"):
        items.sort(key=_turn)


def _turn(item):
    """Long tests go first and quick ones last, so that no worker is left running alone at the end."""
    if item.get_closest_marker("long") or "own_sandboxes" in item.fixturenames:
        return 0
    return 1 if "sandbox" in item.fixturenames else 2
