"""Shows calls in torch's profiler, from their start to their end."""

import threading
from typing import Any

import torch

from hocket._torch.work import Work

is_on = torch.autograd._profiler_enabled


def begin(title: str, calls: list[tuple[Any, Any]]) -> Any:
    inputs = [
        tensor
        for source, _ in calls
        for tensor in (source if isinstance(source, list) else [source])
        if tensor is not None
    ]
    return torch.autograd._record_function_with_args_enter(f"hocket:{title}", *inputs)


def end_with(work: Work, span: Any) -> None:
    ended = torch.futures.Future()
    torch.ops.profiler._call_end_callbacks_on_jit_fut._RecordFunction(span, ended)

    def end(error: Exception | None) -> None:
        # Only a span that ends on another thread is taken to overlap with the program's own.
        thread = threading.Thread(target=ended.set_result, args=[None])
        thread.start()
        thread.join()

    work.when_ended(end)
