"""Sharing a web process's event loop among accounts.

The loop serves requests in the order in which they came, so a burst of a thousand for one account would delay every
other account's by a second. Here only some of an account's requests go on in each pass of the loop.
"""

import asyncio
from weakref import WeakValueDictionary

REQUESTS_PER_PASS = 16

_places: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()


async def take_turn(account: str) -> None:
    places = _places.get(account)
    if places is None:
        places = _places[account] = asyncio.Semaphore(REQUESTS_PER_PASS)
    await places.acquire()
    asyncio.get_running_loop().call_soon(places.release)
