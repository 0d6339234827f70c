"""`run` treats a program as `python` does. Python itself is the reference."""

import json
import os
import signal
import subprocess
import sys
import textwrap
import zipfile

import pytest

import runtimemeasure
from runtimemeasure import Report

RUN = ("-m", "runtimemeasure", "run")
TIMER = "from runtimemeasure import manager\nmanager.add_sample('sample', 5)\n"
SURROUNDINGS = """
import sys, __main__
print(sys.argv, sys.path, sys.stdin.read(), vars(__main__) is globals(), sorted(globals()))
print(__name__, __file__, __package__, __cached__, __spec__ and __spec__.name, type(__loader__), __builtins__)
def annotated(x: int): pass
print(annotated.__annotations__, "pyopencl" in sys.modules, "multiprocessing" in sys.modules)
"""


@pytest.fixture
def python(tmp_path):
    """Runs Python in a folder where `source` is program.py."""
    inherited = [os.path.abspath(path) for path in os.environ.get("PYTHONPATH", "").split(os.pathsep) if path]

    def start(*arguments, source=None, **variables):
        if source is not None:
            (tmp_path / "program.py").write_text(textwrap.dedent(source))
        return subprocess.run(
            [sys.executable, *arguments],
            cwd=tmp_path,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(inherited)} | variables,
            input="typed",
            capture_output=True,
            text=True,
            timeout=120,
        )

    return start


@pytest.mark.parametrize(
    "program",
    [["folder/__main__.py"], ["link.py"], ["folder"], ["archive.zip"], ["-m", "folder"], ["-m", "program"]],
    ids=" ".join,
)
def test_the_program_finds_itself_as_under_python(python, tmp_path, program):
    (tmp_path / "folder").mkdir()
    (tmp_path / "folder/__main__.py").write_text(SURROUNDINGS)
    (tmp_path / "link.py").symlink_to("folder/__main__.py")
    with zipfile.ZipFile(tmp_path / "archive.zip", "w") as archive:
        archive.writestr("__main__.py", SURROUNDINGS)
    command = [*program, "-o", "x", "--", "--no-auto", "--help", "-m", "two words", ""]
    expected = python(*command, source=SURROUNDINGS)
    assert "typed True" in expected.stdout
    assert python(*RUN, *command).stdout == expected.stdout


def test_a_safe_path_stays_safe(python):
    expected = python("-P", "program.py", source=SURROUNDINGS)
    assert python("-P", *RUN, "--", "program.py").stdout == expected.stdout != ""


@pytest.mark.parametrize(
    "ending",
    [
        "pass",
        "sys.exit(7)",
        "sys.exit('a message')",
        "def divide(): 1 / 0\ntry: divide()\nexcept Exception as error: raise KeyError('x') from error",
        "import runtimemeasure; raise runtimemeasure.TimerError('the program\\'s own')",
        "raise BrokenPipeError",
        "signal.signal(signal.SIGINT, signal.default_int_handler); signal.raise_signal(signal.SIGINT)",
        "import traceback; sys.excepthook = lambda *error: traceback.print_tb(error[2]); 1 / 0",
        "sys.stdout.close(); sys.stderr = None",
    ],
)
def test_any_ending_keeps_its_status_and_traceback_and_is_followed_by_the_report(python, tmp_path, ending):
    expected = python("program.py", source=f"{TIMER}import signal, sys\nprint('output')\n{ending}\n")
    result = python(*RUN, "-o", "out.json", "-o", "new/out.csv", "program.py")
    assert (result.returncode, result.stdout) == (expected.returncode, "output\n")
    assert result.stderr == f"{expected.stderr}{Report.load(tmp_path / 'out.json')}\n"
    assert "sample" in result.stderr
    assert "sample" in (tmp_path / "new/out.csv").read_text()


def test_ctrl_c_ends_the_process_by_its_signal_whatever_runs_at_exit(python):
    source = "import atexit\natexit.register(eval, '0', {})\nraise KeyboardInterrupt"
    assert python(*RUN, "program.py", source=source).returncode == -signal.SIGINT


