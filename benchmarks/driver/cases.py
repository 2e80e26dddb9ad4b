"""What is raced, and what hocket aims for."""

from dataclasses import dataclass, replace

KIB = 1 << 10
MIB = 1 << 20
SIZES = (8, KIB, 64 * KIB, MIB, 16 * MIB, 64 * MIB)


@dataclass(frozen=True)
class Workload:
    """One operation on one kind of buffer."""

    operation: str = "all_reduce"
    dtype: str = "float32"
    offset: int = 0
    shared: bool = False
    size_factor: int = 1
    elements_short: int = 0

    @property
    def element_size(self) -> int:
        return 4 if self.dtype == "float32" else 2

    def count(self, size: int) -> int:
        """The elements in one rank's part, in the column for `size` bytes."""
        return max(1, size * self.size_factor // self.element_size - self.elements_short)


@dataclass(frozen=True)
class Case:
    """A table of the race. Its ratios are the rival's time per byte over ours."""

    name: str
    title: str
    ours: Workload = Workload()
    ranks: int = 2
    sizes: tuple[int, ...] = SIZES
    tcp: bool = False
    busy_loops: int = 0  # Processes that want the same cores all the time.
    on_gloo: bool = False  # Whether hocket runs on its Gloo channel.
    on_fabric: bool = False  # Whether both use the tcp provider of the rival's libfabric.
    through_mpi: bool = False  # Whether hocket is the library under MPICH's contender.
    only_rival: str = ""
    # If set, the rival is hocket's own plain all_reduce and not the fastest peer.
    against_plain: bool = False
    mean_target: float | None = None
    floor_target: float | None = None
    most_extra_microseconds: float | None = None

    @property
    def theirs(self) -> Workload:
        return Workload() if self.against_plain else replace(self.ours, shared=False)


def _variant(name: str, title: str, ours: Workload, sizes: tuple[int, ...], floor: float) -> Case:
    return Case(name, title, ours, sizes=sizes, against_plain=True, floor_target=floor)


CASES = (
    Case("all_reduce", "all_reduce", mean_target=1.8, floor_target=1.3),
    *(
        Case(f"ranks{ranks}", "all_reduce", ranks=ranks, mean_target=2.7, floor_target=1.5)
        for ranks in (4, 8)
    ),
    Case(
        "shared",
        "all_reduce on shared_empty (peers on ordinary memory)",
        Workload(shared=True),
        sizes=SIZES[2:],
        mean_target=3.0,
        floor_target=2.0,
    ),
    Case("tcp", "all_reduce over TCP", tcp=True, mean_target=1.4, floor_target=1.1),
    Case(
        "fabric",
        "all_reduce over libfabric's tcp provider",
        sizes=SIZES[2:],
        on_fabric=True,
        only_rival="mpich",
        floor_target=1.0,
    ),
    Case(
        "busy",
        "all_reduce beside two busy loops",
        ranks=4,
        sizes=SIZES[:-1],
        busy_loops=2,
        mean_target=5.0,
        floor_target=1.0,
    ),
    Case(
        "gloo_channel",
        "all_reduce on the Gloo channel against direct Gloo",
        sizes=SIZES[3:],
        on_gloo=True,
        only_rival="gloo",
        floor_target=1 / 1.1,
    ),
    Case("mpi", "MPI_Allreduce on hocket's libmpi", through_mpi=True, mean_target=1.5),
    Case(
        "mpi_layer",
        "MPI_Allreduce on hocket's libmpi against all_reduce",
        sizes=SIZES[1:],
        through_mpi=True,
        against_plain=True,
        floor_target=1 / 1.1,
    ),
    Case(
        "mpi_ping_pong",
        "MPI_Send and MPI_Recv on hocket's libmpi",
        Workload("ping_pong"),
        through_mpi=True,
    ),
    *(
        Case(name, name, Workload(name), mean_target=1.4, floor_target=1.0)
        for name in ("broadcast", "gather", "scatter", "all_gather", "reduce_scatter", "all_to_all")
    ),
    Case(
        "ping_pong",
        "send and recv, one round trip",
        Workload("ping_pong"),
        mean_target=1.4,
        floor_target=1.0,
    ),
    *(
        _variant(dtype, f"{dtype} all_reduce against float32", Workload(dtype=dtype), SIZES, 0.7)
        for dtype in ("bfloat16", "float16")
    ),
    Case(
        "deepspeed",
        "bfloat16 all_reduce against DeepSpeed's kernel",
        Workload(dtype="bfloat16"),
        only_rival="deepspeed",
        mean_target=1.5,
        floor_target=1.2,
    ),
    Case(
        "async",
        "all_reduce_async then wait, against the blocking call",
        Workload("all_reduce_async"),
        sizes=(8,),
        against_plain=True,
        most_extra_microseconds=1.0,
    ),
    _variant("odd", "all_reduce of one element less", Workload(elements_short=1), SIZES[1:], 0.7),
    _variant("unaligned", "all_reduce at an odd address", Workload(offset=1), SIZES, 0.7),
    *(Case(f"ranks{ranks}", "all_reduce", ranks=ranks, floor_target=1.0) for ranks in (3, 5, 6)),
    _variant(
        "huge", "all_reduce of ten times as much", Workload(size_factor=10), SIZES[5:], 1 / 1.2
    ),
)


def describe_size(size: int) -> str:
    for unit, name in ((MIB, "MiB"), (KIB, "KiB")):
        if size % unit == 0:
            return f"{size // unit} {name}"
    return f"{size} B"
