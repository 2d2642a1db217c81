# SPDX-License-Identifier: GPL-2.0
"""plugsched on real kernels' files: what it builds, what it refuses, and what it explains."""

import json
import re
import shutil
from collections import defaultdict
from pathlib import Path

import pytest

from plugsched.analysis import reach
from plugsched.author.workspace import load as load_workspace
from plugsched.base import host
from plugsched.base.errors import Error
from plugsched.objects.atoms import Key
from scripts.linux import locate
from tools.testing import kernels
from tools.testing.kernels import plugsched, try_plugsched
from tools.testing.measure import Module


@pytest.fixture
def stock(workspace):
    return workspace("stock")


@pytest.fixture
def refusal(stock, tmp_path):
    """Build with the workspace as it is, expect a refusal, and return its lines."""

    def build(*options):
        done = try_plugsched("build", stock.path, "-o", tmp_path / "out.ko", *options)
        assert done.returncode == 1, done.stdout
        assert "Traceback" not in done.stderr
        assert not list(tmp_path.glob("*out.ko*"))
        return done.stderr

    return build


def assert_lines(text, *patterns):
    assert [pattern for pattern in patterns if not re.search(pattern, text)] == [], text


def test_a_workspace_is_the_kernels_own_source_in_one_commit(stock):
    assert host.git(stock.path, "rev-list", "--count", "HEAD") == "1\n"
    assert host.git(stock.path, "status", "--porcelain") == ""
    assert all(
        name.startswith("kernel/sched/") for name in host.git(stock.path, "ls-files").split()
    )
    assert "not empty" in try_plugsched("init", stock.path, "--kernel", kernels.stock().name).stderr


@pytest.mark.slow
def test_source_that_does_not_match_is_refused(tmp_path):
    source = tmp_path / "linux"
    for directory in ("kernel", "io_uring"):
        shutil.copytree(locate().pristine / directory, source / directory)
    # The patched kernel, with the unpatched source.
    options = kernels.patched().init_options
    done = try_plugsched("init", tmp_path / "work", *options, "--source", source)
    assert done.returncode == 1
    assert "does not match" in done.stderr
    assert list(tmp_path.iterdir()) == [source]


@pytest.mark.slow
def test_changed_types_are_refused(stock, refusal):
    with stock.edited() as source:
        source.replace("sched.h", "struct dl_bw {\n", "struct dl_bw {\n\tlong first;\n")
        source.replace("cpupri.h", "\t*cpu_to_pri;\n", "\t*cpu_to_pri;\n\tlong last;\n")
        source.replace("fair.c", "\tgroup_fully_busy,", "\tgroup_new,\n\tgroup_fully_busy,")
        source.replace("sched.h", "ENQUEUE_HEAD\t\t0x10", "ENQUEUE_HEAD\t\t0x8000")
        assert_lines(
            refusal(),
            r"sched.h: struct dl_bw has the field lock at another offset",
            r"cpupri.h: struct cpupri went from \d+ to \d+ bytes, through last",
            r"fair.c: group_fully_busy went from 1 to 2",
            r"The flag ENQUEUE_HEAD went from 0x10 to 0x8000",
        )


