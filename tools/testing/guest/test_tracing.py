# SPDX-License-Identifier: GPL-2.0
"""Tracers, probes, livepatches and sched_ext beside a scheduler module."""

import re

import pytest

from tools.testing import tiers
from tools.testing.measure import start, wait_until

TRACING = "cd /sys/kernel/tracing"
FUNCTION = "enqueue_task_fair"  # which the witness changes


def traced(guest, pattern):
    script = f"{TRACING}; : > trace; usleep 100000; grep -c -e '{pattern}' trace || true"
    return int(guest.run(script))


class Tracer:
    def __init__(self, on, off, pattern):
        self.on, self.off, self.pattern = on, off, pattern

    def attach(self, guest):
        guest.run(f"{TRACING}; {self.on}")

    def detach(self, guest):
        guest.run(f"{TRACING}; {self.off}")

    def fires(self, guest):
        return traced(guest, self.pattern) > 0


class Bpf:
    def __init__(self, hook):
        self.hook = hook

    def attach(self, guest):
        self.pid = start(guest, f"bpfhook {self.hook} > /tmp/calls")
        wait_until(guest, "grep -q attached /tmp/calls")

    def detach(self, guest):
        guest.run(f"kill {self.pid}; rm /tmp/calls")
        wait_until(guest, f"[ ! -e /proc/{self.pid}/fd/0 ]")

    def fires(self, guest):
        before = self.calls(guest)
        guest.run("usleep 300000")
        return self.calls(guest) > before

    def calls(self, guest):
        lines = guest.run(f"wc -l < /tmp/calls; kill -USR1 {self.pid}")
        wait_until(guest, f"[ $(wc -l < /tmp/calls) -gt {lines} ]")
        return int(guest.run("tail -n 1 /tmp/calls"))


def ftrace(tracer, pattern):
    on = f"echo {FUNCTION} > set_ftrace_filter; echo {tracer} > current_tracer"
    return Tracer(on, "echo nop > current_tracer", pattern)


def event(name, create=":", remove=":"):
    on, off = (f"echo {value} > events/{name}/enable" for value in (1, 0))
    return Tracer(f"{create}; {on}", f"{off}; {remove}", f" {name.split('/')[1]}: ")


HOOKS = {
    "tracepoint": event("sched/sched_switch"),
    "function": ftrace("function", f": {FUNCTION} <-"),
    "function_graph": ftrace("function_graph", f"{FUNCTION}("),
    "kprobe": event("kprobes/hit", f"echo p:hit {FUNCTION} > kprobe_events", ": > kprobe_events"),
    "fentry": Bpf(f"fentry {FUNCTION}"),
}


def test_hooks_work_whichever_comes_first(swap_guest):
    with swap_guest("witness") as (guest, witness):
        witness.load("enable=0 trap=1")
        assert traced(guest, FUNCTION) == 0
        for name, hook in HOOKS.items():
            # Attached before the switch and detached under the module, then the reverse.
            for enabled in (True, False):
                hook.attach(guest)
                assert hook.fires(guest), name
                witness.switch(enabled)
                assert hook.fires(guest), name
                hook.detach(guest)
        witness.remove()


@pytest.mark.slow
def test_stack_traces_and_switches_in_the_modules_code(swap_guest, kernel):
    with swap_guest("witness") as (guest, witness):
        before = start(guest, "sleep 1000")
        witness.load()
        after = start(guest, "sleep 1000")
        wait_until(guest, f"grep -q nanosleep /proc/{after}/wchan")
        assert guest.run(f"cat /proc/{after}/wchan") == guest.run(f"cat /proc/{before}/wchan")

        trace = guest.run(f"""{TRACING}; echo stacktrace > events/sched/sched_switch/trigger
            usleep 100000; echo '!stacktrace' > events/sched/sched_switch/trigger; cat trace""")
        frames = " ".join(re.findall(r"=> (\S+)", trace))
        assert re.search(
            r"plug.__schedule plugsched_schedule schedule do_nanosleep .*? entry_", frames
        )

        # Schedstats are a static key, and so is each feature.
        wakeups = "awk '/^cpu/ { n += $6 } END { print n }' /proc/schedstat"
        assert guest.run(f"usleep 1000; {wakeups}") == "0"
        assert guest.run(f"sysctl -qw kernel.sched_schedstats=1; usleep 1000; {wakeups}") != "0"
        guest.run(f"{TRACING}; echo hrtick* > set_ftrace_filter; echo function > current_tracer")
        guest.run("echo NO_HRTICK > /sys/kernel/debug/sched/features")
        start(guest, "taskset 1 load spin 2")
        assert traced(guest, ": hrtick_start <-") == 0
        guest.run("echo HRTICK > /sys/kernel/debug/sched/features")
        assert traced(guest, ": hrtick_start <-") > 0

        # Preemption is a static call, here in the module's try_to_wake_up().
        guest.run(f"{TRACING}; echo nop > current_tracer")
        start(guest, "load futex 2")
        for mode in ("full",) if kernel in tiers.LINUX_7 else ("none", "full"):
            preempted = guest.run(f"""echo {mode} > /sys/kernel/debug/sched/preempt; {TRACING}
                : > trace; echo stacktrace:300 > events/sched/sched_switch/trigger; sleep 1
                echo '!stacktrace' > events/sched/sched_switch/trigger
                grep -A 1 preempt_schedule_thunk trace | grep -c '=> plug' || true""")
            assert (preempted != "0") == (mode == "full")


