"""Hosts on one switch, made of namespaces. They have no way out, and die with their maker."""

import json
import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

HERE = Path(__file__).resolve().parent
NETWORK = "10.77.0"
LAUNCHER_VARIABLES = ("HOCKET_", "OMPI_", "PMI", "SLURM_", "TORCHELASTIC_", "MASTER_", "LOCAL_")

Word = str | int | Path


def addresses_of(hosts: int) -> dict[str, str]:
    return {f"node{host}": f"{NETWORK}.{host + 1}" for host in range(hosts)}


ADDRESSES = addresses_of(2)


class NotAllowedError(Exception):
    """This user may not make namespaces."""


class Cluster:
    def __init__(self, holder: int, folder: Path, hosts: int) -> None:
        self.folder = folder
        self.addresses = addresses_of(hosts)
        user = [] if os.geteuid() == 0 else ["--user", "--preserve-credentials"]
        self._enter = ["nsenter", f"--target={holder}", *user, "--mount", "--net", "--uts"]
        self._enter += [f"--pid=/proc/{holder}/ns/pid_for_children", f"--wd={folder}"]
        self._environment = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(LAUNCHER_VARIABLES) and name not in ("RANK", "WORLD_SIZE")
        }
        self._environment["PATH"] += ":/usr/sbin:/sbin"
        self._environment.update(HOCKET_TIMEOUT="60", TMPDIR=str(folder), HOME=str(folder))

    def command(self, host: str | None, *words: Word, **variables: Word) -> list[str]:
        """The command line that runs `words` on `host`, or with None in no host's network."""
        settings = [f"{name}={value}" for name, value in variables.items()]
        on_host = [str(HERE / "on"), host] if host else []
        path = f"PATH={self._environment['PATH']}"
        return [*self._enter, "env", path, *on_host, "env", *settings, *map(str, words)]

    def start(self, host: str | None, *words: Word, **variables: Word) -> subprocess.Popen[str]:
        return subprocess.Popen(
            self.command(host, *words, **variables),
            env=self._environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def run(self, host: str | None, *words: Word, **variables: Word) -> str:
        return finish(self.start(host, *words, **variables))

    def bytes_sent(self, host: str, device: str = "eth0") -> int:
        link = json.loads(self.run(host, "ip", "-json", "-stats", "link", "show", device))
        return int(link[0]["stats64"]["tx"]["bytes"])

    def wire_up(self) -> None:
        names = "".join(f"{address} {host}\n" for host, address in self.addresses.items())
        (self.folder / "hosts").write_text(f"127.0.0.1 localhost\n{names}")
        steps = [
            "mount --types tmpfs none /run",
            f"mount --bind {self.folder}/hosts /etc/hosts",
            "ip link add switch up type bridge",
        ]
        for host, address in self.addresses.items():
            steps.append(f"ip netns add {host}")
            steps.append(f"ip link add {host} up master switch type veth peer eth0 netns {host}")
            steps.append(f"ip -netns {host} address add {address}/24 dev eth0")
            steps.extend(f"ip -netns {host} link set {link} up" for link in ("lo", "eth0"))
        self.run(None, "sh", "-ec", "\n".join(steps))


def finish(*processes: subprocess.Popen[str]) -> str:
    """Waits for the processes, which must succeed, and returns their output."""
    output = "".join(process.communicate(timeout=180)[0] for process in processes)
    if any(process.returncode != 0 for process in processes):
        raise RuntimeError(f"statuses {[process.returncode for process in processes]}:\n{output}")
    return output


@contextmanager
def make_cluster(hosts: int = 2) -> Iterator[Cluster]:
    # The shell is process 1 there, so when its input closes the kernel ends all that is inside.
    user = [] if os.geteuid() == 0 else ["--map-root-user"]
    spaces = ["--net", "--uts", "--pid", "--fork", "--kill-child", "--mount-proc"]
    with (
        tempfile.TemporaryDirectory(prefix="hocket-") as folder,
        subprocess.Popen(
            ["unshare", *user, *spaces, "bash", "-c", "echo ready; read -r"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        ) as holder,
    ):
        assert holder.stdout is not None
        if (line := holder.stdout.readline().strip()) != "ready":
            raise NotAllowedError(line)
        cluster = Cluster(holder.pid, Path(folder), hosts)
        cluster.wire_up()
        yield cluster