@pytest.mark.slow
def test_edits_that_cannot_take_effect_are_refused(stock, refusal):
    with stock.edited() as source:
        source.replace("idle.c", "arch_cpu_idle_enter(void) { }", "arch_cpu_idle_enter(void)\n{\n}")
        for file, function in (
            ("clock.c", "sched_clock_cpu"),
            ("idle.c", "cpuidle_idle_call"),
            ("idle.c", "arch_cpu_idle_enter"),
            ("rt.c", "init_sched_rt_class"),
            ("rt.c", "init_rt_rq"),
        ):
            source.start_with(file, function, 'pr_info("edited\\n");')
        source.replace("psi.c", "psi_enable = true", "psi_enable = false")
        source.replace("fair.c", '"sched_cfs_bandwidth_slice_us"', '"sched_slice_us"')
        source.append("rt.c", "static int early(void) { return wake_up_process(current); }")
        source.append("rt.c", "late_initcall(early);")
        source.append(
            "rt.c", "#include <linux/module.h>\nint knob;\nmodule_param(knob, int, 0644);"
        )
        assert_lines(
            refusal(),
            r"clock.c: sched_clock_cpu\(\) changed, but must stay in vmlinux: .*NMI",
            r"idle.c: do_idle\(\) changed by inlining cpuidle_idle_call\(\)",
            r"idle.c: arch_cpu_idle_enter\(\) changed.*overrides this weak default",
            r"rt.c: init_sched_rt_class\(\) changed.*only at boot.*plugsched_setup",
            r"psi.c: psi_enable has a new initial value, but boot .*psi_init",
            r"fair.c: sched_fair_sysctls has a new size or initial value",
            r"rt.c: early\(\) runs as a new initcall and calls wake_up_process",
            r"rt.c: init_rt_rq\(\) changed.*only boot calls it",
            r"rt.c: __param_knob is new in __param.*Remove module_param",
        )


@pytest.mark.slow
def test_a_new_signature_of_an_interface_function_is_refused(stock, refusal):
    with stock.edited() as source:
        source.replace(
            "fair.c",
            "static void yield_task_fair(struct rq *rq)",
            "static void yield_task_fair(struct rq *rq, int more)",
        )
        source.replace("fair.c", "yield_task_fair(rq);", "yield_task_fair(rq, 0);")
        source.replace("fair.c", "= yield_task_fair,", "= (void *)yield_task_fair,")
        assert_lines(
            refusal(), r"fair.c: yield_task_fair\(\) has a new signature, but fair_sched_class"
        )


@pytest.mark.slow
def test_references_that_would_crash_are_refused(stock, refusal):
    with stock.edited() as source:
        source.append(
            "fair.c",
            "void *volatile pointer;\nvoid nowhere(void);\nvoid user(void);\n"
            "noinline void user(void) { nowhere(); pointer = calc_global_load_tick;\n"
            "pointer = boot_command_line; }",
        )
        source.start_with("fair.c", "yield_task_fair", "{ void user(void); user(); }")
        assert_lines(
            refusal(),
            r"fair.c: user uses nowhere, which vmlinux does not have",
            r"user takes the address of calc_global_load_tick\(\), which has no ENDBR",
            r"user uses boot_command_line, which is freed after boot",
        )


@pytest.mark.slow
def test_the_lower_half_of_schedule_is_refused(stock, refusal):
    with stock.edited() as source:
        switch = "\tswitch_to(prev, next, prev);\n"
        source.replace("core.c", switch, f"{switch}\tthis_rq()->nr_switches++;\n")
        assert_lines(refusal(), r"core.c: the lower half of __schedule\(\)")


@pytest.mark.slow
def test_bad_patches_change_nothing(stock, refusal, tmp_path):
    good = (kernels.EXAMPLES / "batch.patch").read_text()
    for text, complaint in (
        ("not a patch", "is not a patch"),
        (good.replace("kernel/sched/fair.c", "mm/vmscan.c"), "does not apply .*mm/vmscan.c"),
        (good.replace("+= calc_delta_fair", "+= no_such"), "does not apply"),
        (
            good.replace("3 * calc", "3 * * calc"),
            r"does not compile.\n(.*\n)*.*kernel/sched/fair.c:",
        ),
    ):
        (tmp_path / "bad.patch").write_text(text)
        assert_lines(refusal("--patch", tmp_path / "bad.patch"), complaint)
    assert host.git(stock.path, "status", "--porcelain") == ""


