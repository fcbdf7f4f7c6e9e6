from reconciler.caches import cache_folder
from reconciler.source import cache


def test_memory_drops_the_least_recently_used_but_never_the_newest():
    recent = cache.Recent(10)
    for key in "ab":
        recent.put(key, key, 5)
    recent.get("a")
    recent.put("c", "c", 5)
    assert [recent.get(key) for key in "abc"] == ["a", None, "c"]
    recent.put("d", "d", 99)
    assert [recent.get(key) for key in "acd"] == [None, None, "d"]


def test_the_disk_cache_stays_bounded(monkeypatch):
    monkeypatch.setattr(cache, "_DISK_FILES", 10)
    for number in range(600):
        cache.store(number, number)
    assert len(list(cache_folder("results").iterdir())) < 400
    assert cache.load(599, int) == 599
