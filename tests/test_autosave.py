"""Each process saves its own file at exit."""

import json
import re
import signal

import pytest
from launching import PYTHON, launch, mpiexec, run_program, torchrun

from runtimemeasure import Report, TimerError
from runtimemeasure.processes.autosave import save_at_exit

ONE_RUN = "manager.add_sample('work', 1)"
RANK_3 = {"PMI_RANK": "3"}


def run(source, folder, *args, output="out.json", **options):
    return run_program(source, folder, *args, RUNTIMEMEASURE_OUTPUT=output, **options)


def saved(folder):
    """Each file's name, with N for a process id, and its runs by timer; in order."""
    files = [
        (re.sub(r"(?<=pid)\d+", "N", path.name), {name: m.count for name, m in Report.load(path).items()})
        for path in folder.glob("*.json")
    ]
    return sorted(files, key=str)


def merged(folder):
    return Report.merge(map(Report.load, folder.glob("*.json")))


@pytest.mark.parametrize(
    ("output", "variables", "name", "rank"),
    [
        ("out.json", {}, "out.json", None),
        ("out.json", {"RANK": "3"}, "out.json", None),
        ("out.json", {"SLURM_PROCID": "0", "SLURM_NTASKS": "8"}, "out.json", None),
        ("out.json", {"SLURM_PROCID": "3", "SLURM_STEP_ID": "0"}, "out.rank3.json", 3),
        ("out.json", {"OMPI_COMM_WORLD_RANK": "3"}, "out.rank3.json", 3),
        ("out.json", {"RANK": "5", "WORLD_SIZE": "8", **RANK_3}, "out.rank5.json", 5),
        ("{x}{rank}-pid{pid}.json", RANK_3, "{x}3-pidN.json", 3),
        ("out{rank}.json", {}, "out0.json", None),
    ],
)
def test_the_file_is_named_for_the_rank_that_a_launcher_gave(tmp_path, output, variables, name, rank):
    run(ONE_RUN, tmp_path, output=output, **variables)
    assert saved(tmp_path) == [(name, {"work": 1})]
    assert Report.load(next(tmp_path.glob("*.json"))).rank == rank


def test_a_crash_in_another_folder_keeps_its_status_and_saves_where_it_started(tmp_path):
    (tmp_path / "elsewhere").mkdir()
    run(f"import os; os.chdir('elsewhere'); {ONE_RUN}; 1 / 0", tmp_path, status=1)
    assert saved(tmp_path) == [("out.json", {"work": 1})]


def test_a_warning_raised_as_an_error_does_not_lose_the_file(tmp_path):
    source = "for _ in range(2): manager.start_regular_timer('work')"
    run(source, tmp_path, [*PYTHON, "-W", "error"])
    assert Report.load(tmp_path / "out.json")["work"].dropped == 1


def test_a_failed_save_is_one_line_and_spares_the_status_and_the_other_files(tmp_path):
    source = f"""
        from runtimemeasure.processes.autosave import save_at_exit
        save_at_exit(manager, ["program.py/out.json", "out.json"])
        {ONE_RUN}
        raise SystemExit(7)
    """
    [line] = run_program(source, tmp_path, status=7).stderr.splitlines()
    assert "program.py/out.json" in line
    assert saved(tmp_path) == [("out.json", {"work": 1})]


def test_a_bad_suffix_is_refused_before_anything_changes(manager):
    manager.disable()
    with pytest.raises(TimerError, match=r"out\.xml"):
        save_at_exit(manager, ["out.json", "out.xml"])
    assert not manager.is_enabled()


def test_a_bad_variable_is_one_line_and_the_program_runs(tmp_path):
    done = run("print('ran')", tmp_path, output="out.xml")
    [line] = done.stderr.splitlines()
    assert re.search(r"RUNTIMEMEASURE_OUTPUT.*out\.xml", line)
    assert done.stdout == "ran\n"


