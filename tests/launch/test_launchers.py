"""The same binaries under each real launcher, on one host and on two."""

import re
import shlex
import sys

import pytest
from cluster import ADDRESSES, HERE, finish

TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--no-python"]
OPEN_MPI = ["mpiexec.openmpi", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]
MPIS = {
    "open_mpi": [*OPEN_MPI, "--mca", "plm_rsh_agent", HERE / "rsh", "-host"],
    "mpich": ["mpiexec.mpich", "-launcher", "rsh", "-launcher-exec", HERE / "rsh", "-hosts"],
}


def under_mpi(cluster, mpi, hosts, *command, **variables):
    return cluster.run("node0", *MPIS[mpi], hosts, "-n", 4, *command, **variables)


def test_torchrun_standalone_restarts_with_one_rank_three_seconds_late(cluster, training):
    # The first attempt trains too, so the store holds all the keys of a finished job.
    script = """
        if [ "$TORCHELASTIC_RESTART_COUNT" = 0 ]; then "$@" >first.$RANK && touch done.$RANK
          until [ "$(ls done.* | wc -l)" = 4 ]; do sleep 0.1; done; exit 1; fi
        [ "$RANK" != 0 ] || sleep 3
        exec "$@"
    """
    launcher = [*TORCHRUN, "--standalone", "--nproc-per-node=4", "--max-restarts=1"]
    training.check(cluster.run("node0", *launcher, "sh", "-c", script, "sh", *training.command))
    training.check((cluster.folder / "first.0").read_text())


@pytest.mark.parametrize("mode", ["static", "c10d"])
def test_torchrun_across_hosts(cluster, programs, training, mode):
    # torchrun takes seconds to start, so it runs three programs. The first lacks its rank 0.
    script = """
        [ "$RANK" = 0 ] || HOCKET_TIMEOUT=200ms "$0" sum
        touch done.$RANK; until [ "$(ls done.* | wc -l)" = 4 ]; do sleep 0.1; done
        "$0" again && exec "$@"
    """
    command = ["sh", "-c", script, programs / "launch_probe", *training.command]

    def agent(node, host):
        place = [f"--rdzv-backend={mode}", "--rdzv-endpoint=node0:29400", f"--node-rank={node}"]
        return cluster.start(host, *TORCHRUN, "--nnodes=2", "--nproc-per-node=2", *place, *command)

    output = finish(*(agent(node, host) for node, host in enumerate(ADDRESSES)))
    assert output.count("timeout, blaming 0") == 3, output
    assert output.count("sum 10") == 4, output
    training.check(output)


@pytest.mark.parametrize("hosts", ["node0:4", "node0:2,node1:2"])
@pytest.mark.parametrize("mpi", MPIS)
def test_mpi_launchers(cluster, training, mpi, hosts):
    training.check(under_mpi(cluster, mpi, hosts, *training.command))


@pytest.mark.parametrize("mpi", MPIS)
def test_init_again_after_the_launcher_has_hung_up(cluster, programs, mpi):
    output = under_mpi(cluster, mpi, "node0:2,node1:2", programs / "launch_probe", "again")
    assert output.count("sum 10") == 4, output


@pytest.mark.parametrize("mpi", MPIS)
def test_a_rank_that_never_calls_init_ends_in_a_timeout(cluster, programs, mpi):
    script = 'if [ "$OMPI_COMM_WORLD_RANK$PMI_RANK" = 3 ]; then exec sleep 2; fi; exec "$0" sum'
    with pytest.raises(RuntimeError, match="timed out after 500 ms in the launcher's barrier"):
        probe = ["sh", "-c", script, programs / "launch_probe"]
        under_mpi(cluster, mpi, "node0:4", *probe, HOCKET_TIMEOUT="500ms")


@pytest.mark.parametrize("mpi", MPIS)
def test_a_program_that_uses_mpi_itself(cluster, programs, mpi):
    output = under_mpi(cluster, mpi, "node0:4", programs / f"launch_with_{mpi}")
    assert output.count("both sum to 10") == 4, output
    plain = "a plain init works" if mpi == "open_mpi" else "expected Options::all_gather"
    assert output.count(plain) == 4, output


def test_the_doctor_names_the_launcher_and_both_hosts(cluster, programs):
    output = under_mpi(cluster, "open_mpi", "node0:2,node1:2", programs / "hocket", "doctor")
    for phrase in ("Open MPI, rank 0 of 4, meeting through PMIx", *ADDRESSES):
        assert phrase in output


@pytest.mark.parametrize("nodes", [1, 2])
@pytest.mark.parametrize("mpi", ["pmix", "pmi2", "none"])
def test_srun(slurm, training, mpi, nodes):
    shape = [f"--nodes={nodes}", f"--ntasks-per-node={4 // nodes}"]
    training.check(slurm("srun", f"--mpi={mpi}", *shape, *training.command))


@pytest.mark.parametrize("mpi", ["pmix", "pmi2", "none"])
def test_a_shell_from_srun_pty_starts_worlds_of_one_and_whole_steps(slurm, programs, mpi):
    probe = f"{programs}/launch_probe sum"
    typed = f"{probe}; srun --overlap --mpi={mpi} -n2 {probe}; exit"
    # Every task gets the command, but only the first has the terminal.
    shell = f"[ $SLURM_PROCID != 0 ] || exec bash --norc -ic {shlex.quote(typed)}"
    srun = shlex.join(["srun", f"--mpi={mpi}", "-N1", "-n2", "--pty", "sh", "-c", shell])
    at_terminal = "import pty, sys; pty.spawn(['sh', '-c', sys.argv[1]])"
    output = slurm(sys.executable, "-c", at_terminal, srun)
    assert sorted(re.findall(r"rank \d of \d: sum \d", output)) == [
        "rank 0 of 1: sum 1",
        "rank 0 of 2: sum 3",
        "rank 1 of 2: sum 3",
    ], output


def test_a_batch_script_is_a_world_of_one(slurm, lasting_cluster, programs):
    output = lasting_cluster.folder / "batch.out"
    slurm("sbatch", "--wait", "-n4", f"--output={output}", f"--wrap={programs}/launch_probe sum")
    assert output.read_text() == "rank 0 of 1: sum 1\n"


def test_torchrun_outlasts_junk_in_its_store(cluster, programs):
    scribbler = """if True:
        import os, socket, struct
        def blob(text): return struct.pack("<Q", len(text)) + text
        store = socket.create_connection((os.environ["MASTER_ADDR"], os.environ["MASTER_PORT"]))
        validate, wait = struct.pack("<BI", 0, 0x3C85F7CE), struct.pack("<BQ", 6, 1)
        store.sendall(validate + wait + blob(b"hocket/invitation"))
        assert store.recv(1) == b"\\0"
        for key in (b"hocket/invitation", b"hocket/afar"):
            store.sendall(b"\\1" + blob(key) + blob(b"\\xff" * 100_000))
        store.sendall(b"\\x0dping")
        assert store.recv(4) == b"ping"
    """
    script = '[ "$RANK" = 0 ] || "$1" -c "$2" || exit; exec "$0" sum'
    command = ["sh", "-c", script, programs / "launch_probe", sys.executable, scribbler]
    output = cluster.run("node0", *TORCHRUN, "--standalone", "--nproc-per-node=2", *command)
    assert output.count("sum 3") == 2, output
