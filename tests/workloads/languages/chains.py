"""chains.py CASE [SECONDS]: spends its time under one known chain of Python calls."""

import asyncio
import mmap
import os
import sys
import threading
import time
import zlib

SECONDS = float(sys.argv[2]) if len(sys.argv) > 2 else 0.3


def hot(seconds=SECONDS):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        for number in range(5000):  # the hot line
            pass


def inner():
    hot()


def nested():
    inner()


class Shape:
    def __init__(self, seconds):
        if seconds:
            self.area()

    def area(self):
        hot()


def methods():
    # The first calls let the interpreter specialise the last.
    for seconds in [0] * 100 + [SECONDS]:
        Shape(seconds)


def produce():
    yield hot()


def relay():
    yield from produce()


def generators():
    for _ in relay():
        pass


async def fetch():
    await asyncio.sleep(0)
    hot()


async def serve():
    await fetch()


def coroutines():
    asyncio.run(serve())


def left():
    hot(SECONDS / 2)


def right():
    hot(SECONDS / 2)


def threads():
    workers = [threading.Thread(target=target) for target in (left, right)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()


def recursion(depth=200):
    return recursion(depth - 1) if depth > 1 else hot()


def compress():
    data = os.urandom(1 << 19)
    end = time.thread_time() + SECONDS
    while time.thread_time() < end:
        zlib.compress(data)


def released():
    """zlib runs without the GIL, which another thread holds meanwhile."""
    worker = threading.Thread(target=compress)
    worker.start()
    hot()
    worker.join()


def key(item):
    hot()


def callback():
    sorted([1], key=key)


def größe_函数():
    hot()


def unicode():
    größe_函数()


def forked():
    if os.fork() == 0:
        inner()
        os._exit(0)
    os.wait()


def under_even():
    hot(0.002)


def under_odds():
    hot(0.002)


def reused():
    """Two functions are made and freed in turn, so each gets the other's addresses."""
    for turn in range(int(SECONDS / 0.002)):
        kind = ("even", "odds")[turn % 2]
        scope = {"call": globals()["under_" + kind]}
        source = f"def made_{kind}(): call()\nmade_{kind}()"
        exec(compile(source, kind + ".py", "exec"), scope)
        scope.clear()


def touch():
    with mmap.mmap(-1, 4000 * mmap.PAGESIZE) as memory:
        for offset in range(0, len(memory), mmap.PAGESIZE):
            memory[offset] = 1


def half():
    hot(SECONDS * 0.5)


def third():
    hot(SECONDS * 0.3)


def fifth():
    hot(SECONDS * 0.2)


def shares():
    half()
    third()
    fifth()


def count(depth, turns):
    if depth:
        return count(depth - 1, turns)
    for number in range(turns):
        pass


def fixed():
    """Does a fixed amount of work, 20 calls deep and split 5:3:2, and says how long it took."""
    print("ready", flush=True)
    start = time.monotonic()
    for _ in range(int(SECONDS * 100)):
        fixed_half(), fixed_third(), fixed_fifth()
    print("took", time.monotonic() - start)


def fixed_half():
    count(20, 400000)


def fixed_third():
    count(20, 240000)


def fixed_fifth():
    count(20, 160000)


globals()[sys.argv[1]]()