@pytest.mark.slow
def test_what_the_compiler_optimises_away_is_still_redirected(stock, boot, tmp_path):
    patch = tmp_path / "windows.patch"
    text = (kernels.EXAMPLES / "batch.patch").read_text()
    patch.write_bytes(text.replace("\n", "\r\n").rstrip().encode("utf-8-sig"))

    def edit(source):
        # Only timers that were set up before the switch now lead to this function.
        source.replace(
            "fair.c",
            "slack_timer.function = sched_cfs_slack_timer",
            "slack_timer.function = sched_cfs_period_timer",
        )
        # A clone, which its callers must reach directly.
        source.start_with("fair.c", "__calc_delta", "if (delta_exec == 1) return 0;")
        # A field in a padding hole is no change of layout.
        source.replace("cpupri.h", "\tatomic_t\t\tcount;\n", "\tatomic_t\t\tcount;\n\tint spare;\n")

    built = stock.build("kept", edit, "--patch", patch, "--whole")
    assert_lines(built.with_suffix(".txt").read_text(), r"\bupdate_curr\b", r"__calc_delta\.")
    assert host.git(stock.path, "status", "--porcelain") == ""
    with boot("stock", files=[built]) as guest:
        module = Module(guest, "kept")
        module.load("trap=1")
        assert "tracers of __calc_delta." in guest.console()
        assert "tracers of update_curr " not in guest.console()
        functions = module.read("functions").split()
        assert "sched_cfs_slack_timer" in functions
        assert [name for name in functions if "." in name] == []
        guest.run("renice 5 $$; hackbench -g 1 -l 10")


REMEDIES = """
#include <plugsched.h>
static int knob;
static struct ctl_table_header *header;
static struct ctl_table knobs[] = {
    { .procname = "sched_knob", .data = &knob, .maxlen = sizeof(knob), .mode = 0644,
      .proc_handler = proc_dointvec },
};
static int early(void) { knob = 7; return 0; }
void plugsched_started(void) { early(); header = register_sysctl("kernel", knobs); }
void plugsched_teardown(void) { unregister_sysctl_table(header); }
"""


@pytest.mark.slow
def test_the_remedies_build_and_what_has_no_effect_is_named(stock, boot, tmp_path):
    """For module_param(), __init and a constant table. It also calls an export with a namespace."""
    patches = []
    for number, (file, old, new) in enumerate(
        [
            ("core_sched.c", "return -ENODEV;", "return -EOPNOTSUPP;"),
            ("loadavg.c", "long nr_active, delta = 0;", "long nr_active, delta = 0; /* Zero. */"),
        ]
    ):
        with stock.edited() as source:
            source.replace(file, old, new)
            (tmp_path / f"{number}").write_text(
                f"Subject: Patch {number}\n\n" + host.git(stock.path, "diff")
            )
        patches += ["--patch", tmp_path / f"{number}"]

    def edit(source):
        source.append("syscalls.c", REMEDIES)
        source.replace("syscalls.c", '"sched.h"\n', '"sched.h"\n#include <linux/intel_tcc.h>\n')
        code = "static const u32 lowest[] = { 0, 3, 4 }; if (policy == 1 || policy == 2) "
        code += "return lowest[policy]; if (policy == 900) return intel_tcc_get_offset_mask();"
        source.start_with("syscalls.c", "sched_get_priority_min", code)

    built = stock.build("remedies", edit, *patches)
    unused = "kernel/sched/core_sched.c: this kernel's configuration does not compile it"
    shown = json.loads(plugsched("info", "--json", built))
    assert (shown["patches"], shown["no_effect"]) == (["Patch 0", "Patch 1"], [unused])
    assert "__x64_sys_sched_get_priority_min" in shown["not_derived"]
    package = plugsched("package", built, "--deb", "-o", tmp_path).strip()
    for text in (
        built.with_suffix(".txt").read_text(),
        plugsched("info", built),
        host.run("dpkg-deb", "-f", package),
    ):
        assert unused in text
    assert b"import_ns=INTEL_TCC" in built.read_bytes()

    with boot("stock", files=[built]) as guest:
        Module(guest, "remedies").load()
        assert guest.run("sysctl -n kernel.sched_knob") == "7"
        assert_lines(guest.run("chrt -m"), "FIFO.*: 3/99", "RR.*: 4/99")