def test_a_program_that_only_reads_the_file_leaves_it_alone(tmp_path):
    run(ONE_RUN, tmp_path)
    assert "left as it was" in run("", tmp_path).stderr
    assert saved(tmp_path) == [("out.json", {"work": 1})]


def test_without_the_variable_the_import_loads_and_hooks_nothing(tmp_path):
    source = """
        import os, posix, sys
        print(sorted({"multiprocessing", "runtimemeasure.formats"} & set(sys.modules)))
        print(os._exit is posix._exit, "RUNTIMEMEASURE_PARENT" in os.environ)
    """
    assert run_program(source, tmp_path).stdout == "[]\nTrue False\n"


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_workers_save_their_own_runs_once_even_when_their_pool_is_terminated(tmp_path, method):
    source = f"""
        import multiprocessing
        from concurrent.futures import ProcessPoolExecutor

        def work(name):
            manager.add_sample(name, 1)

        if __name__ == "__main__":
            work("parent")
            context = multiprocessing.get_context({method!r})
            with context.Pool(2) as pool:
                pool.map(work, ["pool"] * 20)
            with ProcessPoolExecutor(2, context) as executor:
                list(executor.map(work, ["executor"] * 10))
            idle = context.Process()
            idle.start()
            idle.join()
    """
    run(source, tmp_path)
    files = saved(tmp_path)
    assert files[0] == ("out.json", {"parent": 1})
    assert all(name == "out.pidN.json" and runs for name, runs in files[1:])
    assert {name: m.count for name, m in merged(tmp_path).items()} == {
        "parent": 1,
        "pool": 20,
        "executor": 10,
    }


@pytest.mark.parametrize(
    "stuck",
    [
        pytest.param("time.sleep(600)", id="asleep"),
        pytest.param("hashlib.pbkdf2_hmac('sha512', b'', b'', 2**31 - 1)", id="in C"),
        pytest.param("re.match('(a*)*b', 'a' * 99)", id="holding the interpreter lock"),
        pytest.param("while True: manager.start_step()", id="in timer calls"),
    ],
)
def test_a_busy_worker_saves_and_still_dies_of_sigterm(tmp_path, stuck):
    source = f"""
        import hashlib, multiprocessing, re, time

        def work():
            {ONE_RUN}
            ready.set()
            {stuck}

        context = multiprocessing.get_context("fork")
        ready = context.Event()
        worker = context.Process(target=work)
        worker.start()
        ready.wait()
        time.sleep(0.05)
        worker.terminate()
        worker.join()
        print(worker.exitcode)
    """
    assert int(run(source, tmp_path).stdout) == -signal.SIGTERM
    assert saved(tmp_path) == [("out.json", {}), ("out.pidN.json", {"work": 1})]


def test_terminating_a_child_as_it_starts_spares_its_parent(tmp_path):
    source = """
        import multiprocessing, time
        for _ in range(10):
            child = multiprocessing.get_context("fork").Process(target=time.sleep, args=[600])
            child.start()
            child.terminate()
            child.join()
            manager.add_sample("ended", 1)
    """
    run(source, tmp_path, **RANK_3)
    assert saved(tmp_path) == [("out.rank3.json", {"ended": 10})]


def test_the_programs_own_sigterm_handler_decides_what_follows(tmp_path):
    source = f"""
        import signal
        previous = signal.signal(signal.SIGTERM, lambda *details: previous(*details))
        signal.raise_signal(signal.SIGTERM)
        {ONE_RUN}
    """
    run(source, tmp_path, **RANK_3)
    assert saved(tmp_path) == [("out.rank3.json", {"work": 1})]