def test_a_syntax_error_reads_as_under_python(python):
    expected = python("program.py", source="x = = 1\n")
    result = python(*RUN, "program.py")
    assert result.returncode == expected.returncode == 1
    assert result.stderr.startswith(expected.stderr)


def test_threads_and_exit_handlers_finish_before_the_report(python, tmp_path):
    source = """
        import atexit, pickle, threading
        from runtimemeasure import manager
        class Point: pass
        def late(name):
            manager.add_sample(name, len(pickle.dumps(Point())))
        atexit.register(late, "handler")
        threading.Thread(target=lambda: (threading.main_thread().join(), late("latecomer"))).start()
    """
    result = python(*RUN, "-o", "out.json", "program.py", source=source)
    assert set(Report.load(tmp_path / "out.json")) == {"handler", "latecomer"}
    assert "handler" in result.stderr
    assert "latecomer" in result.stderr


@pytest.mark.parametrize("program", [["program.py"], ["-m", "program"]], ids=" ".join)
def test_spawned_workers_find_the_programs_classes(python, program):
    source = """
        import dataclasses, multiprocessing
        @dataclasses.dataclass
        class Point:
            x: int
        def double(point):
            return Point(point.x * 2)
        if __name__ == "__main__":
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                print(pool.apply(double, [Point(21)]))
    """
    assert python(*RUN, *program, source=source).stdout == "Point(x=42)\n"


def test_a_forked_child_prints_no_table(python):
    source = TIMER + "import os\nif os.fork(): os.wait()\nelse: manager.add_sample('forked', 1)"
    result = python("-W", "ignore", *RUN, "program.py", source=source)
    assert result.stderr.count("sample") == 1
    assert "forked" not in result.stderr


def test_a_trace_file_switches_the_timeline_on(python, tmp_path):
    source = "from runtimemeasure import manager\nwith manager.regular_timer('work'): pass"
    python(*RUN, "-o", "out.trace.json", "program.py", source=source)
    events = json.loads((tmp_path / "out.trace.json").read_text())["traceEvents"]
    assert "work" in [event.get("name") for event in events]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "Name the program"),
        (["typo.py"], "'typo.py': No such file"),
        (["-m", "typo"], "No module named typo"),
        (["-m", "json.typo"], "No module named json.typo"),
        (["."], "__main__"),
        (["-o", "out.xml", "program.py"], "out.xml"),
        (["--fast", "program.py"], "--fast"),
    ],
)
def test_a_bad_command_runs_nothing_and_replaces_nothing(python, tmp_path, arguments, cause):
    (tmp_path / "old.json").write_text("old")
    result = python(*RUN, "-o", "old.json", *arguments, source="print('ran')")
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert cause in result.stderr
    assert (tmp_path / "old.json").read_text() == "old"


OPENCL = """
import importlib.util, multiprocessing, sys
assert importlib.util.find_spec("pyopencl") and "pyopencl" not in sys.modules
from pyopencl import Buffer, CommandQueue, Context, Program, get_platforms, mem_flags
def work():
    platform = next(platform for platform in get_platforms() if platform.name == sys.argv[1])
    context = Context(platform.get_devices()[:1])
    kernel = Program(context, "kernel void one(global int *x) { *x = 1; }").build().one
    out = Buffer(context, mem_flags.READ_WRITE, 4)
    with CommandQueue(context) as queue:
        print(queue.properties)
        for _ in range(3):
            kernel(queue, (1,), None, out)
if __name__ == "__main__":
    if sys.argv[2:]:
        worker = multiprocessing.get_context(sys.argv[2]).Process(target=work)
        worker.start()
        worker.join()
    else:
        work()
"""


