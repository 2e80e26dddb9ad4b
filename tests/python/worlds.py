import functools

import hocket
from forking import fork_ranks


def meet(rank, size, folder, **options):
    options = {"timeout": 20, **options}
    return hocket.init(
        init_method=f"file://{folder}/meeting", rank=rank, world_size=size, **options
    )


def in_world(size, killed=(), **options):
    """Runs `test(world, folder)` on each of `size` ranks."""

    def decorate(test):
        def body(rank, folder):
            with meet(rank, size, folder, **options) as world:
                test(world, folder)

        @functools.wraps(test)
        def run():
            fork_ranks(size, body, killed)

        del run.__wrapped__  # Or pytest would look for fixtures of those names.
        return run

    return decorate
