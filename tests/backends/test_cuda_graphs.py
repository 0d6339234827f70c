"""Timers inside CUDA graphs, and around other people's captures. Every capture is in global mode."""

import contextlib
import gc
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest
from cuda_tools import IS_FAKE, capture, captured_nodes, gate, new_stream, replay, spin
from graphs import about, timed_graph
from interleaving import ctrl_c, run_with_break_in
from rigs import enabled_manager
from subprocesses import run_python

from runtimemeasure import Stopwatch, TimerWarning


@pytest.fixture
def stream():
    return new_stream()


def test_every_replay_is_a_run(manager, stream):
    graph = timed_graph(manager, stream, quantity=8)
    assert not manager.report()
    replay(graph, stream, 10_000)
    timing = manager.get_timing("kernel")
    assert (timing.count, timing.calls, timing.quantity, timing.dropped) == (10_000, 10_000, 80_000, 0)
    assert timing.median_ms == about(0.02)
    assert (timing.host_ms, timing.per_step.count) == (0, 0)


def test_a_read_waits_for_replays_on_the_stream_that_captured(manager, stream):
    graph = timed_graph(manager, stream, ms=20)
    graph[0].launch(stream)
    assert manager.get_timing("kernel").count == 1


def test_nested_timers_and_stages_are_replayed(manager, stream):
    with capture(stream) as graph, manager.cuda_timer("model"):
        spin(0.4)
        with manager.cuda_timer("a") as stage:
            spin(0.1)
            stage.next("b")
            spin(0.2)
    replay(graph, stream, 50)
    tree = manager.report().tree
    assert [(path, m.count) for path, m in tree.items()] == [
        (("model",), 50),
        (("model", "a"), 50),
        (("model", "b"), 50),
    ]
    assert (tree["model", "a"].median_ms, tree["model", "b"].median_ms) == (about(0.1), about(0.2))
    assert sum(m.self_ms for m in tree.values()) == pytest.approx(tree["model"].total_ms)
    assert tree["model"].self_ms >= 50 * 0.4


def test_a_stop_and_the_start_after_it_share_a_kernel_unless_work_comes_between(manager, stream):
    with capture(stream) as graph, manager.cuda_timer("model"):
        for name, ms in (("a", 0.1), ("b", 0.2), (None, 0.4), ("c", 0.3), ("a", 0.1)):
            with manager.cuda_timer(name) if name else contextlib.nullcontext():
                spin(ms)
        assert captured_nodes(stream) == 12  # Five kernels, five starts, and only two stops of their own.
    replay(graph, stream, 50)
    model, *stages = manager.report().values()
    assert [(m.count, m.median_ms) for m in stages] == [(100, about(0.1)), (50, about(0.2)), (50, about(0.3))]
    assert model.self_ms == pytest.approx(model.total_ms - sum(m.total_ms for m in stages))


@pytest.mark.skipif(IS_FAKE, reason="the simulation has no branches")
def test_branches_that_start_after_one_stop_are_each_timed(manager, stream):
    branch = new_stream()
    with capture(stream) as graph:
        with manager.cuda_timer("trunk"):
            spin(0.1)
        branch.wait_event(stream.record())
        for name, ms, on in (("left", 0.2, branch), ("right", 0.4, stream)):
            with manager.cuda_timer(name, on):
                spin(ms, on)
        stream.wait_event(branch.record())
        with manager.cuda_timer("joined"):
            spin(0.1)
    replay(graph, stream, 50)
    assert [(m.count, m.median_ms) for m in manager.report().values()] == [
        (50, pytest.approx(ms, abs=0.02)) for ms in (0.1, 0.2, 0.4, 0.1)
    ]


@pytest.mark.skipif(not IS_FAKE, reason="needs two GPUs")
def test_a_start_on_another_gpu_shares_no_kernel_with_a_stop(manager, stream):
    import fake_gpu

    fake_gpu.thread.device = 1
    branch = new_stream()
    fake_gpu.thread.device = 0
    with capture(stream) as graph:
        with manager.cuda_timer("first", stream):
            spin(1)
        # As after branch.wait_event(stream.record()).
        fake_gpu.streams[branch.ptr].capture = fake_gpu.streams[stream.ptr].capture
        with manager.cuda_timer("second", branch):
            spin(2)
        fake_gpu.streams[branch.ptr].capture = None
    replay(graph, stream, 5)
    assert [(m.count, m.mean_ms) for m in manager.report().values()] == [(5, about(1)), (5, about(2))]


