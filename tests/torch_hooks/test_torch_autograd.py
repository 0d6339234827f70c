"""A timer on one of autograd's threads is a child of the timer around the call that it works for."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from figures import near, spend
from torch_tools import (
    DEVICE,
    checkpoint,
    counts_of,
    rows_of,
    table_of,
    timer,
    torch,
    torch_warnings,
    use_autograds_threads,
)

pytestmark = torch_warnings


@pytest.fixture(autouse=True)
def threads(monkeypatch):
    use_autograds_threads(monkeypatch)


def leaf():
    return torch.ones(2, device=DEVICE, requires_grad=True)


def loss_with(*hooks, x=None):
    """The hooks run in the order given."""
    y = leaf() if x is None else x
    for hook in reversed(hooks):
        y = y * 2
        y.register_hook(lambda gradient, hook=hook: hook())
    return y.sum()


@pytest.mark.parametrize("call", ["backward", "grad", "engine"])
def test_a_timer_across_two_hooks_is_a_child_and_leaves_the_parent_its_own_time(clock, manager, call):
    threads = set()

    def start():
        threads.add(threading.get_ident())
        manager.start_regular_timer("hooks")
        assert manager.depth() == 3
        clock.advance(2)

    for _ in range(3):
        x = leaf()
        loss = loss_with(
            lambda: clock.advance(1),
            start,
            lambda: spend(manager, clock, "inner", 4),
            lambda: manager.stop_regular_timer("hooks"),
            x=x,
        )
        with manager.regular_timer("step"), manager.regular_timer("backward"):
            if call == "engine":
                torch.autograd.Variable._execution_engine.run_backward(
                    tensors=(loss,),
                    grad_tensors=(torch.ones_like(loss),),
                    keep_graph=False,
                    create_graph=False,
                    inputs=(),
                    allow_unreachable=True,
                    accumulate_grad=True,
                )
            else:
                loss.backward() if call == "backward" else torch.autograd.grad(loss, x)
    assert threading.get_ident() not in threads
    assert {path[1:]: (row.total_ms, row.self_ms) for path, row in rows_of(manager).items()} == {
        (): near((21, 0)),
        ("backward",): near((21, 3)),
        ("backward", "hooks"): near((18, 6)),
        ("backward", "hooks", "inner"): near((12, 12)),
    }, table_of(manager)


def test_the_devices_timers_nest_as_well(manager):
    hook = timer(manager, "hook")(lambda: None)
    for name in ("first", "second", "first"):
        with timer(manager, name):
            loss_with(hook).backward()
    loss_with(hook).backward()
    expected = {"first": 2, "first > hook": 2, "second": 1, "second > hook": 1, "hook": 1}
    assert counts_of(manager) == expected, table_of(manager)


def test_hooks_on_the_loss_and_final_callbacks_have_the_parent(manager):
    final = manager.regular_timer("final")(lambda: None)
    loss = loss_with(lambda: torch.autograd.Variable._execution_engine.queue_callback(final))
    loss.register_hook(manager.regular_timer("loss")(lambda gradient: None))
    with manager.regular_timer("backward"):
        loss.backward()
    assert counts_of(manager) == {"backward": 1, "backward > loss": 1, "backward > final": 1}


def test_a_pass_inside_a_pass_stays_under_the_outer_timer(manager):
    hook = manager.regular_timer("hook")(lambda: None)
    loss = checkpoint(
        lambda x: loss_with(hook, x=x) if torch.is_grad_enabled() else x.sum(), leaf(), use_reentrant=True
    )
    with manager.regular_timer("backward"):
        loss.backward()
    assert counts_of(manager) == {"backward": 1, "backward > hook": 1}


def test_a_task_is_the_parent_even_if_it_only_inherits_its_path(manager):
    hook = manager.regular_timer("hook")(lambda: None)

    async def timed(name):
        with manager.regular_timer(name):
            await asyncio.sleep(0)
            loss_with(hook).backward()

    async def untimed():
        loss_with(hook).backward()

    async def main():
        await asyncio.gather(timed("a"), timed("b"), untimed())

    with manager.regular_timer("main"):
        asyncio.run(main())
    paths = ["", " > a", " > a > hook", " > b", " > b > hook", " > hook"]
    assert counts_of(manager) == {f"main{path}": 1 for path in paths}


def test_passes_of_several_threads_at_once_each_keep_their_own_parent(manager):
    both_inside = threading.Barrier(2, timeout=30)

    def train(name):
        for _ in range(10):
            # Beside a GPU, the CPU's nodes run in the calling thread.
            # So both timers are open on autograd's thread at once.
            x = leaf() * 2
            x.register_hook(lambda gradient: manager.stop_regular_timer("hooks"))
            y = x.cpu() * 2
            y.register_hook(lambda gradient: (both_inside.wait(), None)[1])
            z = y.to(DEVICE) * 2
            z.register_hook(lambda gradient: manager.start_regular_timer("hooks"))
            with manager.regular_timer(name):
                z.sum().backward()

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(train, "ab"))
    assert counts_of(manager) == {"a": 10, "a > hooks": 10, "b": 10, "b > hooks": 10}, table_of(manager)


def test_a_pause_around_backward_holds_for_its_hooks(manager):
    with manager.regular_timer("outer"), manager.paused():
        loss_with(manager.regular_timer("hook")(lambda: None)).backward()
    assert counts_of(manager) == {"outer": 1}
