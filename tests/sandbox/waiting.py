import time


def eventually(check):
    """The first true result of `check`."""
    deadline = time.monotonic() + 90
    while not (result := check()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return result