@pytest.mark.parametrize(("variables", "stem"), [({}, "out"), (RANK_3, "out.rank3")])
def test_forks_and_subprocesses_neither_repeat_nor_overwrite_their_parent(tmp_path, variables, stem):
    source = """
        import os, subprocess, sys
        manager.add_sample("parent", 1)
        for leave in (os._exit, sys.exit):
            if not os.fork():
                manager.add_sample("fork", 1)
                leave(5)
            assert os.waitstatus_to_exitcode(os.wait()[1]) == 5
        for code in ("manager.add_sample('subprocess', 1)", "pass"):
            subprocess.run([sys.executable, "-c", f"from runtimemeasure import manager; {code}"], cwd="..")
    """
    run(source, tmp_path, **variables)
    child = f"{stem}.pidN.json"
    assert saved(tmp_path) == [
        (f"{stem}.json", {"parent": 1}),
        (child, {"fork": 1}),
        (child, {"fork": 1}),
        (child, {"subprocess": 1}),
    ]
    ranks = [own.rank for own in merged(tmp_path).ranks.values() if own.rank is not None]
    assert ranks == ([3] if variables else [])


def test_a_subprocess_that_is_given_a_rank_or_a_file_of_its_own_uses_it(tmp_path):
    source = f"""
        import os, subprocess, sys
        for given in ({RANK_3}, dict(RUNTIMEMEASURE_OUTPUT="own.json")):
            code = "from runtimemeasure import manager; {ONE_RUN}"
            subprocess.run([sys.executable, "-c", code], env=os.environ | given)
    """
    run(source, tmp_path)
    assert saved(tmp_path) == [("out.json", {}), ("out.rank3.json", {"work": 1}), ("own.json", {"work": 1})]


def test_ranks_save_after_finalize_and_when_one_raises(tmp_path):
    source = """
        from mpi4py import MPI
        rank = MPI.COMM_WORLD.rank
        manager.add_sample("work", rank + 1)
        MPI.Finalize()
        assert rank == 0
    """
    assert run(source, tmp_path, mpiexec(2), status=None).returncode
    assert saved(tmp_path) == [("out.rank0.json", {"work": 1}), ("out.rank1.json", {"work": 1})]
    assert merged(tmp_path)["work"].rank_totals == ((0, 1), (1, 2))


def test_a_rank_that_is_terminated_inside_a_collective_still_saves(tmp_path):
    source = f"""
        import os, signal, time
        from mpi4py import MPI
        {ONE_RUN}
        waiting = MPI.COMM_WORLD.bcast(os.getpid())
        if MPI.COMM_WORLD.rank == 0:
            MPI.COMM_WORLD.barrier()
        time.sleep(0.1)
        os.kill(waiting, signal.SIGTERM)
        time.sleep(600)
    """
    assert run(source, tmp_path, mpiexec(2), status=None).returncode
    assert Report.load(tmp_path / "out.rank0.json")["work"].count == 1


def test_a_rank_that_torchrun_ends_because_another_raised_still_saves(tmp_path):
    source = f"""
        import os, time
        {ONE_RUN}
        if os.environ["RANK"] == "0":
            os.mkdir("ready")
            time.sleep(600)
        while not os.path.exists("ready"):
            time.sleep(0.01)
        raise RuntimeError
    """
    run(source, tmp_path, torchrun(2), status=1)
    assert saved(tmp_path) == [("out.rank0.json", {"work": 1}), ("out.rank1.json", {"work": 1})]


def test_show_merges_what_run_saved_on_each_rank_into_a_process_per_rank(tmp_path):
    command = ["-m", "runtimemeasure"]
    launcher = [*mpiexec(2), *command, "run", "-o", "out.json", "-o", "own.trace.json"]
    run_program("with manager.regular_timer('work'): pass", tmp_path, launcher)
    assert (tmp_path / "own.rank1.trace.json").exists()
    launch([*PYTHON, *command, "show", "out.rank0.json", "out.rank1.json", "-o", "all.trace.json"], tmp_path)
    events = json.loads((tmp_path / "all.trace.json").read_text())["traceEvents"]
    labels = {event["pid"]: event["args"]["name"] for event in events if event["name"] == "process_name"}
    assert sorted(labels[event["pid"]] for event in events if event["name"] == "work") == ["rank 0", "rank 1"]
