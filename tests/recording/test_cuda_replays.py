"""A graph's replay belongs where it ran."""

import contextlib
import itertools
import threading
import time
import weakref

import pytest
from cuda_tools import IS_FAKE, capture, gate, new_stream, replay, spin
from graphs import about, timed_graph

from runtimemeasure import TimerWarning
from runtimemeasure.backends.cuda.capturing import GraphLog


@pytest.fixture
def stream():
    return new_stream()


def counts(manager):
    return {path: m.count for path, m in manager.report().tree.items()}


@pytest.mark.parametrize("where", ["the stream that captured", "another", "the current one"])
def test_a_replay_is_under_the_timer_around_its_launch_however_late_it_runs(manager, stream, where):
    with manager.regular_timer("set-up"):
        graph = timed_graph(manager, stream, "layer", ms=0.5)
    on = stream if where == "the stream that captured" else new_stream()
    with on if where == "the current one" else new_stream(), gate(on):
        for name, times in (("prefill", 1), ("decode", 4), ("prefill", 2)):
            with manager.cuda_timer(name, None if where == "the current one" else on):
                spin(1, on)
                for _ in range(times):
                    graph[0].launch(on)
    assert counts(manager) == {
        ("set-up",): 1,
        ("prefill",): 2,
        ("prefill", "layer"): 3,
        ("decode",): 1,
        ("decode", "layer"): 4,
    }
    assert manager.get_timing("decode").self_ms == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("held_up_at", range(2))
def test_a_host_that_is_held_up_between_two_boundaries_misplaces_no_replay(
    manager, stream, monkeypatch, held_up_at
):
    graph, on, queued = timed_graph(manager, stream, "layer", ms=0.5), new_stream(), itertools.count()
    mark_boundary = GraphLog.mark_boundary

    def mark_and_wait(log, clock, kind):
        mark_boundary(log, clock, kind)
        if next(queued) == held_up_at:
            time.sleep(0.005)
            held.close()
            on.synchronize()

    with contextlib.ExitStack() as held:
        held.enter_context(gate(on))
        with manager.cuda_timer("decode", on):
            graph[0].launch(on)
        monkeypatch.setattr(GraphLog, "mark_boundary", mark_and_wait)
        with manager.regular_timer("idle"):
            pass
    assert counts(manager) == {("decode",): 1, ("decode", "layer"): 1, ("idle",): 1}


def test_a_replay_is_under_a_host_timer_too(manager, stream):
    graph = timed_graph(manager, stream, "layer")
    with gate(stream):
        graph[0].launch(stream)
        with manager.regular_timer("request"):
            graph[0].launch(stream)
            graph[0].launch(stream)
    assert counts(manager) == {("layer",): 1, ("request",): 1, ("request", "layer"): 2}


def test_graphs_on_two_streams_each_keep_their_own_parent(manager, stream):
    other = new_stream()
    graphs = {
        name: (timed_graph(manager, on, f"in {name}"), on) for name, on in (("a", stream), ("b", other))
    }
    with gate(stream), gate(other):
        for name, (graph, on) in [*graphs.items()] * 5:
            with manager.cuda_timer(name, on):
                graph[0].launch(on)
    assert counts(manager) == {("a",): 5, ("a", "in a"): 5, ("b",): 5, ("b", "in b"): 5}


def test_a_replay_is_under_neither_of_two_threads_timers_on_its_stream(manager, stream):
    graph = timed_graph(manager, stream, "layer")
    thread = threading.Thread(target=manager.start_cuda_timer, args=("theirs", stream))
    with manager.cuda_timer("ours", stream):
        thread.start()
        thread.join()
        graph[0].launch(stream)
        manager.stop_cuda_timer("theirs")
    assert counts(manager) == {("ours",): 1, ("theirs",): 1, ("layer",): 1}


def test_replays_obey_pause_disable_and_reset_as_of_their_launch(manager, stream):
    graph = timed_graph(manager, stream)

    def launch(times):
        for _ in range(times):
            graph[0].launch(stream)

    with gate(stream):
        launch(32)
        manager.reset()
        launch(1)
        with manager.paused():
            launch(2)
        launch(4)
        manager.disable()
        launch(8)
        manager.enable()
        launch(16)
        manager.disable()
    assert manager.get_timing("kernel").count == 21


