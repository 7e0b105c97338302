"""Random ids for the path of a call.

`uuid.uuid4` asks the system each time and lets go of the interpreter's lock meanwhile, which in a busy process costs a
switch of threads.
"""

import os
from uuid import UUID

_unused: list[bytes] = []
os.register_at_fork(after_in_child=_unused.clear)


def uuid4() -> UUID:
    try:
        return UUID(bytes=_unused.pop(), version=4)
    except IndexError:
        block = os.urandom(4096)
        _unused.extend(block[start : start + 16] for start in range(0, len(block), 16))
        return uuid4()
