"""Device runs that are counted in batches, while the program and the device go on."""

import collections
import contextlib
import gc
import itertools
import random
import sys
import time
import weakref
from functools import partial

import cuda_tools
import pytest
from interleaving import ctrl_c, run_with_break_in, run_with_thread_switch, thread
from rigs import SLACK, CudaRig, enabled_manager, own_ms

from runtimemeasure import TimerError
from runtimemeasure.native import IS_COMPILED
from runtimemeasure.recording import collector


@pytest.mark.parametrize("device_is_behind", [False, True])
def test_many_runs_add_up(manager, device, device_is_behind):
    works = []
    with device.gate() if device_is_behind else contextlib.nullcontext():
        for _ in manager.steps(range(60)):
            with device.scope(manager, "outer"), device.scope(manager, "a", quantity=8) as stage:
                works.append(device.work(0.1))
                stage.next("b")
            if not device_is_behind:
                device.finish()
    outer, a, b = manager.report().values()
    assert [(m.count, m.per_step.count, m.quantity) for m in (outer, a, b)] == [
        (60, 60, 0),
        (60, 60, 480),
        (60, 60, 0),
    ]
    assert a.total_ms >= sum(work() for work in works) * SLACK
    assert a.per_step.total_ms == pytest.approx(a.total_ms)
    assert outer.self_ms == pytest.approx(outer.total_ms - a.total_ms - b.total_ms, abs=0.01)
    assert 0 < a.host_ms + b.host_ms < outer.host_ms


def test_many_events_add_up_to_their_own_stamps(manager, opencl):
    durations = []
    with opencl.scope(manager, "outer"):
        for _ in range(150):
            manager.add_cl_event("kernel", event := opencl.launch(0.01), queue=opencl.queue, quantity=2)
            event.wait()
            durations.append(own_ms(event))
    outer, kernel = manager.report().values()
    assert (kernel.count, kernel.quantity, kernel.last_ms) == (150, 300, durations[-1])
    assert kernel.total_ms == pytest.approx(sum(durations))
    assert outer.self_ms == pytest.approx(outer.total_ms - sum(durations))


def test_a_stream_is_let_go_once_its_later_runs_are_read(manager):
    rig = CudaRig()
    for _ in range(100):
        with rig.scope(manager, "outer"), rig.scope(manager, "inner"):
            pass
    alive = weakref.ref(rig.stream)
    del rig
    assert manager.report()["inner"].count == 100
    assert alive() is None


def test_a_host_parent_loses_the_host_time_of_every_child(manager, device):
    with manager.regular_timer("frame"):
        for _ in range(10):
            with device.scope(manager, "kernel"):
                pass
    frame, kernel = manager.report().values()
    assert frame.self_ms == pytest.approx(frame.total_ms - kernel.host_ms)


def test_every_run_reaches_the_timeline(manager, device):
    manager.configure(timeline=True)
    for _ in range(150):
        with device.scope(manager, "job"):
            pass
        device.finish()
    assert len(manager.report().timeline.slices) == 150


def test_each_step_is_summed_whole_although_its_runs_are_collected_apart(manager, opencl):
    (event := opencl.launch(0.1)).wait()
    for _ in manager.steps(range(400)):
        for _ in range(17):
            manager.add_cl_event("kernel", event, queue=opencl.queue)
    per_step = manager.get_timing("kernel").per_step
    ms = own_ms(event)
    assert (per_step.count, per_step.min_ms, per_step.max_ms) == pytest.approx((400, 17 * ms, 17 * ms))


def test_device_work_that_is_collected_after_the_last_step_extends_the_loop(manager, device):
    with manager.step(), device.scope(manager, "job"):
        pass
    device.finish()
    with device.gate():
        with manager.step(), device.scope(manager, "job"):
            pass
        time.sleep(0.1)
    device.finish()
    with manager.regular_timer("collects"):
        pass
    assert manager.report().loop_ms >= 90


def test_next_follows_a_change_of_current_stream(manager):
    stream = cuda_tools.new_stream()
    for _ in range(3):
        with manager.cuda_timer("first") as stage, stream, cuda_tools.gate(stream):
            cuda_tools.spin(20)
            stage.next("second")
            cuda_tools.spin(5)
            stage.next("third")
    second = manager.get_timing("second")
    assert 4.9 <= second.min_ms <= second.max_ms < 20


