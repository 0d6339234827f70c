"""A process that is ended saves first, or has saved lately, and is otherwise left as it would be."""

import importlib.util
import os
import signal
import textwrap

import pytest
from launching import PYTHON, launch, run_program
from saving import ONE_RUN, RANK_3, counts, run, saved

from runtimemeasure import Report

TERMINATED = -signal.SIGTERM
TERMINATE = "import os; os.kill(os.getpid(), 15)"
# Saves through a `Source`, with short deadlines.
OWN_SOURCE = """
import threading, time
from runtimemeasure.processes import schedule, sigterm
schedule.PERIOD_S = {period}
sigterm.GRACE_S = {grace}
class Source:
    def _report_quietly(self, *limit):
        {before_report}
        return manager._report_quietly(*limit)
manager.enable()
lock, reading, may_read = threading.RLock(), threading.Event(), threading.Event()
manager.add_sample("work", 1)
schedule.saver_of(Source()).add("out.json", False)
"""


def own_source(before_report="pass", period=600, grace=60):
    return OWN_SOURCE.format(before_report=before_report, period=period, grace=grace)


def require(package):
    if not importlib.util.find_spec(package):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"no {package}")


def files_left(folder):
    return sorted(path.name for path in folder.iterdir() if path.name != "program.py")


def test_a_lone_process_saves_and_dies_of_sigterm_without_going_on(tmp_path):
    done = run(f"{ONE_RUN}; {TERMINATE}; print('went on', flush=True)", tmp_path, status=TERMINATED)
    assert (done.stdout, done.stderr) == ("", "")
    assert saved(tmp_path) == [("out.json", {"work": 1})]
    assert files_left(tmp_path) == ["out.json"]


def test_os_exit_saves_and_keeps_its_status(tmp_path):
    run(f"import os; {ONE_RUN}; os._exit(9)", tmp_path, status=9)
    assert saved(tmp_path) == [("out.json", {"work": 1})]


def test_the_program_sees_the_default_handler_and_its_own_decides_what_follows(tmp_path):
    source = f"""
        import signal
        assert signal.getsignal(signal.SIGTERM) is signal.SIG_DFL
        assert signal.signal(signal.SIGTERM, lambda *_: print("handled")) is signal.SIG_DFL
        {TERMINATE}
        {ONE_RUN}
    """
    assert run(source, tmp_path).stdout == "handled\n"
    assert saved(tmp_path) == [("out.json", {"work": 1})]


def test_a_handler_that_cleans_up_and_raises_the_signal_again_saves(tmp_path):
    source = f"""
        import signal
        def clean_up(number, frame):
            {ONE_RUN}
            signal.signal(number, previous)
            signal.raise_signal(number)
        previous = signal.signal(signal.SIGTERM, clean_up)
        {TERMINATE}
    """
    run(source, tmp_path, status=TERMINATED)
    assert saved(tmp_path) == [("out.json", {"work": 1})]


def test_a_handler_that_restores_the_default_at_once_can_still_clean_up(tmp_path):
    source = f"""
        import os, signal
        signal.signal(signal.SIGTERM, lambda number, _: signal.signal(number, signal.SIG_DFL))
        {TERMINATE}
        os.wait() if os.fork() else os._exit(0)  # By now the thread has read all that it was told.
        {ONE_RUN}
    """
    run(source, tmp_path)
    assert saved(tmp_path) == [("out.json", {"work": 1})]


def test_an_event_loop_finds_the_wakeups_free_and_gets_its_signals(tmp_path):
    source = f"""
        import asyncio, signal
        assert signal.set_wakeup_fd(-1) == -1
        async def main():
            arrived = asyncio.Event()
            asyncio.get_running_loop().add_signal_handler(signal.SIGUSR1, arrived.set)
            signal.raise_signal(signal.SIGUSR1)
            await arrived.wait()
            {ONE_RUN}
            {TERMINATE}
        asyncio.run(main())
    """
    run(source, tmp_path, status=TERMINATED)
    assert saved(tmp_path) == [("out.json", {"work": 1})]