def test_an_unedited_pyopencl_program_is_timed(python, tmp_path, cl_device):
    result = python(*RUN, "-o", "out.json", "program.py", cl_device.platform.name, source=OPENCL)
    assert result.returncode == 0, result.stderr
    assert Report.load(tmp_path / "out.json")["kernel:one"].count == 3
    assert "kernel:one" in result.stderr
    assert "UsedAfterExit" not in result.stderr


def test_no_auto_leaves_pyopencl_alone(python, cl_device):
    result = python(*RUN, "--no-auto", "program.py", cl_device.platform.name, source=OPENCL)
    assert result.stdout == "0\n"
    assert "kernel:one" not in result.stderr


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_a_workers_kernels_are_saved_in_its_own_file(python, tmp_path, cl_device, method):
    source = OPENCL.replace("assert ", "")
    result = python(*RUN, "-o", "out.json", "program.py", cl_device.platform.name, method, source=source)
    counts = [Report.load(path)["kernel:one"].count for path in tmp_path.glob("out.pid*.json")]
    assert counts == [3], result.stderr


@pytest.mark.parametrize(
    ("child", "options", "expected"),
    [
        pytest.param(["child.py"], [], [3], id="unedited"),
        pytest.param(["-c", "import runtimemeasure, child; child.work()"], [], [3], id="imports it first"),
        pytest.param(["-c", "import child, runtimemeasure; child.work()"], [], [3], id="imports it last"),
        pytest.param([*RUN, "child.py"], [], [3], id="run again"),
        pytest.param([*RUN, "--no-auto", "child.py"], [], [], id="run again with no-auto"),
        pytest.param(["-c", "import runtimemeasure, child; child.work()"], ["--no-auto"], [], id="no-auto"),
    ],
)
def test_a_subprocesss_kernels_are_timed_once(python, tmp_path, cl_device, child, options, expected):
    (tmp_path / "child.py").write_text(OPENCL)
    source = f"import subprocess, sys; subprocess.run([sys.executable, *{child}, sys.argv[1]], check=True)"
    result = python(*RUN, "-o", "out.json", *options, "program.py", cl_device.platform.name, source=source)
    assert result.returncode == 0, result.stderr
    assert [Report.load(path)["kernel:one"].count for path in tmp_path.glob("out.pid*.json")] == expected


@pytest.mark.parametrize("outer", ["cupy", "jax"])
def test_a_child_follows_run_once_a_cuda_library_is_whole(python, tmp_path, outer):
    (tmp_path / "triton.py").touch()
    (tmp_path / f"{outer}.py").write_text("import sys, triton\nprint('runtimemeasure' in sys.modules)")
    child = f"import sys, {outer}; print(sys.modules['runtimemeasure'].manager.is_enabled())"
    source = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {child!r}])"
    (tmp_path / "runtimemeasure").symlink_to(os.path.dirname(runtimemeasure.__file__))
    result = python(*RUN, "-o", "out.json", "program.py", source=source)
    assert result.stdout == "False\nTrue\n", result.stderr


def test_a_worker_that_ignores_pythonpath_is_timed_too(python, tmp_path, cl_device):
    (tmp_path / "runtimemeasure").symlink_to(os.path.dirname(runtimemeasure.__file__))
    result = python(
        "-E", *RUN, "-o", "out.json", "program.py", cl_device.platform.name, "spawn", source=OPENCL
    )
    counts = [Report.load(path)["kernel:one"].count for path in tmp_path.glob("out.pid*.json")]
    assert counts == [3], result.stderr


@pytest.mark.parametrize("has_sitecustomize", [False, True])
def test_a_child_with_no_kernels_starts_as_under_python(python, tmp_path, has_sitecustomize):
    (tmp_path / "own").mkdir()
    if has_sitecustomize:
        (tmp_path / "own/sitecustomize.py").write_text("print('customised')")
    child = "import sys; print(sys.path, 'numpy' in sys.modules, 'runtimemeasure' in sys.modules)"
    source = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {child!r}], stderr=1)"
    path = os.pathsep.join([str(tmp_path / "own"), os.path.dirname(os.path.dirname(runtimemeasure.__file__))])
    expected = python("program.py", source=source, PYTHONPATH=path).stdout
    assert expected.count("customised") == 2 * has_sitecustomize
    assert python(*RUN, "-o", "out.json", "program.py", PYTHONPATH=path).stdout == expected