@pytest.mark.slow
def test_an_edit_that_nothing_compiles_is_refused(stock, refusal):
    with stock.edited() as source:
        source.replace("core_sched.c", "return -ENODEV;", "return -EOPNOTSUPP;")
        source.append("extra.c", "int plugsched_setup(void) { return -1; }")
        source.replace("rt.c", "RT throttling activated", "real-time tasks are throttled")
        said = refusal("--keep-tmp")
    assert_lines(
        said,
        "No part of the edit would take effect",
        r"core_sched.c: this kernel's configuration does not compile it",
        r"extra.c: nothing includes it",
        r"rt.c:\d+: this kernel's configuration does not compile it",
    )
    kept = Path(re.search(r"is kept in (\S+)\. ", said).group(1))
    assert json.loads((kept / "plan.json").read_text())["differences"] == []
    assert (kept / "kernel/sched/build_policy.o").exists()
    shutil.rmtree(kept)


@pytest.mark.slow
def test_too_much_percpu_data_is_refused(stock, refusal):
    with stock.edited() as source:
        source.append("idle.c", "#include <plugsched.h>\nDEFINE_PER_CPU(char[9000], big);")
        source.append("idle.c", "void plugsched_started(void) { this_cpu_inc(big[1]); }")
        assert_lines(
            refusal(), r"has 90\d\d bytes of per-CPU variables, and all modules share 8192"
        )


def test_boundary(stock):
    everything = json.loads(plugsched("boundary", stock.path, "--json"))
    functions = {item["name"]: item["class"] for item in everything["functions"]}
    fields = {item["name"]: item["class"] for item in everything["fields"]}
    assert functions["schedule"] == functions["do_idle"] == "external"
    assert functions["wake_up_process"] == functions["enqueue_task_fair"] == "interface"
    assert functions["update_load_avg"] == "internal"
    assert (fields["rq.prev_mm"], fields["cfs_rq.tasks_timeline"]) == ("shared", "private")
    assert fields["task_struct.prio"] == "shared"

    assert_lines(
        plugsched("boundary", stock.path, "cpuidle_idle_call"),
        r"is external and cannot be edited",
        r"idle tasks never return from it \(do_idle -> cpuidle_idle_call\)",
    )
    name = "__set_cpus_allowed_ptr_locked"
    sleeper = json.loads(plugsched("boundary", stock.path, name, "--json"))
    assert (sleeper["class"], sleeper["editable"]) == ("external", True)
    assert sleeper["chain"][0] == name and len(sleeper["chain"]) > 2
    assert "Did you mean update_curr" in try_plugsched("boundary", stock.path, "update_cur").stderr


@pytest.mark.slow
def test_the_reachability_check_finds_a_way_into_retired_code(stock):
    kernel = load_workspace(stock.path).boundary().kernel
    function = kernel.program.functions[Key("", "wake_up_process")]

    def check(jump):
        body = reach.Body(function, kernel.places[function], jump, True, split=False, known=0)
        reach.check(kernel.vmlinux, [body])

    check(jump=9)
    with pytest.raises(Error, match=r"\(\) branches into wake_up_process"):
        check(jump=None)


@pytest.mark.slow
def test_statics_that_share_a_name_bind_to_the_right_one(stock, boot):
    """The loader takes the Nth of the namesakes in kallsyms, so N must agree with a live kernel."""
    kernel = load_workspace(stock.path).boundary().kernel
    vmlinux, live = kernel.vmlinux, defaultdict(list)
    places = kernel.places.values()
    shared = [place for place in places if vmlinux.position(place)]
    assert any(vmlinux.position(place) > 1 for place in shared)

    with boot("stock", cmdline="nokaslr") as guest:
        names = " ".join({place.name for place in shared})
        rows = guest.run(f"""awk -v names='{names}' '
            BEGIN {{ n = split(names, list); while (n) wanted[list[n--]] }}
            $3 in wanted {{ print $1, $3 }}' /proc/kallsyms""")
    for address, name in map(str.split, rows.splitlines()):
        live[name].append(int(address, 16))
    assert [p.name for p in shared if live[p.name][vmlinux.position(p) - 1] != p.value] == []