def test_graphs_and_eager_runs_share_a_name(manager, stream):
    other = new_stream()
    short, long = (timed_graph(manager, on, ms=ms, numbered=True) for on, ms in ((stream, 0.1), (other, 0.3)))
    for _ in range(20):
        short[0].launch(stream)
        long[0].launch(other)
    with manager.cuda_timer("kernel", stream):
        pass
    timing = manager.get_timing("kernel")
    assert (timing.count, len(timing.runs_ms)) == (41, 40)
    assert sorted(timing.runs_ms)[10::20] == [about(0.1), about(0.3)]


def test_replays_obey_reset_and_warm_up(manager, stream):
    manager.configure(warmup_runs=3)
    graph = timed_graph(manager, stream)
    replay(graph, stream, 50)
    assert manager.get_timing("kernel").count == 47
    replay(graph, stream, 5)
    manager.reset()
    gc.collect()
    replay(graph, stream, 7)
    assert manager.get_timing("kernel").count == 7


def test_a_graph_captured_while_disabled_is_untouched(manager, stream):
    manager.disable()
    graph = timed_graph(manager, stream)
    manager.enable()
    replay(graph, stream)
    assert not manager.report()


def test_a_graph_outlives_its_manager_and_other_managers_are_unaffected(manager, stream):
    private = enabled_manager()
    orphan, ours = timed_graph(private, stream), timed_graph(manager, stream)
    del private
    gc.collect()
    replay(orphan, stream, 3)
    replay(ours, stream, 2)
    assert manager.get_timing("kernel").count == 2


def test_a_pair_that_straddles_a_capture_is_dropped(manager, stream):
    manager.start_cuda_timer("into", stream)
    with capture(stream) as first:
        spin(0.01)
        manager.stop_cuda_timer("into")
        manager.start_cuda_timer("across")
        manager.start_cuda_timer("out")
    manager.stop_cuda_timer("out")
    with capture(stream) as second:
        spin(0.01)
        manager.stop_cuda_timer("across", stream)
    replay(first, stream, 2)
    replay(second, stream, 2)
    with pytest.warns(TimerWarning, match="same graph capture"):
        report = manager.report()
    assert [(m.count, m.dropped) for m in report.values()] == [(0, 1)] * 3


def test_replays_appear_on_the_timeline_when_they_ran(manager, stream):
    manager.configure(timeline=True)
    graph = timed_graph(manager, stream, ms=1)
    with manager.regular_timer("host"):
        replay(graph, stream, 20)
    timeline = manager.report().timeline
    (host,) = [row for row in timeline.slices if timeline.paths[row["path"]] == ("host",)]
    starts = [row["start_ms"] for row in timeline.slices if timeline.paths[row["path"]] == ("host", "kernel")]
    assert len(starts) == 20
    assert host["start_ms"] - 5 <= min(starts) <= max(starts) <= host["start_ms"] + host["duration_ms"]


@pytest.mark.parametrize("in_thread", [False, True])
def test_timers_and_reads_leave_a_capture_whole(manager, stream, in_thread):
    other = new_stream()
    replay(timed_graph(manager, other, "earlier"), other)
    manager.configure(timeline=True)

    def use_everything():
        for _ in manager.steps(range(40)):
            with manager.cuda_timer("eager", other):
                spin(0.05, other)
        assert Stopwatch(on=other).stop() >= 0
        manager.configure(fence=True)
        with manager.cuda_timer("eager", other):
            pass
        counts = [m.count for m in manager.report().values()]
        manager.reset()
        return counts

    with ThreadPoolExecutor(1) as pool, capture(stream) as graph:
        spin(0.01)
        counts = pool.submit(use_everything).result() if in_thread else use_everything()
    replay(graph, stream)
    assert counts == [1, 41]


def test_a_timer_on_the_default_stream_spares_a_blocking_capture(manager):
    stream = new_stream(non_blocking=False)
    with capture(stream) as graph:
        spin(0.01)
        with manager.cuda_timer("default", 0):
            pass
    replay(graph, stream)
    with pytest.warns(TimerWarning, match="destroyed a graph capture"):
        assert manager.get_timing("default").dropped == 1


