import os
import re
import time
from pathlib import Path

import pytest
from cluster import ADDRESSES, NotAllowedError, make_cluster


def skip_unless_ci(reason):
    if os.environ.get("CI") == "true":
        pytest.fail(f"CI must run this test, which {reason}")
    pytest.skip(f"this test {reason}")


@pytest.fixture(scope="session")
def programs():
    default = Path(__file__).resolve().parents[2] / "build"
    return Path(os.environ.get("HOCKET_TEST_BUILD", default)).resolve() / "bin"


def cluster_or_skip():
    try:
        with make_cluster() as made:
            yield made
    except NotAllowedError as error:
        skip_unless_ci(f"needs namespaces ({error})")


cluster = pytest.fixture(cluster_or_skip, name="cluster")
lasting_cluster = pytest.fixture(cluster_or_skip, name="lasting_cluster", scope="session")


class Training:
    """The example, and what it gives on four ranks of one host."""

    def __init__(self, cluster, programs):
        self.command = [programs / "hocket_train", "--quick", "--epochs", 1]
        alone = cluster.run("node0", programs / "hocket", "run", "-n", 4, *self.command)
        [self._digest] = self._digests_in(alone)

    def check(self, output):
        assert self._digests_in(output) == [self._digest], output

    @staticmethod
    def _digests_in(output):
        return re.findall(r"weights digest (\w+), the same on all 4 ranks", output)


@pytest.fixture(scope="session")
def training(lasting_cluster, programs):
    return Training(lasting_cluster, programs)


@pytest.fixture(scope="session")
def slurm(lasting_cluster):
    """Starts a Slurm of two nodes, and gives a function that runs one of its commands."""
    if os.geteuid() != 0:
        skip_unless_ci("needs root to start Slurm")
    folder = lasting_cluster.folder
    settings = folder / "slurm.conf"
    settings.write_text(
        f"""
        ClusterName=test
        SlurmctldHost=node0
        AuthType=auth/none
        CredType=cred/none
        ProctrackType=proctrack/pgid
        TaskPlugin=task/none
        SlurmdParameters=config_overrides
        ReturnToService=2
        StateSaveLocation={folder}/state
        SlurmdSpoolDir={folder}/%n
        TmpFS={folder}/%n
        SlurmctldPidFile={folder}/slurmctld.pid
        SlurmdPidFile={folder}/%n.pid
        NodeName=node[0-1] CPUs=4
        PartitionName=all Nodes=ALL Default=YES
        """
    )
    # Nothing here uses cgroups, and naming this plug-in keeps slurmd from looking for them.
    (folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
    for host, daemon in [("node0", "slurmctld"), *((host, "slurmd") for host in ADDRESSES)]:
        log = folder / f"{host}-{daemon}.log"
        lasting_cluster.run(host, "sh", "-c", f"{daemon} -D >{log} 2>&1 &", SLURM_CONF=settings)

    def run(*words):
        return lasting_cluster.run("node0", *words, SLURM_CONF=settings)

    deadline = time.monotonic() + 30
    while run("sinfo", "--noheader", "--format=%D %t").split() != ["2", "idle"]:
        assert time.monotonic() < deadline, [log.read_text() for log in folder.glob("*.log")]
        time.sleep(0.2)
    return run
