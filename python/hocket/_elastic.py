"""Jobs that heal."""

import contextlib
import os
import sys
from collections.abc import Iterator, MutableMapping
from types import TracebackType
from typing import Any

from hocket._errors import Error
from hocket._init import init
from hocket._native import Communicator, Keeper, Occasion
from hocket._state import State


class _OwnWorld:
    """The ranks of a job that has no process group of torch's."""

    def __init__(self, options: dict[str, Any]) -> None:
        self.communicator = init(**options)

    def move_to(self, communicator: Communicator) -> None:
        self.communicator = communicator

    def adapt(self, objects: list[Any]) -> None:
        pass

    def explain(self, error: Exception) -> Exception:
        return error

    def leave(self, is_failing: bool) -> None:
        self.communicator._close(is_failing)


def _open_world(options: dict[str, Any]) -> Any:
    if "hocket._torch.group" in sys.modules:
        from hocket._torch.elastic import default_world

        if world := default_world(options):
            return world
    return _OwnWorld(options)


class Elastic:
    """A job that goes on when ranks are lost, and takes new ones in.

        with hocket.Elastic(state) as job:
            while state["step"] < last:
                with job.step() as world:
                    ...
                    state["step"] += 1

    `state` is a dict of arrays, things that pickle, and objects with `state_dict()` and
    `load_state_dict()`. It is the same on every rank and changes only inside steps, which also
    hold all calls on the job's ranks. On entry every rank gets rank 0's, and a newcomer the job's.
    `options` are those of `init`. If torch's default group is hocket's, that is the job.
    """

    def __init__(
        self, state: MutableMapping[Any, Any], *, keep_every: int = 1, **options: Any
    ) -> None:
        if not isinstance(state, MutableMapping):
            raise TypeError(f"hocket: `state` is a {type(state).__name__}, expected a dict")
        if not isinstance(keep_every, int) or keep_every < 1:
            raise ValueError(f"hocket: `keep_every` is {keep_every!r}, expected 1 or more")
        self._entries, self._keep_every, self._options = state, keep_every, options
        self._keeper = Keeper()
        self._why_no_step: str | None = "the job has not been entered by `with`"
        self._is_torn = False
        self._world: Any = None

    @property
    def world(self) -> Communicator:
        """The present ranks. Any step may put another group in its place."""
        if self._world is None:
            raise ValueError(f"hocket: {self._why_no_step}")
        communicator: Communicator = self._world.communicator
        return communicator

    def __enter__(self) -> "Elastic":
        if self._world is not None:
            raise ValueError("hocket: an Elastic can be entered only once")
        self._state = State(self._entries)
        self._world = _open_world(self._options)
        try:
            if Keeper.begin(self.world):
                self._keep()
            else:  # Or a job that this rank starts would ask to join, too.
                os.environ.pop("HOCKET_INIT_METHOD", None)
            self._regroup(Occasion.start)
        except BaseException:
            self._leave(is_failing=True)
            raise
        self._why_no_step = None
        return self

    @contextlib.contextmanager
    def step(self) -> Iterator[Communicator]:
        """A step happens whole or not at all. Leaving it keeps a copy of the state and takes
        newcomers in. If a rank was lost, the error is swallowed and the state becomes the newest
        whole copy instead."""
        if self._why_no_step:
            raise ValueError(f"hocket: {self._why_no_step}")
        self._why_no_step = "steps cannot nest, nor follow one that has raised an error"
        self._is_torn = True
        try:
            yield self.world
            newcomers = self.world.newcomers()  # Which also proves that all have got this far.
        except Exception as error:
            if not self._has_lost_rank(error):
                raise
            newcomers = None
        if newcomers is None:
            self._regroup(Occasion.loss)
        elif self._keeper.count_step() >= self._keep_every or newcomers:
            self._keep()
            if newcomers:
                self._regroup(Occasion.newcomers)
        self._why_no_step, self._is_torn = None, False

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        """Waits until all have finished, since they may yet need this rank's state."""
        is_failing = error.code not in (0, None) if isinstance(error, SystemExit) else bool(kind)
        try:
            if is_failing and not self._is_torn:
                self.world.abort()  # Nobody would do again what this rank was doing.
            elif not is_failing:
                is_failing = True
                if self._is_torn and not kind:
                    raise ValueError(
                        "hocket: the job was left after a step that had raised an error, so "
                        "its state may be torn"
                    )
                if not self._is_torn:
                    self._await_everyone()
                    is_failing = False
        finally:
            self._leave(is_failing)

    def _await_everyone(self) -> None:
        self._keeper.check_last_step_stands()
        if self._keeper.is_behind():
            self._keep()
        while not Keeper.have_all_finished(self.world):
            self._world.move_to(self._keeper.regroup(self.world, Occasion.loss)[0])

    def _leave(self, is_failing: bool) -> None:
        self._why_no_step = "the job has ended"
        try:
            self._world.leave(is_failing)
        except Error as error:
            if not is_failing and error.code not in ("peer_failed", "timeout"):
                raise

    def _has_lost_rank(self, error: Exception) -> bool:
        error = self._world.explain(error)
        text = str(error).encode(errors="backslashreplace").decode()
        return Keeper.has_lost_rank(self.world, str(getattr(error, "code", "")), text)

    def _keep(self) -> None:
        self._keeper.keep(self.world, self._state.save())

    def _regroup(self, occasion: Occasion) -> None:
        communicator, must_restore = self._keeper.regroup(self.world, occasion)
        self._world.move_to(communicator)
        if must_restore:
            self._state.restore(self._keeper.parts())
        self._world.adapt(self._state.objects())