def test_sigterm_reaches_native_code_after_an_event_loop_has_closed(tmp_path):
    source = f"""
        import asyncio, ctypes, os, signal
        async def main():
            asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, print)
        asyncio.run(main())
        {ONE_RUN}
        # This returns to Python only once the process is gone.
        ctypes.CDLL(None).system(b"exec >&- 2>&-; kill $PPID; while kill -0 $PPID; do sleep 0.05; done")
    """
    run(source, tmp_path, status=TERMINATED)
    assert saved(tmp_path) == [("out.json", {"work": 1})]


def test_a_containers_first_process_saves_and_still_ignores_sigterm(tmp_path):
    container = ["unshare", "--user", "--map-root-user", "--pid", "--fork"]
    if launch(["sh", "-c", " ".join([*container, "true"])], tmp_path, status=None).returncode:
        pytest.skip("no process namespaces")
    source = f"""
        import time
        {ONE_RUN}
        {TERMINATE}
        while not os.path.exists("out.json"):
            time.sleep(0.01)
        {ONE_RUN}
    """
    run(source, tmp_path, [*container, *PYTHON])
    assert saved(tmp_path) == [("out.json", {"work": 2})]


def test_sigterm_saves_though_it_interrupts_the_holder_of_the_reports_lock(tmp_path):
    source = own_source("with lock: pass") + f"lock.acquire(); {TERMINATE}"
    run_program(source, tmp_path, status=TERMINATED)
    assert saved(tmp_path) == [("out.json", {"work": 1})]


def test_sigterm_ends_the_process_though_no_report_can_be_had(tmp_path):
    source = own_source("may_read.wait()", grace=0.2) + TERMINATE
    run_program(source, tmp_path, status=TERMINATED)
    assert files_left(tmp_path) == []


def test_sigterm_during_the_last_save_lets_it_finish(tmp_path):
    source = f"""
        import os, signal
        {ONE_RUN}
        os.fsync = lambda _: signal.raise_signal(signal.SIGTERM)
    """
    run(source, tmp_path, status=TERMINATED)
    assert saved(tmp_path) == [("out.json", {"work": 1})]
    assert files_left(tmp_path) == ["out.json"]


def test_a_daemon_that_reuses_every_descriptor_saves_and_keeps_its_files_clean(tmp_path):
    source = f"""
        import os, sys, time
        def wait_for_threads(count):
            while len(sys._current_frames()) != count:
                time.sleep(0.01)
        wait_for_threads(3)
        os.closerange(3, 100)
        logs = [open(f"{{number}}.log", "w") for number in range(5)]
        wait_for_threads(2)  # The one that lost its pipe ends.
        {ONE_RUN}
        {TERMINATE}
    """
    run(source, tmp_path, status=TERMINATED)
    assert saved(tmp_path) == [("out.json", {"work": 1})]
    assert [path.read_text() for path in tmp_path.glob("*.log")] == [""] * 5


PATCHES = {
    "gevent": "from gevent import monkey; monkey.patch_all()",
    "freezegun": "import freezegun; freezegun.freeze_time('2020-01-01').start()",
    "unittest": "from unittest import mock; mock.patch.multiple('time', sleep=abs, monotonic=int).start()",
}


@pytest.mark.parametrize("package", PATCHES)
@pytest.mark.parametrize("patched_first", [False, True])
def test_a_patched_rank_and_its_child_save_regularly_and_on_sigterm(tmp_path, package, patched_first):
    require(package)
    source = f"""
        {PATCHES[package] if patched_first else ""}
        from runtimemeasure import manager
        from runtimemeasure.processes import autosave, schedule
        schedule.PERIOD_S = 0.02
        autosave.save_at_exit(manager, ["out.json"])
        {"" if patched_first else PATCHES[package]}
        import os
        if child := os.fork():
            print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
        {ONE_RUN}
        while not os.path.exists("out.rank3.json" if child else f"out.rank3.pid{{os.getpid()}}.json"):
            pass
        {ONE_RUN}
        {TERMINATE}
    """
    (tmp_path / "program.py").write_text(textwrap.dedent(source))
    done = launch([*PYTHON, "program.py"], tmp_path, status=TERMINATED, **RANK_3)
    assert (int(done.stdout), done.stderr) == (TERMINATED, "")
    assert saved(tmp_path) == [("out.rank3.json", {"work": 2}), ("out.rank3.pidN.json", {"work": 2})]


