"""The "hocket" backend of torch.distributed: a ProcessGroup on top of the Python API."""
