# SPDX-License-Identifier: GPL-2.0
"""Ordinary things that must neither block a switch nor fail a trial."""

import pytest

from tools.testing import tiers
from tools.testing.measure import TRACING, start, wait_until

# The callers of a switch are in the first three. Their parents sleep in the last.
OWN_PATH = ("vfs_write", "ksys_write", "do_init_module", "kernel_wait4")
SERVER = "/sys/kernel/debug/sched/fair_server/cpu1/runtime"


def hook_returns(guest, kind, *functions):
    """`kind` is "graph", or "kret" or "fret" and a digit: a kretprobe or an fprobe."""
    if kind == "graph":
        on = f"echo {' '.join(functions)} > set_ftrace_filter; echo function_graph > current_tracer"
    else:
        letter = "p" if kind.startswith("kret") else "f"
        on = f"""for f in {" ".join(functions)}; do
            echo {letter}:{kind}/$f $f%return >> dynamic_events; done
            echo 1 > events/{kind}/enable"""
    guest.run(f"cd {TRACING}; {on}")


def unhook_returns(guest):
    guest.run(f"cd {TRACING}; echo 0 > events/enable; echo nop > current_tracer; :> dynamic_events")


def test_hooked_returns_on_the_callers_path_do_not_block(swap_guest):
    with swap_guest("witness", smt=False) as (guest, witness):
        hook_returns(guest, "kret1", *OWN_PATH)
        witness.load()
        witness.switch(False)
        hits = guest.run(f"awk '{{ print $2 }}' {TRACING}/kprobe_profile").split()
        assert len(hits) == len(OWN_PATH) and "0" not in hits

        # The tracer that came last hooks first, so each new one ends up beneath the others.
        has_fprobes = not guest.attempt(f"grep -q 'f\\[:' {TRACING}/README").status
        for number, kind in enumerate(("graph", "fret1" if has_fprobes else "kret2")):
            hook_returns(guest, kind, *OWN_PATH)
            witness.switch(number == 0)

        unhook_returns(guest)
        for kind in ("graph", "kret1", "kret2"):
            hook_returns(guest, kind, *OWN_PATH)
        witness.switch(True)


@pytest.mark.slow
@pytest.mark.parametrize("kernel", tiers.WITH_FAIR_SERVER)
def test_runnable_tasks_are_inspected_beneath_hooked_returns(swap_guest):
    def prepare(priority, command):
        """It waits for SIGCONT, because the witness would hold a later chrt as well."""
        pid = start(guest, f"taskset 2 chrt -f {priority} sh -c 'kill -STOP $$; exec {command}'")
        wait_for(pid, "status", "^State:.T")
        return pid

    def wait_for(pid, file, pattern):
        wait_until(guest, f"grep -q '{pattern}' /proc/{pid}/{file}")

    with swap_guest("witness", smt=False) as (guest, witness):
        # A switch needs the hog's CPU for its kernel threads, and would be slow on 5% of it.
        guest.run(f"echo 900000000 > {SERVER}")
        witness.load()
        for kind in ("kret1", "graph", "kret2"):
            hook_returns(guest, kind, "msleep", "hrtimer_nanosleep")

        inside, outside = prepare(10, "chrt -m"), prepare(10, "sleep 1000")
        hog = prepare(20, "load spin 1")
        guest.run(f"sysctl -w kernel.sched_test=1; kill -CONT {inside} {outside}")
        wait_for(inside, "stack", "msleep")
        wait_for(outside, "stack", "nanosleep")
        guest.run(f"kill -CONT {hog}")
        wait_for(hog, "comm", "^load")
        guest.run(f"kill {outside}")
        for pid in (inside, outside):
            wait_for(pid, "status", "^State:.R")

        # Only the hooked return address of msleep() shows that this task is in the module.
        guest.run("echo 300 > /sys/module/witness/parameters/timeout_ms")
        assert "busy" in guest.attempt(f"echo 0 > {witness.path('enabled')}").output
        report = witness.report()
        assert report["task"] == f"{inside} chrt"
        assert report["obstacle"].startswith("inside plug.witness_wait")

        guest.run(f"taskset -p 1 {inside}; sysctl -w kernel.sched_test=0")
        guest.run("echo 10000 > /sys/module/witness/parameters/timeout_ms")
        # After its teardown hook, the witness waits for Tasks RCU, and so for that task to run.
        start(guest, f"sh -c 'echo 0 > {witness.path('enabled')}'")
        wait_until(guest, "[ ! -e /proc/witness ]", seconds=20)
        guest.run(f"grep -q '^State:.R' /proc/{outside}/status; kill {hog}")
        assert witness.report()["result"] == "done"


def trial_beside(module, commands, then, server_ms=50):
    """The state of a trial, after `then` has run beside the commands, which start in order."""
    starts = "".join(
        f"""{command} load spin 1 & pids="$pids $!"
        until grep -qx load /proc/$!/comm; do usleep 20000; done\n"""
        for command in commands
    )
    # The script outranks all that it starts, or it might never get to end them. The watching
    # thread stays on CPU 0, where no fair server holds it up.
    module.guest.run(f"""echo 600 > {module.path("trial")}; chrt -f -p 60 $$
        taskset -p 1 $(ps | awk '/[p]lugsched.watch/ {{ print $1 }}')
        echo {server_ms}000000 > {SERVER}
        {starts}
        {then}
        kill -9 $pids; echo 50000000 > {SERVER}""")
    state = module.trial()["state"]
    module.switch(False)
    wait_until(module.guest, "! ps | grep -q '[p]lugsched/'")
    return state


@pytest.mark.slow
@pytest.mark.parametrize("kernel", tiers.WITH_FAIR_SERVER)
def test_a_trial_tells_starvation_from_the_wait_behind_real_time_tasks(swap_guest):
    # Not 'chrt -o', which would spring this scheduler's trap.
    fair, idle, low, hog = (f"taskset 2 chrt {p}" for p in ("-b 0", "-i 0", "-f 10", "-f 50"))
    with swap_guest("starve", smt=False) as (guest, starve):
        starve.load("enable=0 starve_ms=1000")
        states = {
            "low weight": trial_beside(starve, (idle, fair, hog), "sleep 5"),
            "no server": trial_beside(starve, (fair, hog), "sleep 2", server_ms=0),
            "behind the server": trial_beside(starve, (fair, low, hog), "sleep 3", server_ms=800),
        }
        assert states == dict.fromkeys(states, "running")

        # With a hog on each CPU, only the fair server's promise shows that something is amiss.
        trap = f"""chrt -m; for i in $(seq 120); do
            grep -q running {starve.path("trial")} || break; usleep 500000; done"""
        assert trial_beside(starve, (fair, hog, "taskset 1 chrt -f 50"), trap) == "starved"


@pytest.mark.slow
@pytest.mark.parametrize("kernel", ["lockdep"])
def test_forced_idle_behind_a_real_time_task_is_no_starvation(swap_guest):
    low, hog = "taskset 2 cookie chrt -f 10", "taskset 1 cookie chrt -f 50"
    with swap_guest("starve") as (_, starve):
        starve.load("enable=0 starve_ms=1000")
        assert trial_beside(starve, (low, hog), "sleep 3") == "running"
