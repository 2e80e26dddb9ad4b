from types import TracebackType

import torch.distributed as dist

from hocket._errors import Error


def to_torch(error: Error) -> Exception:
    kind = NotImplementedError if error.code == "unsupported" else dist.DistBackendError
    translated: Exception = kind(str(error))
    vars(translated).update(code=error.code, ranks=error.ranks)
    return translated


class _TorchErrors:
    """Turns hocket's errors into torch's."""

    def __enter__(self) -> None:
        pass

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if isinstance(error, Error):
            raise to_torch(error) from None


torch_errors = _TorchErrors()