def test_a_read_without_waiting_leaves_running_replays_for_later(manager, stream):
    graph = timed_graph(manager, stream)
    with gate(stream):
        graph[0].launch(stream)
        assert manager.get_timing("kernel", timeout=0).count == 0
    assert manager.get_timing("kernel").count == 1


def test_memory_is_bounded_over_thousands_of_graphs(manager, stream):
    def capture_many():
        for _ in range(1000):
            replay(timed_graph(manager, stream, ms=0), stream)
        manager.report()
        gc.collect()
        ours = tracemalloc.take_snapshot().filter_traces([tracemalloc.Filter(False, "*/fake_cuda/*")])
        return sum(trace.size for trace in ours.traces if "tracemalloc" not in trace.traceback[0].filename)

    tracemalloc.start()
    try:
        before, after = capture_many(), capture_many()
    finally:
        tracemalloc.stop()
    assert after - before < 100_000  # Up to a batch of durations waits to be folded.
    assert manager.get_timing("kernel").count == 2000


def test_first_use_inside_a_capture_and_an_overflowing_ring():
    result = run_python("""
        import time
        from cuda_tools import capture, new_stream, replay, spin
        from runtimemeasure import manager
        from runtimemeasure.backends.cuda import kernels

        kernels.CAPACITY = 4096
        manager.enable()
        stream = new_stream()
        with capture(stream) as rare, manager.cuda_timer("rare"):
            spin(0.001)
        with capture(stream) as common, manager.cuda_timer("common"):
            spin(0.001)
        replay(rare, stream, 3)
        for _ in range(2):
            replay(common, stream, 9000)
            print([(m.count, m.dropped) for m in manager.report(timeout=0).values()])
        for _ in range(20):
            with manager.regular_timer("host"):
                replay(common, stream, 1000)
                time.sleep(0.05)  # Until a collection is due. A ring of the real size lasts for many.
        print(manager.get_timing("common").count)
    """)
    assert result.stdout == "[(0, 3), (4096, 4904)]\n[(0, 3), (8192, 9808)]\n28192\n", result.stderr
    assert result.stderr.count("than the ring holds") == 2


def test_a_capture_that_the_program_broke_raises_nothing_from_timers(manager, stream):
    replay(timed_graph(manager, stream), stream)

    def break_a_capture():
        with capture(stream), manager.cuda_timer("outer"):
            with pytest.raises(RuntimeError):
                stream.synchronize()
            with manager.cuda_timer("inner"):
                pass
            with pytest.warns(TimerWarning):
                reports.append(manager.report())

    reports = []
    with pytest.raises(RuntimeError, match=r"(?i)invalidated"):
        break_a_capture()
    assert [(m.count, m.dropped) for m in reports[0].values()] == [(1, 0), (0, 0), (0, 1)]


def test_a_read_waits_while_replays_finish_and_warns_when_they_do_not(manager, stream):
    graph = timed_graph(manager, stream, ms=10)
    with gate(stream):
        for _ in range(80):
            graph[0].launch(stream)
        with pytest.warns(TimerWarning, match="replays may be running"):
            manager.report(timeout=0.05)
    assert manager.get_timing("kernel", timeout=0.5).count == 80


def test_an_eager_run_after_a_capture_is_the_first(manager, stream):
    timed_graph(manager, stream)
    with manager.cuda_timer("kernel", stream):
        spin(1, stream)
    timing = manager.get_timing("kernel")
    assert timing.first_ms == timing.total_ms


@pytest.mark.filterwarnings("ignore::runtimemeasure.TimerWarning")
def test_ctrl_c_in_a_read_costs_one_replay_at_most(manager, stream):
    with capture(stream) as graph, manager.cuda_timer("a") as stage:
        stage.next("b")
    counted = 0
    for point in range(150):
        replay(graph, stream, 40)
        with contextlib.suppress(KeyboardInterrupt):
            run_with_break_in(point, lambda: manager.report(timeout=0), ctrl_c)
        before, counted = counted, sum(m.count for m in manager.report().values())
        assert counted - before in (79, 80)


def test_ctrl_c_leaves_the_threads_capture_mode_as_it_was(stream):
    from runtimemeasure.backends.cuda import driver

    for point in range(30):
        with contextlib.suppress(KeyboardInterrupt):
            run_with_break_in(point, lambda: driver.is_busy(stream.ptr), ctrl_c)
        assert driver.make("cuThreadExchangeStreamCaptureMode") == 0  # Global, the default.