def test_a_pyopencl_that_cannot_be_hooked_does_not_stop_the_program(python, tmp_path):
    (tmp_path / "pyopencl.py").write_text("VERSION = 1")
    result = python(*RUN, "program.py", source="import pyopencl; print(pyopencl.VERSION)")
    assert (result.returncode, result.stdout) == (0, "1\n")
    assert "cannot be timed automatically" in result.stderr


def test_a_syntax_error_does_not_crash_the_installed_command(python, tmp_path):
    launcher = "import sys\nfrom runtimemeasure.cli.main import main\nsys.exit(main())\n"
    (tmp_path / "launcher.py").write_text(launcher)
    (tmp_path / "broken.py").write_text("x = (")
    result = python("launcher.py", "run", "broken.py", PYTHONMALLOC="debug")
    assert (result.returncode, "SyntaxError" in result.stderr) == (1, True)


def test_a_file_that_cannot_be_saved_is_refused_before_the_program_runs(python, tmp_path):
    (tmp_path / "hello.py").write_text("print('hello')")
    result = python("-m", "runtimemeasure", "run", "-o", "hello.py/out.json", "hello.py")
    assert (result.returncode, result.stdout, "not a folder" in result.stderr) == (2, "", True)


GATED = """
import sys, pyopencl as cl
(platform,) = [each for each in cl.get_platforms() if each.name == sys.argv[1]]
queue = cl.CommandQueue(context := cl.Context(platform.get_devices()[:1]))
kernel = cl.Program(context, "kernel void one() {}").build().one
kernel(queue, (1,), None).wait()
kernel(queue, (1,), None, wait_for=[gate := cl.UserEvent(context)])
"""


def test_a_command_that_can_never_start_is_not_waited_for(python, tmp_path, cl_device):
    if cl_device.platform.name == "Oclgrind" or "NVIDIA" in cl_device.platform.name:
        pytest.skip("the driver itself may hang on a queue that waits for a user event")
    result = python(*RUN, "-o", "out.json", "program.py", cl_device.platform.name, source=GATED)
    timing = Report.load(tmp_path / "out.json")["kernel:one"]
    assert (result.returncode, timing.count, timing.pending) == (0, 1, 1)
    assert "Waiting for a device" not in result.stderr


def test_a_long_wait_at_exit_is_announced(python, cl_device):
    if cl_device.platform.name == "Oclgrind":
        pytest.skip("Oclgrind cannot flush a queue that waits for a user event")
    source = f"""{GATED}
import runtimemeasure
runtimemeasure.manager.configure(kernels=False)
class Opener:
    def write(self, text):
        gate.set_status(0)
        print(text)
    def flush(self): pass
sys.stderr = Opener()
"""
    result = python("-W", "ignore", *RUN, "program.py", cl_device.platform.name, source=source)
    assert "Waiting for a device" in result.stdout
    assert "Pending" not in result.stderr


def test_a_forked_child_goes_on_timing_kernels(python, cl_device):
    source = f"""
import os, sys, pyopencl
from runtimemeasure import manager
manager.enable()
manager.configure(kernels=True)
if not os.fork():
    with manager.regular_timer("child"):
        exec({GATED.rpartition("kernel(queue")[0]!r})
    report = manager.report()
    print(report.tree["child", "kernel:one"].count, report["child"].busy_ms == report.busy_ms >= 0)
    manager.configure(kernels=False)
    print(pyopencl.CommandQueue(context).properties)
else:
    os.wait()
"""
    result = python("program.py", cl_device.platform.name, source=source)
    assert result.stdout == "1 True\n0\n", result.stderr
