"""The names of automatic timers."""

from runtimemeasure.backends.registry import CUDA, HOST, OPENCL
from runtimemeasure.integrations import names
from runtimemeasure.integrations.names import names_of


def test_namesakes_are_numbered_as_they_come_and_keep_their_names_through_a_reset(manager):
    def ask(identities):
        return [names_of(manager).timer("kernel:k", OPENCL, identity) for identity in identities]

    assert ask("aba") == ["kernel:k", "kernel:k #2", "kernel:k"]
    manager.reset()
    assert ask("cba") == ["kernel:k #3", "kernel:k #2", "kernel:k"]


def test_a_second_backend_gets_names_of_its_own(manager):
    asked = [(OPENCL, 1), (CUDA, 1), (CUDA, 2), (OPENCL, 2)]
    found = [names_of(manager).timer("kernel:k", *each) for each in asked]
    assert found == ["kernel:k", "kernel:k (cuda)", "kernel:k (cuda) #2", "kernel:k #2"]


def test_endless_namesakes_come_to_share_a_name(manager, monkeypatch):
    monkeypatch.setattr(names, "_MOST_NAMESAKES", 2)
    found = [names_of(manager).timer("kernel:k", OPENCL, identity) for identity in range(4)]
    assert found == ["kernel:k", "kernel:k #2", "kernel:k #more", "kernel:k #more"]


def test_the_programs_definition_of_an_automatic_timer_stands(manager):
    manager.define("alloc:buffer", family="setup")
    manager.add_sample(names_of(manager).timer("alloc:buffer", HOST), 1)
    timing = manager.get_timing("alloc:buffer")
    assert (timing.automatic, timing.family, timing.unit) == (True, "setup", "B")
