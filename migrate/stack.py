"""Room for the analysis, which recurses as deeply as the user's calls and expressions nest."""

import sys
import threading
from collections.abc import Callable

_RECURSION_LIMIT = 20_000
_STACK_BYTES = 256 * 2**20


def with_room_to_recurse[Result](work: Callable[[], Result]) -> Result:
    # A Future would do, but importing it takes a twentieth of a short run.
    results: list[Result] = []
    errors: list[BaseException] = []

    def run() -> None:
        try:
            results.append(work())
        except BaseException as error:
            errors.append(error)

    sys.setrecursionlimit(max(sys.getrecursionlimit(), _RECURSION_LIMIT))
    threading.stack_size(_STACK_BYTES)
    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    threading.stack_size(0)
    thread.join()
    if errors:
        raise errors[0]
    return results[0]
