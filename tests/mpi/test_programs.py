"""Our own MPI programs, built against MPICH."""

import re
import shutil

import pytest


@pytest.mark.parametrize(("ranks", "channel"), [(2, "shm"), (8, "shm"), (3, "tcp"), (3, "gloo")])
def test_right_programs(jobs, ranks, channel):
    assert jobs.on_hocket(ranks, jobs.bin / "mpi_scenes", HOCKET_CHANNEL=channel) == ""


def test_a_handler_that_returns_lets_the_job_go_on(jobs):
    scene = "receives_of_another_type_or_too_little_room_fail"
    assert "ranks disagree on a message" in jobs.on_hocket(3, jobs.bin / "mpi_scenes", scene)


def test_what_nobody_waits_for_has_no_timeout(jobs):
    scene = "idle_requests_and_finalize_outlast_the_timeout"
    assert jobs.on_hocket(3, jobs.bin / "mpi_scenes", scene, HOCKET_TIMEOUT="2") == ""


@pytest.mark.parametrize(
    ("scene", "status", "words"),
    [
        ("all_receive_first", 1, "MPI_Recv: .*this is a deadlock"),
        ("all_wait_for_any", 1, "MPI_Waitany: .*this is a deadlock"),
        ("one_blocks_behind_a_barrier_that_only_it_began", 1, "this is a deadlock"),
        ("one_broadcasts_alone_and_frees", 1, "ranks disagree.*broadcast"),
        ("one_dies", 137, "MPI_Allreduce: .*rank 1 .*died"),
        ("one_exits", 1, "rank 1 exits without MPI_Finalize"),
        ("one_exits_while_others_poll", 1, "rank 1 exits without MPI_Finalize"),
        (
            "one_meets_finalize_with_a_barrier",
            1,
            r"ranks disagree.*rank 0 \S+ pid \d+\): barrier\(\)",
        ),
        ("grids_differ", 1, r"ranks disagree.*a topology with dims \["),
        ("groups_differ", 1, "did not all give that group"),
        ("one_aborts", 42, "rank 1 called MPI_Abort with code 42"),
        ("opens_a_file", 1, "MPI_File_open: this call is outside hocket's subset"),
    ],
)
def test_wrong_programs_end_with_the_cause(jobs, scene, status, words):
    output = jobs.on_hocket(3, jobs.bin / "mpi_scenes", scene, status=status, HOCKET_TIMEOUT="2")
    assert re.search(words, output, re.DOTALL), output


# With more ranks than cores MPICH is slow. With one, 4.0 ignores MPI_Allgatherv's displacement.
@pytest.mark.parametrize(("ranks", "seeds"), [(2, 1000), (3, 150), (5, 60)])
def test_random_programs_give_what_mpich_gives(jobs, ranks, seeds):
    command = [jobs.bin / "mpi_drawn", 0, seeds]
    ours = jobs.on_hocket(ranks, *command).splitlines()
    assert len(ours) == ranks * seeds
    assert ours == re.findall("seed.*", jobs.on_mpich(ranks, *command))


def test_the_example_runs_on_both(jobs, tmp_path):
    heat = tmp_path / "heat"
    source = jobs.source / "examples/mpi/heat.c"
    jobs.run("mpicc.mpich", "-O2", source, "-lm", "-o", heat)
    expected = jobs.on_mpich(2, heat)
    assert expected.startswith("2 x 1 tiles settled in")
    assert jobs.on_hocket(2, heat) == expected
    assert jobs.on_mpich(2, jobs.bin / "hocket", "mpi", heat) == expected
    jobs.run("mpicc.mpich", "-fsanitize=address", source, "-lm", "-o", heat)
    assert jobs.on_hocket(2, heat) == expected


def test_the_wrong_program_of_the_docs_hangs_on_mpich_alone(jobs, tmp_path):
    page = (jobs.source / "docs/porting.md").read_text()
    program, message = re.search(r"```c\n(.*?)```.*?```\n(.*?)```", page, re.DOTALL).groups()
    (tmp_path / "wrong.c").write_text(program)
    jobs.run("mpicc.mpich", "wrong.c", cwd=tmp_path)
    jobs.on_mpich(2, tmp_path / "a.out", seconds=3, status=124)

    def without_places(text):
        return re.sub(r"\(\S+, pid \d+\)", "", text)

    assert without_places(message) in without_places(
        jobs.on_hocket(2, tmp_path / "a.out", status=1)
    )


def test_the_library_is_found_in_a_folder_with_a_space(jobs, tmp_path):
    prefix = tmp_path / "my tools"
    jobs.run("cmake", "--install", jobs.bin.parent, "--prefix", prefix)
    assert jobs.run(prefix / "bin/hocket", "run", "-n", 2, "--mpi", jobs.bin / "mpi_scenes") == ""
    shutil.rmtree(next(prefix.glob("**/hocket-mpi")))
    assert "libmpich-dev" in jobs.run(prefix / "bin/hocket", "mpi", "true", status=1)


def test_a_missing_program_is_named(jobs):
    assert '"./absent"' in jobs.run(jobs.bin / "hocket", "mpi", "./absent", "-n", status=127)


def test_every_call_of_mpich_is_exported_and_nothing_else(jobs):
    def exported(library):
        return set(re.findall(r" [TW] (\w+)", jobs.run("nm", "-D", "--defined-only", library)))

    folder = jobs.run("pkg-config", "--variable=libdir", "mpich").strip()
    if jobs.run("pkg-config", "--modversion", "mpich").split(".")[:2] != ["4", "0"]:
        pytest.skip("a later MPICH has calls from after MPI 4.0")
    theirs = {name for name in exported(f"{folder}/libmpich.so") if re.match("P?MPI_", name)}
    ours = exported(jobs.bin.parent / "lib/hocket-mpi/libmpi.so.12")
    assert len(theirs) > 1000
    assert theirs - ours == set()
    assert {name for name in ours if not re.match("P?MPI", name)} == set()
