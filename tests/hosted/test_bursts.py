"""A burst of requests for one account, in a web process that serves others too."""

import asyncio
import threading

from hosted import bursts
from plumbing.database import in_shared_thread


def test_another_accounts_request_passes_a_burst():
    served = []

    async def request(account, number):
        await bursts.take_turn(account)
        served.append((account, number))

    async def main():
        await asyncio.gather(*(request("busy", number) for number in range(200)), request("quiet", 0))

    asyncio.run(main())
    assert served.pop(bursts.REQUESTS_PER_PASS) == ("quiet", 0)
    assert served == [("busy", number) for number in range(200)]


def test_callers_that_hang_up_leave_their_turns_to_the_rest():
    async def main():
        requests = [asyncio.create_task(bursts.take_turn("busy")) for _ in range(200)]
        await asyncio.sleep(0)
        for request in requests[:-1]:
            request.cancel()
        _, waiting = await asyncio.wait(requests, timeout=10)
        return waiting

    assert not asyncio.run(main())


def test_requests_share_a_load_that_is_under_way_even_if_the_first_hangs_up():
    loaded = []
    may_end = threading.Event()

    def load(name):
        may_end.wait(10)
        loaded.append(name)
        return name.upper()

    async def main():
        first, *rest = [asyncio.create_task(in_shared_thread(load, name)) for name in "aaab"]
        await asyncio.sleep(0)
        first.cancel()
        may_end.set()
        return [*await asyncio.gather(*rest), await in_shared_thread(load, "a")]

    assert asyncio.run(main()) == ["A", "A", "B", "A"]
    assert sorted(loaded) == ["a", "a", "b"]
