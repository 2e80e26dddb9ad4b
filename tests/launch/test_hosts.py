"""Whole jobs across two hosts, with ranks started by hand."""

import re
import sys

import pytest
from cluster import HERE, finish

MIB = 1 << 20


def start_ranks(cluster, hosts, *command, **variables):
    """Rank r runs on the host whose number is hosts[r]."""
    place = {"MASTER_ADDR": "node0", "MASTER_PORT": 29500, "WORLD_SIZE": len(hosts), **variables}
    return [
        cluster.start(f"node{host}", *command, **{"RANK": rank, **place})
        for rank, host in enumerate(hosts)
    ]


def start_looping(cluster, programs, hosts, **variables):
    ranks = start_ranks(cluster, hosts, programs / "launch_probe", "loop", **variables)
    for rank in ranks:
        assert rank.stdout.readline() == "looping\n"
    return ranks


def drop_incoming(cluster, host, match):
    hook = "type filter hook input priority 0"
    cluster.run(host, "nft", f"table inet wall {{ chain in {{ {hook}; {match} drop; }}; }}")


@pytest.mark.parametrize("method", ["env://", "tcp://node0:29600", "file", "tcp://239.77.0.1:7000"])
def test_two_hosts_train_the_same_weights_as_one(cluster, training, method):
    variables = {"HOCKET_INIT_METHOD": method.replace("file", f"file://{cluster.folder}/meet")}
    if method.startswith(("file", "tcp://239")):
        variables["RANK"] = ""
    training.check(finish(*start_ranks(cluster, "0011", *training.command, **variables)))


@pytest.mark.parametrize("hosts", ["00001111", "01010101"])
def test_an_all_reduce_crosses_the_link_once_and_stays_off_tcp_within_a_host(
    cluster, programs, hosts
):
    under_one_name = ["sh", "-c", 'hostname same && exec "$0" large', programs / "launch_probe"]
    finish(*start_ranks(cluster, hosts, *under_one_name))
    for host in ("node0", "node1"):
        assert 16 * MIB <= cluster.bytes_sent(host) <= 1.1 * 16 * MIB
        assert cluster.bytes_sent(host, "lo") < MIB


def test_one_port_for_each_process_serves_all_groups_behind_a_firewall(cluster, programs):
    for host in ("node0", "node1"):
        drop_incoming(cluster, host, "tcp flags syn / syn,ack tcp dport != { 29500, 30000-30001 }")
    variables = {"HOCKET_PORT_RANGE": "30000-30001", "HOCKET_CHANNEL": "tcp"}
    output = finish(*start_ranks(cluster, "0011", programs / "launch_probe", "pairs", **variables))
    assert output.count("sum 10") == 4, output


def test_a_cut_link_is_a_timeout_that_names_the_other_side(cluster, programs):
    hosts = "0011"
    ranks = start_looping(cluster, programs, hosts, HOCKET_TEST_TIMEOUT_MS=2000)
    for host in ("node0", "node1"):
        drop_incoming(cluster, host, 'iifname "eth0"')
    for host, rank in zip(hosts, ranks, strict=True):
        output = rank.communicate(timeout=60)[0]
        blamed = re.search(r"^timeout, blaming((?: \d)+)$", output, re.MULTILINE)
        assert blamed, output
        assert all(hosts[int(other)] != host for other in blamed[1].split()), output


def test_a_running_job_on_one_host_listens_on_loopback_and_ignores_strangers(cluster, programs):
    variables = {"HOCKET_PORT_RANGE": "30000-30002", "HOCKET_CHANNEL": "tcp"}
    ranks = start_looping(cluster, programs, "000", **variables)
    listeners = cluster.run("node0", "ss", "--no-header", "--listening", "--tcp", "--numeric")
    addresses = sorted(line.split()[3] for line in listeners.splitlines())
    assert addresses == [f"127.0.0.1:{port}" for port in range(30000, 30003)]

    # The silent connections stay open while the ranks go on to make new groups.
    strangers = """if True:
        import pathlib, socket, time
        held = []
        for port in range(30000, 30003):
            greeting = b"hocket\\r\\n" + bytes(56)
            for junk in (b"", b"GET / HTTP/1.1\\r\\n\\r\\n", b"\\xff" * 1000, greeting):
                held.append(socket.create_connection(("127.0.0.1", port)))
                held[-1].sendall(junk)
            socket.create_connection(("127.0.0.1", port)).close()
        pathlib.Path("stop").touch()
        time.sleep(60)
    """
    cluster.start("node0", sys.executable, "-c", strangers).stdout.close()
    assert finish(*ranks).count("sum 6") == 3


def test_two_jobs_at_once_with_defaults(cluster, programs):
    command = [programs / "launch_probe", "again"]
    jobs = [cluster.start("node0", programs / "hocket", "run", "-n", n, *command) for n in (3, 4)]
    assert finish(jobs[0]).count("sum 6") == 3
    assert finish(jobs[1]).count("sum 10") == 4


def test_256_ranks(cluster, programs):
    job = [programs / "hocket", "run", "-n", 256, programs / "launch_probe", "sum"]
    output = cluster.run("node0", "prlimit", "--nofile=1024:", *job)
    assert output.count(f"of 256: sum {256 * 257 // 2}\n") == 256, output


@pytest.mark.parametrize("shares_home", [True, False])
def test_reconfigure_leaves_loopback_only_for_another_host(cluster, shares_home):
    command = [sys.executable, HERE / "reconfiguring.py"]
    homes = [cluster.folder, cluster.folder if shares_home else cluster.folder / "far"]
    homes[1].mkdir(exist_ok=True)
    ranks = [
        cluster.start(f"node{host}", *command, RANK=rank, HOME=homes[host], HOCKET_CHANNEL="tcp")
        for rank, host in enumerate([0, 0, 1])
    ]
    output = finish(*ranks)
    assert output.count("sum 3 at ['127.0.0.1']") == 2, output
    expected = "sum 6 at ['10.77.0." if shares_home else "export HOCKET_SECRET="
    assert output.count(expected) == 3, output