@pytest.mark.slow
@pytest.mark.parametrize("kernel", tiers.AFTER_6_12)
def test_the_end_of_each_switch_is_reported_once(swap_guest):
    """Both halves of __schedule() have the tracepoint."""
    with swap_guest("witness", "exits") as (guest, witness, exits):
        witness.load()
        exits.load()
        read = "cat /sys/module/exits/parameters/starts /sys/module/exits/parameters/ends"
        # The two are read one after the other, so the guest has to be quiet then.
        counts = guest.run(f"sleep 1; {read}; load futex 2 1; sleep 1; {read}").split()
        starts, ends = (int(b) - int(a) for a, b in zip(counts, counts[2:], strict=False))
        assert 100 < ends == pytest.approx(starts, abs=4)

        read = "cat /sys/module/exits/parameters/stays"
        before, after = map(int, guest.run(f"{read}; load yield 1 1; {read}").split())
        assert after > before


def test_a_kprobe_inside_a_replaced_body_is_refused_or_refuses(swap_guest):
    with swap_guest("witness") as (guest, witness):
        # Whichever offset is the first instruction boundary past the entry.
        offset = guest.run(f"""{TRACING}; for n in $(seq 16 40); do
            if echo p:deep {FUNCTION}+$n > kprobe_events; then echo $n; break; fi
            done 2>/dev/null""")
        guest.must_fail("insmod /witness.ko", "Text file busy")
        assert f"a kprobe is at {FUNCTION}+{int(offset):#x}" in guest.console()

        guest.run(f"{TRACING}; : > kprobe_events")
        witness.load()
        probe = f"{TRACING}; echo p:deep {FUNCTION}+{offset} > kprobe_events"
        guest.must_fail(probe, "Invalid argument")
        witness.switch(False)
        guest.run(probe)


@pytest.mark.slow
@pytest.mark.parametrize("kernel", [*tiers.LINUX_6_12, *tiers.BEFORE_6_12])
def test_a_stack_that_cannot_be_unwound_blocks(swap_guest):
    """Linux 7 can unwind through a BPF trampoline."""
    with swap_guest("witness") as (guest, witness):
        witness.load("enable=0 timeout_ms=300")
        hook = Bpf("fexit hrtimer_nanosleep")
        hook.attach(guest)
        pid = start(guest, "sleep 1000")
        wait_until(guest, f"grep -q nanosleep /proc/{pid}/stack")
        guest.must_fail(f"echo 1 > {witness.path('enabled')}", "Device or resource busy")
        assert witness.report()["result"] == "busy"
        assert "cannot be unwound" in witness.report()["obstacle"]
        hook.detach(guest)
        guest.run(f"kill {pid}; echo 10000 > /sys/module/witness/parameters/timeout_ms")
        witness.switch(True)


def livepatch(guest, limit):
    guest.run(f"insmod /livepatch.ko function=__x64_sys_sched_get_priority_{limit}")
    wait_until(guest, "grep -q 0 /sys/kernel/livepatch/livepatch/transition")


def remove_livepatch(guest):
    guest.run("echo 0 > /sys/kernel/livepatch/livepatch/enabled")
    wait_until(guest, "rmmod livepatch")


def fifo_limits(guest):
    return re.search(r"SCHED_FIFO.*: (\S+)", guest.run("chrt -m")).group(1)


def test_livepatches_in_both_orders(swap_guest):
    """The witness changes the lowest priority to 5, and leaves the highest alone."""
    with swap_guest("witness", "livepatch") as (guest, witness, _):
        livepatch(guest, "max")
        witness.load()
        assert fifo_limits(guest) == "5/77"
        remove_livepatch(guest)
        livepatch(guest, "max")  # cumulative, and yet the scheduler stays
        assert fifo_limits(guest) == "5/77"
        remove_livepatch(guest)
        assert "overrides" not in guest.console()

        livepatch(guest, "min")
        assert "overrides this scheduler's __x64_sys_sched_get_priority_min" in guest.console()
        witness.switch(False)
        guest.must_fail(f"echo 1 > {witness.path('enabled')}", "Text file busy")
        assert "livepatch replaces __x64_sys_sched_get_priority_min" in witness.report()["obstacle"]
        remove_livepatch(guest)
        assert fifo_limits(guest) == "1/99"


@pytest.mark.slow
@pytest.mark.parametrize("kernel", ["lockdep", *tiers.AFTER_6_12])
def test_sched_ext_and_a_module_exclude_each_other(swap_guest):
    def await_state(state):
        wait_until(guest, f"grep -qx {state} /sys/kernel/sched_ext/state")

    # Without SMT: put_prev_task_scx() can warn when a sibling picks for its CPU.
    with swap_guest("ring", smt=False) as (guest, ring):
        ring.load()
        guest.must_fail("timeout 20 bpfhook scheduler", "Device or resource busy")
        ring.switch(False)

        pid = start(guest, "bpfhook scheduler")
        await_state("enabled")
        guest.must_fail(f"echo 1 > {ring.path('enabled')}", "Text file busy")
        assert "sched_ext" in ring.report()["obstacle"]
        guest.run(f"kill {pid}")
        await_state("disabled")
        ring.switch(True)
