import pytest

from reconciler.caches import cache_folder

pytest.register_assert_rewrite("tests.upgrade.shop")
from tests.upgrade.release import Release  # noqa: E402
from tests.upgrade.shop import Shop  # noqa: E402


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    return Release(tmp_path_factory.mktemp("release"), cache_folder("programs").resolve())


@pytest.fixture
def shop(release, site, remote, start):
    """Release 0.1.0 has deployed its first commit, and autoscalers have raised its counts."""
    return Shop(site, remote, release, start)
