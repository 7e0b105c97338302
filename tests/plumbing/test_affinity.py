import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import pytest

from plumbing import affinity, core_choice
from plumbing.core_choice import Chooser, better_cores
from tests.harness.stack import ROOT

ALLOWED = frozenset(os.sched_getaffinity(0))
SHARED = min(ALLOWED)
IDLE_CORES = {0: 0.0, 1: 0.1}


@pytest.fixture
def on_a_thread(monkeypatch):
    """Runs work on one thread, in a process that shares a core."""
    monkeypatch.setattr(affinity, "set_cores", lambda *_: None)  # A server of another test may be choosing.
    monkeypatch.setattr(affinity, "_all_cores", ALLOWED)
    monkeypatch.setattr(affinity, "_shared_cores", frozenset([SHARED]))
    with ThreadPoolExecutor(1) as thread:
        yield lambda work: thread.submit(work).result()


@pytest.fixture
def new_chooser():
    prefix = f"dragoman-test-{uuid4()}-"
    choosers = []

    def new():
        choosers.append(Chooser(prefix))
        return choosers[-1]

    yield new
    for chooser in choosers:
        chooser.release()


def cores():
    return os.sched_getaffinity(0)


def test_only_a_thread_that_has_shared_the_core_returns_to_it(on_a_thread):
    on_a_thread(affinity.return_to_core)
    assert on_a_thread(cores) == ALLOWED
    on_a_thread(affinity.share_core)
    assert on_a_thread(cores) == {SHARED}
    on_a_thread(affinity.use_all_cores)
    assert on_a_thread(cores) == ALLOWED
    on_a_thread(affinity.return_to_core)
    assert on_a_thread(cores) == {SHARED}


def cores_of_a_new_thread():
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(cores).result()


def cores_of_a_new_process():
    printed = subprocess.check_output([sys.executable, "-c", "import os; print(*os.sched_getaffinity(0))"])
    return set(map(int, printed.split()))


@pytest.mark.parametrize("start", [cores_of_a_new_thread, cores_of_a_new_process])
def test_what_a_sharing_thread_starts_gets_every_core(on_a_thread, start):
    affinity.start_others_on_all_cores()
    on_a_thread(affinity.share_core)
    assert on_a_thread(start) == ALLOWED


def test_threads_that_start_together_all_run():
    """Python 3.11 kills a new thread that sets its profile function while another's is in an audit hook."""
    program = """if True:
        import sys, threading, time
        from plumbing import affinity
        affinity.start_others_on_all_cores()
        sys.addaudithook(lambda *_: time.sleep(0.01))
        ran = []
        threads = [threading.Thread(target=ran.append, args=[number]) for number in range(8)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        print(len(ran))
    """
    assert subprocess.check_output([sys.executable, "-c", program], cwd=ROOT, text=True).strip() == "8"


def test_work_that_calls_back_into_the_engine_keeps_every_core(on_a_thread):
    def call_back():
        affinity.return_to_core()
        return cores()

    def work():
        affinity.share_core()
        inside = affinity.call_on_all_cores_unless_quick(work, call_back)
        affinity.return_to_core()
        return inside, cores()

    assert on_a_thread(work) == (ALLOWED, {SHARED})


def test_work_stays_on_the_core_only_while_it_has_been_quick(on_a_thread, monkeypatch):
    def work():
        affinity.share_core()
        return affinity.call_on_all_cores_unless_quick(work, cores)

    monkeypatch.setattr(affinity, "QUICK_SECONDS", 3600)
    seen = [on_a_thread(work) for _ in range(affinity.QUICK_STREAK + 1)]
    assert seen == [ALLOWED] * affinity.QUICK_STREAK + [{SHARED}]
    monkeypatch.setattr(affinity, "QUICK_SECONDS", 0)
    assert [on_a_thread(work), on_a_thread(work)] == [{SHARED}, ALLOWED]


def test_a_process_moves_only_for_the_load_of_others():
    assert better_cores(None, 0.7, {0: 0.5, 1: 0.1, 2: 0.9}) == [1, 0, 2]
    assert better_cores(0, 0.9, {0: 1.0, 1: 0.0}) == []
    assert better_cores(0, 0.4, {0: 1.0, 1: 0.5, 2: 0.1}) == [2]


def test_each_busy_process_gets_a_core_of_its_own_while_any_is_left(new_chooser):
    choosers = [new_chooser() for _ in range(3)]
    for chooser in choosers:
        chooser.choose(1, IDLE_CORES)
    assert [chooser.core for chooser in choosers] == [0, 1, None]
    choosers[0].release()
    choosers[2].choose(1, IDLE_CORES)
    assert choosers[2].core == 0


def test_a_process_that_moves_frees_its_core(new_chooser, monkeypatch):
    monkeypatch.setattr(core_choice, "MOVE_CHANCE", 1)
    mover = new_chooser()
    mover.choose(0.5, IDLE_CORES)
    mover.choose(0.5, {0: 1.0, 1: 0.0})
    other = new_chooser()
    other.choose(1, IDLE_CORES)
    assert (mover.core, other.core) == (1, 0)


def test_a_core_is_given_up_when_it_is_forbidden_or_the_process_is_idle(new_chooser, monkeypatch):
    chooser = new_chooser()
    chooser.choose(0.01, IDLE_CORES)
    assert chooser.core is None
    chooser.choose(1, IDLE_CORES)
    chooser.choose(1, {1: 0.9})
    assert chooser.core == 1
    monkeypatch.setattr(core_choice, "IDLE_SECONDS", 0.001)
    time.sleep(0.002)
    chooser.choose(0.01, IDLE_CORES)
    assert chooser.core is None


def test_a_forked_child_does_not_keep_the_claim(tmp_path):
    program = f"""if True:
        import os
        from plumbing.core_choice import Chooser
        chooser = Chooser("{uuid4()}")
        chooser.choose(1, {{0: 0}})
        started, end = os.pipe(), os.pipe()
        if not os.fork():
            os.close(end[1])
            os.write(started[1], b".")
            os.read(end[0], 1)
            os._exit(0)
        os.read(started[0], 1)
        chooser.release()
        chooser.choose(1, {{0: 0}})
        print(chooser.core)
    """
    env = os.environ | {"DJANGO_SETTINGS_MODULE": "config.settings", "DRAGOMAN_HOME": str(tmp_path)}
    assert subprocess.check_output([sys.executable, "-c", program], cwd=ROOT, env=env, text=True).strip() == "0"
