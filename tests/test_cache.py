import os

from collector.cache import Cache


def filler(made):
    return lambda folder: made.append((folder / "data").write_bytes(b"x" * 1000))


def test_an_entry_is_made_once_and_again_when_damaged(tmp_path):
    cache, made = Cache(tmp_path, 10**6), []
    folder = cache.get("a-1", filler(made))
    cache.get("a-1", filler(made))
    assert len(made) == 1
    (folder / "data").write_bytes(b"y" * 1000)
    assert (cache.get("a-1", filler(made)) / "data").read_bytes() == b"x" * 1000


def test_what_was_used_longest_ago_goes_first(tmp_path):
    cache = Cache(tmp_path, 2500)
    for number in range(3):
        os.utime(cache.get(f"a-{number}", filler([])), (number, number))
    cache.find("a-0")
    cache.trim()
    assert [cache.find(f"a-{number}") is not None for number in range(3)] == [True, False, True]