def test_a_host_stop_does_not_close_a_later_device_run(manager, device):
    for _ in range(2):
        device.start(manager, "job")
        with pytest.raises(TimerError, match="belongs to the"):
            manager.stop_regular_timer("job")
        device.stop(manager, "job")
    assert manager.get_timing("job").count == 2


def test_a_finished_run_does_not_wait_behind_a_later_numbered_one(manager, device):
    for _ in range(2):
        with device.scope(manager, "plain"):
            pass
    device.finish()
    with device.gate():
        with device.scope(manager, "numbered", numbered=True):
            pass
        assert manager.get_timing("plain", timeout=0).count == 2


def test_a_child_is_counted_before_its_numbered_parent(manager, device):
    def frame():
        with device.scope(manager, "frame", numbered=True), device.scope(manager, "kernel"):
            device.work(2)

    frame()
    manager.report()
    frame()
    device.finish()
    with device.gate():
        frame()
        outer, kernel = manager.report(timeout=0).values()
    assert outer.self_ms == pytest.approx(outer.total_ms - kernel.total_ms, abs=0.01)
    assert (outer.count, kernel.count) == (2, 2)


def test_slow_runs_are_collected_long_before_a_batch_is_full(clock, manager, device):
    for _ in range(10):
        with device.scope(manager, "job"):
            clock.advance(1000)
        device.finish()
    assert len(manager._collector.pending_runs()) == 1


def nested(rig, manager):
    with rig.scope(manager, "outer"), rig.scope(manager, "a", quantity=1) as stage:
        rig.finish()
        stage.next("b")
        rig.finish()


@pytest.fixture
def frequent_collections(monkeypatch):
    monkeypatch.setattr(collector, "_EVERY_S", 0.0)


@pytest.mark.filterwarnings("ignore::runtimemeasure.TimerWarning")
@pytest.mark.usefixtures("frequent_collections")
def test_no_run_is_lost_or_counted_twice_wherever_ctrl_c_lands(device):
    for point in itertools.count():
        manager = enabled_manager()
        nested(device, manager)
        nested(device, manager)
        with contextlib.suppress(KeyboardInterrupt):
            run_with_break_in(point, partial(nested, device, manager), ctrl_c)
            break
        assert manager.depth() == 0
        nested(device, manager)
        report = manager.report(timeout=5)
        assert all(m.count >= 3 and m.count + m.dropped <= 4 and not m.pending for m in report.values())
        assert report["a"].quantity == report["a"].count
    assert point > 20 or IS_COMPILED


def events_in_use():
    from fake_gpu import events

    from runtimemeasure.backends.cuda.contexts import primary

    gc.collect()
    free = primary(0).free
    assert len(set(free)) == len(free)
    # Anchors, which line the clocks up, go to a stream of their own.
    pooled = [event for event in events.values() if event.stream != primary(0).idle_stream()]
    return sum(event.device == 0 for event in pooled) - len(free)


@pytest.mark.usefixtures("frequent_collections")
def test_no_run_or_event_is_lost_wherever_a_report_with_reset_cuts_in():
    rig = CudaRig()

    def cut_in(manager, reports):
        reports.append(manager.report(timeout=0, reset=True))
        nested(rig, manager)
        nested(rig, manager)

    before = events_in_use() if cuda_tools.IS_FAKE else None
    for point in itertools.count():
        manager, reports = enabled_manager(), []
        nested(rig, manager)
        nested(rig, manager)
        if not run_with_thread_switch(
            point, partial(nested, rig, manager), partial(cut_in, manager, reports)
        ):
            break
        reports.append(manager.report(timeout=5))
        for name in ("outer", "a", "b"):
            assert sum(report[name].count for report in reports if name in report) == 5
    manager.report()
    assert point > 20 or IS_COMPILED
    assert before is None or events_in_use() == before