def test_the_program_finds_no_thread_of_ours_and_forks_with_no_warning(tmp_path):
    source = f"""
        import os, threading
        for _ in range(30):
            os.wait() if os.fork() else os._exit(0)
        print(len(threading.enumerate()), flush=True)
        {ONE_RUN}
        {TERMINATE}
    """
    done = run(source, tmp_path, [*PYTHON, "-W", "always"], status=TERMINATED, **RANK_3)
    assert (done.stdout, done.stderr) == ("1\n", "")
    assert saved(tmp_path) == [("out.rank3.json", {"work": 1})]


def test_a_killed_process_leaves_its_latest_regular_save(tmp_path):
    source = """
        import os, signal
        from runtimemeasure import Report
        for count in (1, 2):
            while not os.path.exists("out.json") or Report.load("out.json")["work"].count < count:
                time.sleep(0.01)
            if count == 1:
                manager.add_sample("work", 1)
        print(len(threading.enumerate()), flush=True)
        signal.raise_signal(signal.SIGKILL)
    """
    done = run_program(own_source(period=0.02) + textwrap.dedent(source), tmp_path, status=-signal.SIGKILL)
    assert (counts(tmp_path), done.stdout) == ({"work": 2}, "1\n")


def test_a_regular_save_that_is_stuck_holds_up_neither_timers_nor_forks_nor_the_last_save(tmp_path):
    stuck = "if limit == (0,): reading.set(); may_read.wait()"
    source = f"""
        import os
        reading.wait()
        {ONE_RUN}
        os.wait() if os.fork() else os._exit(0)
    """
    run_program(own_source(stuck, period=0.02) + textwrap.dedent(source), tmp_path)
    assert saved(tmp_path) == [("out.json", {"work": 2})]


def test_a_save_may_come_while_the_program_imports_multiprocessing(tmp_path):
    source = """
        import sys
        def save_midway(frame, event, _):
            if event == "call" and frame.f_globals.get("__name__") == "multiprocessing.process":
                schedule.saver_of(None).save(last=False)
        sys.setprofile(save_midway)
        import multiprocessing
        sys.setprofile(None)
        print(open("out.json").read(1))
    """
    done = run_program(own_source() + textwrap.dedent(source), tmp_path)
    assert (done.stdout, done.stderr) == ("{\n", "")


def test_a_rank_that_leaves_its_world_keeps_to_one_file(tmp_path):
    source = f"""
        import os
        while not os.path.exists("out.rank3.json"):
            time.sleep(0.01)
        del os.environ["PMI_RANK"]
        {ONE_RUN}
    """
    run_program(own_source(period=0.02) + textwrap.dedent(source), tmp_path, **RANK_3)
    assert saved(tmp_path) == [("out.rank3.json", {"work": 2})]


def test_sigterm_saves_a_stalled_devices_runs_as_pending(tmp_path, cl_device):
    source = f"""
        import pyopencl as cl
        [platform] = [p for p in cl.get_platforms() if p.name == {cl_device.platform.name!r}]
        context = cl.Context(platform.get_devices()[:1])
        queue = cl.CommandQueue(context, properties=cl.command_queue_properties.PROFILING_ENABLE)
        never = cl.UserEvent(context)
        manager.add_cl_event("stalled", cl.enqueue_marker(queue, wait_for=[never]))
        {ONE_RUN}
        {TERMINATE}
    """
    run(source, tmp_path, status=TERMINATED)
    report = Report.load(tmp_path / "out.json")
    assert (report["stalled"].pending, report["work"].count) == (1, 1)


def test_sigterm_saves_wherever_it_finds_the_interpreter(tmp_path):
    source = f"""
        import os, signal
        class Block:
            def __enter__(self): pass
            def __exit__(self, *_): pass
        ready, say_ready = os.pipe()
        statuses = set()
        for _ in range(200):
            if not (child := os.fork()):
                {ONE_RUN}
                os.write(say_ready, b"!")
                while True:
                    with Block(): pass
            os.read(ready, 1)
            os.kill(child, signal.SIGTERM)
            statuses.add(os.waitstatus_to_exitcode(os.wait()[1]))
        print(*statuses)
    """
    assert run(source, tmp_path).stdout == f"{TERMINATED:d}\n"
    assert counts(tmp_path) == {"work": 200}
