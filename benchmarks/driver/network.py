"""Hosts behind a switch with shallow buffers, and the least that a call must send through it."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from cluster import HERE, NETWORK, Cluster, make_cluster

from .contenders import Contender

MOST_HOSTS = 250
Variables = dict[str, str]


@dataclass(frozen=True)
class Shape:
    name: str
    host_of: tuple[int, ...]  # By rank.

    @staticmethod
    def parse(text: str) -> "Shape":
        """From "8", "4x2", "4x2-dealt" or "3+2+1"."""
        name = text.lower().replace(" ", "")
        if even := re.fullmatch(r"(\d{1,3})(?:x(\d{1,3})(-dealt)?)?", name):
            hosts, each = int(even[1]), int(even[2] or 1)
            ranks = [rank % hosts if even[3] else rank // each for rank in range(hosts * each)]
        elif re.fullmatch(r"[1-9]\d{0,2}(\+[1-9]\d{0,2})+", name):
            ranks = [host for host, each in enumerate(name.split("+")) for _ in range(int(each))]
        else:
            ranks = []
        if not 2 <= len(set(ranks)) <= MOST_HOSTS:
            raise ValueError(
                f'got "{text}", expected 2 to {MOST_HOSTS} hosts, as in 8, 4x2, 4x2-dealt or 3+2+1'
            )
        return Shape(name, tuple(ranks))

    @property
    def ranks(self) -> int:
        return len(self.host_of)

    @property
    def hosts(self) -> int:
        return max(self.host_of) + 1

    def least_bytes(self, operation: str, size: int) -> float:
        """Through the busiest port, one way. `size` is that of a rank's larger buffer."""
        shares = [count / self.ranks for count in Counter(self.host_of).values()]
        if operation == "all_reduce":
            return 2 * size * (self.hosts - 1) / self.hosts
        if operation in ("all_gather", "reduce_scatter"):
            return size * (1 - min(shares))
        if operation in ("gather", "scatter"):  # The root moves from call to call.
            return size * (1 - sum(share * share for share in shares))
        if operation == "all_to_all":
            return size * self.ranks * max(share * (1 - share) for share in shares)
        return size


@dataclass(frozen=True)
class Wiring:
    bits_per_second: float
    buffer_bytes: int
    round_trip_seconds: float
    congestion: str


@contextmanager
def make_network(hosts: int, wiring: Wiring, build: Path) -> Iterator[Cluster]:
    # The burst lasts a few milliseconds at any rate, which is what the kernel's timers need.
    burst = max(32 << 10, round(wiring.bits_per_second / 8 / 500))
    shaping = (
        f"root tbf rate {wiring.bits_per_second:.0f}bit burst {burst} limit {wiring.buffer_bytes}"
    )
    steps, route = [], "dev eth0"
    if wiring.round_trip_seconds > 0:
        delay = round(wiring.round_trip_seconds / 2 * 1e6)
        route = f"via {NETWORK}.254 dev eth0 onlink"
        steps += [
            "sysctl -qw net.ipv4.ip_forward=1 net.ipv4.conf.all.rp_filter=0",
            "sysctl -qw net.ipv4.conf.default.rp_filter=0",
            f"ip address add {NETWORK}.254/24 dev switch",
            "ip tuntap add delay mode tun",
            f"nice -n -10 {build}/bin/race_delay_line delay {delay} >/dev/null 2>&1 &",
            "ip link set delay up txqueuelen 10000",
            "ip rule add iif switch table 100",
            "ip route add default dev delay table 100",
        ]
    route += f" congctl {wiring.congestion}"
    with make_cluster(hosts) as cluster:
        for host in cluster.addresses:
            steps += [
                f"tc qdisc add dev {host} {shaping}",
                f"tc -netns {host} qdisc add dev eth0 {shaping}",
                f"ip -netns {host} route replace {NETWORK}.0/24 {route}",
                f"ip netns exec {host} sysctl -qw net.ipv4.tcp_no_metrics_save=1",
            ]
        cluster.run(None, "sh", "-ec", "\n".join(steps))
        yield cluster


def spread(cluster: Cluster, shape: Shape, launcher: Path, variables: Variables) -> list[str]:
    """The start of a command line that runs the rest of it as each rank, on that rank's host."""
    hosts = list(cluster.addresses.items())
    branches = []
    for rank, index in enumerate(shape.host_of):
        host, address = hosts[index]
        command = cluster.command(host, '"$@"', RACE_ADDRESS=address, **variables)
        branches.append(f"{rank}) exec {' '.join(command)} ;;")
    # The launcher's variables say that all ranks share a host, which is no longer so.
    start = "export MASTER_ADDR=node0 GLOO_SOCKET_IFNAME=eth0; unset LOCAL_WORLD_SIZE"
    script = "\n".join([start, "case $RANK in", *branches, "esac"])
    # Gloo's network thread spins on a lock of the caller's, so it must not preempt that.
    batch = ["chrt", "--batch", "0"]
    return [*batch, str(launcher), "run", "-n", str(shape.ranks), "sh", "-c", script, "sh"]


def spread_by_open_mpi(
    cluster: Cluster, shape: Shape, contender: Contender, variables: Variables
) -> list[str]:
    # btl_tcp_links does not help version 4.1 on a capped link: 4 gains nothing, and 8 hangs.
    settings = {
        "plm_rsh_agent": str(HERE / "rsh"),
        "pml": "ob1",
        "btl": "self,vader,tcp",
        "btl_tcp_if_include": "eth0",
        "mpi_yield_when_idle": "1",
        "rmaps": "seq",
    }
    hosts = cluster.folder / "ranks"
    hosts.write_text("".join(f"node{host}\n" for host in shape.host_of))
    return cluster.command(
        "node0",
        contender.launcher,
        *("--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "-x", "RACE_FOLDER"),
        *(word for setting in settings.items() for word in ("--mca", *setting)),
        *("--hostfile", hosts, "-n", shape.ranks, "env"),
        *(f"{name}={value}" for name, value in variables.items()),
    )