def test_a_read_leaves_alone_the_runs_that_another_thread_stops_and_starts_meanwhile():
    rig = CudaRig()

    def move_on(manager):
        for _ in range(2):
            rig.stop(manager, "job")
            rig.work(1)
            rig.start(manager, "job")

    with thread() as owner:
        for point in itertools.count():
            manager, reports = enabled_manager(), []
            with rig.gate():
                owner(rig.start, manager, "job")
                owner(move_on, manager)
                reached = run_with_thread_switch(
                    point,
                    lambda m=manager, r=reports: r.append(m.report(timeout=0, reset=True)),
                    partial(owner, move_on, manager),
                )
                owner(rig.stop, manager, "job")
            if not reached:
                break
            timing = manager.get_timing("job", timeout=5)
            assert (timing.count, timing.dropped) == (5, 0)
            assert timing.max_ms < 0.9
    assert point > 20 or IS_COMPILED


def test_a_step_is_counted_once_wherever_its_last_run_stops_during_a_read():
    rig = CudaRig()

    def restart(manager):
        rig.stop(manager, "job")
        rig.start(manager, "job")

    with thread() as owner:
        for point in itertools.count():
            manager = enabled_manager()
            with manager.step():
                owner(rig.start, manager, "job")
                owner(restart, manager)
            rig.finish()
            read, cut_in = partial(manager.report, timeout=0), partial(owner, restart, manager)
            reached = run_with_thread_switch(point, read, cut_in)
            owner(rig.stop, manager, "job")
            assert manager.get_timing("job").per_step.count == 1
            if not reached:
                break
    assert point > 20 or IS_COMPILED


class Program:
    """Random nested timers on two simulated streams that move only when told, and what they should read."""

    def __init__(self, seed, streams):
        self.chance, self.streams, self.manager = random.Random(seed), streams, enabled_manager()
        self.queued_ms = [0, 0]
        self.expected = collections.defaultdict(collections.Counter)
        self.in_step = False

    def advance(self, commands):
        sys.modules["fake_gpu"].run_commands([stream.ptr for stream in self.streams], commands)

    def body(self, depth):
        """Return the time that its timers took on each stream."""
        covered = [0, 0]
        for _ in range(self.chance.randrange(5) if depth else 150):
            on, dice = self.chance.randrange(2), self.chance.random()
            if dice < 0.3:
                cuda_tools.spin(ms := self.chance.randrange(1, 9), self.streams[on])
                self.queued_ms[on] += ms
            elif dice < 0.45:
                self.advance(self.chance.choice([3, 1000]))
            elif dice < 0.47:
                self.manager.start_step()
                self.in_step = True
            elif dice < 0.48:
                self.manager.configure(timeline=self.chance.random() < 0.3)
            elif dice < 0.49:
                self.manager.report(timeout=0)
            elif depth < 3:
                covered[on] += self.timer(on, depth) if dice < 0.7 else self.stages(on, depth)
        return covered

    def run(self, name, on, depth, quantity):
        began, in_step = self.queued_ms[on], self.in_step
        covered = self.body(depth + 1)[on]
        ms = self.queued_ms[on] - began
        self.expected[name].update(count=1, ms=ms, own=ms - covered, in_steps=ms * in_step, quantity=quantity)
        return ms

    def timer(self, on, depth):
        name, quantity = f"timer {depth}", self.chance.choice([0, 3])
        self.manager.start_cuda_timer(name, self.streams[on])
        ms = self.run(name, on, depth, quantity)
        self.manager.stop_cuda_timer(name, quantity=quantity)
        return ms

    def stages(self, on, depth):
        with self.manager.cuda_timer(f"first {depth}", self.streams[on]) as stage:
            ms = self.run(f"first {depth}", on, depth, 0)
            stage.next(f"second {depth}")
            stage.add_quantity(quantity := self.chance.choice([0, 5]))
            return ms + self.run(f"second {depth}", on, depth, quantity)


@pytest.mark.skipif(not cuda_tools.IS_FAKE, reason="needs the simulated clock")
@pytest.mark.parametrize("seed", range(8))
def test_random_programs_read_exactly_what_they_queued(seed, monkeypatch):
    program = Program(seed, [cuda_tools.new_stream(), cuda_tools.new_stream()])
    monkeypatch.setattr("fake_gpu.advance", lambda: None)
    program.body(0)
    program.manager.start_step()
    program.manager.end_step()
    program.advance(10**9)
    assert {
        name: collections.Counter(
            count=m.count, ms=m.total_ms, own=m.self_ms, in_steps=m.per_step.total_ms, quantity=m.quantity
        )
        for name, m in program.manager.report(timeout=0).items()
    } == program.expected