@pytest.mark.parametrize("every", [1, 10])
def test_replays_and_eager_runs_are_sampled_alike(manager, stream, every):
    manager.configure(warmup_steps=2)
    graph = timed_graph(manager, stream, "replayed", ms=0.2)
    with gate(stream):
        for _ in manager.steps(range(42), every=every):
            graph[0].launch(stream)
            with manager.cuda_timer("eager", stream):
                spin(0.2, stream)
    for m in manager.report().values():
        assert (m.count, m.warmup_count, m.per_step.count) == (40 // every, 2, 40 // every)
        assert m.per_step.median_ms == pytest.approx(0.2, abs=0.02)


def test_a_step_lasts_until_its_replays_are_done(manager, stream):
    graph = timed_graph(manager, stream, ms=20)
    replay(graph, stream)
    manager.report()
    for _ in manager.steps(range(9)):
        graph[0].launch(stream)
    report = manager.report()
    assert report.whole_steps.count == 9
    assert report.whole_steps.median_ms >= 19.9


@pytest.mark.parametrize("form", ["block", "pair"])
@pytest.mark.parametrize("skipped_by", ["steps", "pause"])
def test_a_graph_captured_while_nothing_is_measured_is_timed_later(manager, stream, skipped_by, form):
    def capture_one():
        with capture(stream) as graph:
            if form == "block":
                with manager.cuda_timer("kernel", quantity=3):
                    spin(0.02)
            else:
                manager.start_cuda_timer("kernel")
                spin(0.02)
                manager.stop_cuda_timer("kernel", quantity=3)
        replay(graph, stream)
        return graph

    if skipped_by == "pause":
        with manager.paused():
            graph = capture_one()
    else:
        (graph,) = [capture_one() for _ in manager.steps([0], every=1000)]
        assert not manager.report().steps.count
    replay(graph, stream, 5)
    timing = manager.get_timing("kernel")
    assert (timing.count, timing.quantity, timing.median_ms) == (5, 15, about(0.02))


@pytest.mark.filterwarnings("ignore:.*twice at once")
def test_staggered_instances_of_one_graph_are_right_or_dropped(manager, stream):
    other = new_stream()
    first = timed_graph(manager, stream, ms=2)
    second = second_instance(first)
    with gate(stream), gate(other):
        spin(1, other)
        for _ in range(10):
            first[0].launch(stream)
            second(other)
    other.synchronize()
    timing = manager.get_timing("kernel")
    assert timing.count + timing.dropped == 20
    assert not timing.count or timing.min_ms >= 1.99
    manager.reset()
    replay(first, stream, 3)
    assert (manager.get_timing("kernel").count, manager.get_timing("kernel").median_ms) == (3, about(2))


def second_instance(graph):
    """CUDA runs the launches of one instance in turn."""
    if IS_FAKE:
        return graph[0].launch
    from runtimemeasure.backends.cuda.driver import call, make

    instance = make("cuGraphInstantiateWithFlags", graph[0].graph, 0)
    uploading = new_stream()
    call("cuGraphUpload", instance, uploading.ptr)
    graph[0].upload(uploading)
    uploading.synchronize()
    return lambda stream: call("cuGraphLaunch", instance, stream.ptr)


@pytest.mark.skipif(not IS_FAKE, reason="needs a clock that steps back")
def test_a_clock_that_steps_back_drops_the_run(manager, stream, monkeypatch):
    import fake_gpu

    with capture(stream) as graph, manager.cuda_timer("kernel"):
        pass
    stamp = fake_gpu.Kernels._close
    monkeypatch.setattr(fake_gpu.Kernels, "_close", lambda self, now, *rest: stamp(self, now - 2000, *rest))
    with gate(stream):
        graph[0].launch(stream)
    with pytest.warns(TimerWarning, match="stepped back"):
        assert (manager.get_timing("kernel").count, manager.get_timing("kernel").dropped) == (0, 1)


def test_a_stream_that_captured_is_not_kept_alive(manager):
    stream = new_stream()
    graph, alive = timed_graph(manager, stream), weakref.ref(stream)
    with manager.regular_timer("first"):
        replay(graph, stream)
    manager.report()
    del stream
    with (other := new_stream()), manager.regular_timer("second"):
        replay(graph, other)
    assert alive() is None
    assert counts(manager) == {("first",): 1, ("first", "kernel"): 1, ("second",): 1, ("second", "kernel"): 1}


def test_a_replay_inside_a_timer_of_its_own_name_counts_once(manager, stream):
    graph = timed_graph(manager, stream, "step", ms=2)
    for _ in range(5):
        with manager.cuda_timer("step", stream):
            graph[0].launch(stream)
    assert counts(manager) == {("step",): 5}


def test_replays_on_a_stream_that_gets_no_boundaries_are_counted_and_not_placed(manager, stream):
    graph, other = timed_graph(manager, stream, ms=50), new_stream()
    for _ in manager.steps(range(8), every=2):
        with manager.regular_timer("request"):
            graph[0].launch(other)
            time.sleep(0.005)
    other.synchronize()
    report = manager.report()
    assert (report.tree["kernel"].count, report["kernel"].per_step.count) == (8, 0)
    assert "neither current" in report.notices[0]


def test_an_interval_keeps_the_replays_that_finished_before_a_reset_and_drops_the_rest(manager, stream):
    graph, reports = timed_graph(manager, stream), []
    with manager.on_interval(reports.append, seconds=1000):
        replay(graph, stream, 3)
        with gate(stream):
            graph[0].launch(stream)
            manager.reset()
        manager.report()
    assert (reports[0]["kernel"].count, reports[0]["kernel"].dropped) == (3, 1)
