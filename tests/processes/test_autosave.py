"""Each process saves its own file at exit."""

import json
import re
import signal
import textwrap

import pytest
from launching import PYTHON, launch, mpiexec, run_program, torchrun
from saving import ONE_RUN, RANK_3, counts, merged, run, saved

from runtimemeasure import Report, TimerError
from runtimemeasure.processes.autosave import save_at_exit


@pytest.mark.parametrize(
    ("output", "variables", "name", "rank"),
    [
        ("out.json", {}, "out.json", None),
        ("out.json", {"RANK": "3"}, "out.json", None),
        ("out.json", {"SLURM_PROCID": "0", "SLURM_NTASKS": "8"}, "out.json", None),
        ("out.json", {"SLURM_PROCID": "3", "SLURM_STEP_ID": "0"}, "out.rank3.json", 3),
        ("out.json", {"SLURM_PROCID": "0", "SLURM_STEP_ID": "4294967290"}, "out.json", None),
        ("out.json", {"SLURM_PROCID": "0", "SLURM_STEP_ID": "-6"}, "out.json", None),
        ("out.json", {"RANK": "0", "WORLD_SIZE": "1"}, "out.rank0.json", 0),
        ("out.json", {"OMPI_COMM_WORLD_RANK": "1", "OMPI_PARENT_PORT": "x"}, "out.rank1.pidN.json", None),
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
    assert counts(tmp_path) == {"parent": 1, "pool": 20, "executor": 10}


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


def test_a_stray_world_of_one_does_not_hide_mpis_ranks(tmp_path):
    run(ONE_RUN, tmp_path, mpiexec(3), RANK="0", WORLD_SIZE="1")
    assert saved(tmp_path) == [(f"out.rank{rank}.json", {"work": 1}) for rank in range(3)]


def test_ranks_that_cannot_be_told_apart_keep_a_file_each(tmp_path):
    source = f"from mpi4py import MPI; {ONE_RUN}; MPI.COMM_WORLD.barrier()"
    run(source, tmp_path, mpiexec(3), RANK="0", WORLD_SIZE="3")
    assert [name for name, _ in saved(tmp_path)] == ["out.rank0.json", *["out.rank0.pidN.json"] * 2]
    assert counts(tmp_path) == {"work": 3}


def test_workers_that_mpi_spawns_replace_neither_their_parent_nor_each_other(tmp_path):
    source = """
        import sys
        from mpi4py import MPI
        manager.add_sample("worker" if sys.argv[1:] else "parent", 1)
        if sys.argv[1:]:
            MPI.Comm.Get_parent().Disconnect()
        else:
            for _ in range(2):
                MPI.COMM_SELF.Spawn(sys.executable, [__file__, "worker"]).Disconnect()
    """
    run(source, tmp_path, mpiexec(1))
    assert saved(tmp_path) == [
        ("out.rank0.json", {"parent": 1}),
        *[("out.rank0.pidN.json", {"worker": 1})] * 2,
    ]
    assert [own.rank for own in merged(tmp_path).ranks.values() if own.rank is not None] == [0]


@pytest.mark.parametrize("folder", [".", "new"])
@pytest.mark.parametrize("first_to_end", ["older", "younger"])
def test_unrelated_processes_that_overlap_keep_a_file_each(tmp_path, folder, first_to_end):
    source = f"""
        import os, subprocess, sys
        manager.add_sample("younger" if sys.argv[1:] else "older", 1)
        if sys.argv[1:]:
            print(flush=True)
            sys.stdin.read()
        else:
            del os.environ["RUNTIMEMEASURE_PARENT"]
            younger = subprocess.Popen([sys.executable, __file__, "younger"], stdin=-1, stdout=-1)
            younger.stdout.readline()
            if {first_to_end == "younger"}:
                younger.communicate()
            os._exit(0)
    """
    run(source, tmp_path, output=f"{folder}/out.json")
    assert counts(tmp_path / folder) == {"older": 1, "younger": 1}
    assert not list((tmp_path / folder).glob(".*"))


def test_a_later_job_replaces_the_file_even_of_one_that_was_killed(tmp_path):
    run(ONE_RUN, tmp_path)
    run("import signal; signal.raise_signal(signal.SIGKILL)", tmp_path, status=-signal.SIGKILL)
    run("manager.add_sample('later', 1)", tmp_path)
    assert saved(tmp_path) == [("out.json", {"later": 1})]
    assert not list(tmp_path.glob(".*"))


def test_a_child_spares_the_file_of_an_earlier_one_with_its_process_id(tmp_path):
    source = f"""
        import os
        if not os.fork():
            manager.add_sample("earlier", 1)
            manager.report(reset=True).save(f"out.pid{{os.getpid()}}.json")
            {ONE_RUN}
            os._exit(0)
        os.wait()
    """
    run(source, tmp_path)
    assert counts(tmp_path) == {"earlier": 1, "work": 1}


def test_the_program_can_make_the_outputs_folder_itself(tmp_path):
    run(f"import os; os.mkdir('new'); {ONE_RUN}", tmp_path, output="new/out.json")
    assert saved(tmp_path / "new") == [("out.json", {"work": 1})]


@pytest.mark.parametrize(("method", "imports_late"), [("fork", False), ("spawn", False), ("fork", True)])
def test_a_data_loaders_persistent_workers_save_and_end_quietly(tmp_path, method, imports_late):
    torchrun(1)  # Skips without PyTorch.
    source = f"""
        from torch.utils.data import DataLoader
        if not {imports_late}:
            import runtimemeasure

        class Items:
            def __len__(self):
                return 40

            def __getitem__(self, index):
                from runtimemeasure import manager
                {ONE_RUN}
                return index

        if __name__ == "__main__":
            options = dict(num_workers=2, persistent_workers=True, multiprocessing_context={method!r})
            loader = DataLoader(Items(), **options)
            print(sum(len(list(loader)) for _ in range(2)))
    """
    (tmp_path / "program.py").write_text(textwrap.dedent(source))
    done = launch([*PYTHON, "-W", "ignore", "program.py"], tmp_path, RUNTIMEMEASURE_OUTPUT="out.json")
    assert (done.stdout, done.stderr) == ("80\n", "")
    assert counts(tmp_path) == {"work": 80}


START_A_WORKER = {
    **{
        method: f"worker = multiprocessing.get_context({method!r}).Process(); worker.start(); worker.join()"
        for method in ("fork", "spawn", "forkserver")
    },
    "os.fork": "os.wait() if os.fork() else os._exit(0)",
}


@pytest.mark.parametrize("start", START_A_WORKER.values(), ids=list(START_A_WORKER))
@pytest.mark.parametrize("output", ["", "out.json"])
def test_a_report_says_when_its_workers_runs_went_nowhere(tmp_path, start, output):
    source = f"""
        import multiprocessing, os, subprocess
        def say():
            print("their runs are not in this report" in " ".join(str(manager.report()).split()))
        if __name__ == "__main__":
            manager.enable()
            subprocess.run(["true"], preexec_fn=int)
            say()
            {start}
            say()
            {ONE_RUN}
            say()
    """
    assert run(source, tmp_path, output=output).stdout.split() == ["False", *[str(not output)] * 2]


def test_a_worker_does_not_take_its_siblings_for_its_own_workers(tmp_path):
    source = """
        import multiprocessing
        for _ in range(2):
            worker = multiprocessing.get_context("fork").Process(
                target=lambda: print(manager.report().has_unsaved_workers)
            )
            worker.start()
            worker.join()
    """
    assert run_program(source, tmp_path).stdout == "False\nFalse\n"
