# SPDX-License-Identifier: GPL-2.0
"""The manual's recipes for tenants, on Debian with its own systemd, containerd and libvirt."""

import json
import shlex
from contextlib import contextmanager

import pytest

from tools.testing import debian_host, promtool
from tools.testing.debian_host import PROGRAMS
from tools.testing.measure import CGROUPS, audit, require_isolation, tags_below, wait_until
from tools.testing.recipes import recipe
from tools.testing.vm import disk
from tools.testing.vm.machine import Machine

pytestmark = pytest.mark.slow
BUSY, IDLE = (f"{PROGRAMS}/bin/load {kind} 1" for kind in ("burst", "sleep"))
PATIENCE = 900


@pytest.fixture
def unbooted(tmp_path, request):
    machine = Machine(cores=1, threads=2, node_megabytes=2048)
    drive, tools = disk.create(tmp_path / "disk"), debian_host.tools(tmp_path)
    with debian_host.powered_on("default", drive, machine, request.node.name, (tools,)) as found:
        yield found
    drive.unlink()


@contextmanager
def audited(guest, *globs, root="/"):
    """schedaudit has to find all in order that happens meanwhile. It may start before systemd."""
    options = shlex.join(word for glob in globs for word in ("--expect", glob))
    command = f"schedaudit --json {options} -p /root/audit.prom > /root/audit.json"
    script = shlex.quote(f"exec {command}")
    pid = guest.run(f"""rm -f {root}/root/audit.*
        chroot {root} /usr/bin/env -i /bin/sh -c {script} >/dev/null & echo $!""")
    wait_until(guest, f"[ -e {root}/root/audit.prom ]")
    yield
    guest.run(f"kill {pid}")
    wait_until(guest, "grep -q '^]}$\\|]}]}$' /root/audit.json")
    require_isolation(json.loads(guest.run("cat /root/audit.json")))


def enable(unbooted, *recipes):
    """For the boot to come."""
    unbooted.run("".join(map(recipe, recipes)).replace(" --now", ""))


def strays(guest, glob):
    report = audit(guest, f"--expect '{glob}' -d 1")
    return report["verdict"], sorted(stray["cgroup"] for stray in report["untagged"])


def tenant(guest, cgroup):
    (tag,) = tags_below(guest, cgroup)
    return tag


def service(name, place):
    load = BUSY if name in "abe" else IDLE
    unit = (
        f"[Service]\nSlice={place}.slice\nExecStart={load}\n[Install]\nWantedBy=multi-user.target"
    )
    return f"echo '{unit}' > /etc/systemd/system/{name}.service; systemctl -q enable {name}\n"


def test_systemd(unbooted):
    places = {"a": "work", "b": "work", "c": "work-deep", "d": "system", "e": "by_hand"}
    unbooted.run("".join(service(*item) for item in places.items()))
    # A slow neighbour holds up the stop of the slice above work-deep.
    unbooted.run("sed -i '/^ExecStart/a ExecStop=/bin/sleep 2' /etc/systemd/system/a.service")
    enable(unbooted, "tag-services", "tag-users", "tag-machines")
    unbooted.run("""systemctl -q enable cpu-tag-children@work-deep cpu-tag-children@system
        useradd ann; useradd bob; mkdir -p /box/usr; cp -a /opt/test/bin /opt/test/lib* /box""")

    globs = ("work.slice/*", "work.slice/work-deep.slice/*", "system.slice/d.service")
    with audited(unbooted.guest, *globs, "user.slice/*", "machine.slice/*", root="/disk"):
        guest = unbooted.start()
        guest.run("systemctl start systemd-logind", PATIENCE)
        for user in ("ann", "bob"):
            guest.run(f"systemd-run -q runuser -l {user} -c '{IDLE}'")
        for box in ("one", "two"):
            guest.run(f"""cp -a /box /{box}
                systemd-run -q systemd-nspawn -q -D /{box} --console=pipe /bin/load sleep 1""")
        wait_until(guest, "[ $(pidof load | wc -w) = 9 ]", 120)

        for change in (
            "daemon-reload",
            "set-property a.service CPUWeight=50",
            "set-property a.service CPUWeight=",
            "daemon-reexec",
            "restart b.service",
            "restart work.slice",
            "stop work.slice",
            "start a b c",
        ):
            guest.run(f"systemctl {change}; sleep 1", PATIENCE)

        cgroups = (
            *(
                "work.slice/a.service",
                "work.slice/b.service",
                "work.slice/work-deep.slice/c.service",
            ),
            *("system.slice/d.service", "user.slice/user-1000.slice", "user.slice/user-1001.slice"),
            *("machine.slice/machine-one.scope", "machine.slice/machine-two.scope"),
        )
        assert len({"0", *(tenant(guest, cgroup) for cgroup in cgroups)}) == len(cgroups) + 1

    # Without the unit, a restart loses the tag, and only --expect tells.
    guest.run(f"systemctl stop a b; echo 1 > {CGROUPS}/by_hand.slice/cpu.tag.children")
    assert strays(guest, "by_hand.slice/*") == ("clean", [])
    guest.run("systemctl restart by_hand.slice; systemctl start e")
    assert strays(guest, "by_hand.slice/*") == ("violation", ["/by_hand.slice/e.service"])

    # A slice that cannot be tagged does not start.
    guest.run(service("f", "cpu") + "systemctl -q enable cpu-tag@cpu")
    guest.must_fail("systemctl start f", "dependency")

    guest.run("""echo 'OPTIONS=--expect by_hand.slice/*' > /etc/default/schedaudit
        echo 'ARGS=--web.listen-address=127.0.0.1:9100 --collector.disable-defaults \
            --collector.textfile' > /etc/default/prometheus-node-exporter
        systemctl start schedaudit prometheus-node-exporter""")
    scrape = "wget -qO- http://127.0.0.1:9100/metrics"
    wait_until(guest, f"{scrape} | grep -q '^schedaudit_cgroup_untagged_total.*e.service'")
    assert "node_textfile_scrape_error 0" in guest.run(scrape)
    promtool.check_metrics(guest.run("cat /var/lib/prometheus/node-exporter/schedaudit.prom"))


def start_slice(guest, name):
    """As the kubelet does, through runc's library."""
    manager = "org.freedesktop.systemd1 /org/freedesktop/systemd1 org.freedesktop.systemd1.Manager"
    parent = f"{name.rpartition('-')[0] or '-'}.slice"
    settings = f"3 Wants as 1 {parent} DefaultDependencies b false CPUWeight t 10"
    call = f"StartTransientUnit 'ssa(sv)a(sa(sv))' {name}.slice replace {settings} 0"
    guest.run(f"busctl call -- {manager} {call}")
    wait_until(guest, f"systemctl -q is-active {name}.slice")


def start_container(guest, pod, name):
    """With the cgroup that containerd's CRI plugin would ask for."""
    cgroup = f"--runc-binary runc --runc-systemd-cgroup --cgroup {pod}.slice:cri-containerd:{name}"
    command = f"ctr run -d --null-io {cgroup} --rootfs {PROGRAMS} {name} /bin/load burst 1"
    guest.run(command, PATIENCE)


def path_of(name):
    words = name.split("-")
    return "/".join(f"{'-'.join(words[: n + 1])}.slice" for n in range(len(words)))


def test_pods_of_containerd(unbooted):
    enable(unbooted, "tag-pods")
    guest = unbooted.start()
    guest.run("systemctl start containerd", PATIENCE)
    classes = ("kubepods", "kubepods-burstable", "kubepods-besteffort")
    pods = [f"{qos}-pod{n}" for n, qos in enumerate((*classes, classes[1]))]

    with audited(guest, *(f"{path_of(qos)}/*" for qos in classes)):
        for name in (*classes, *pods):
            start_slice(guest, name)
        for number, pod in enumerate((*pods, pods[1])):
            start_container(guest, pod, f"c{number}")
        guest.run("systemctl daemon-reload; sleep 2", PATIENCE)

        assert len({"0", *(tenant(guest, path_of(pod)) for pod in pods)}) == 5
        assert guest.run(f"ls -d {CGROUPS}/{path_of(pods[1])}/*.scope | wc -l") == "2"
        shown = guest.run("ctr task exec --exec-id x c1 /bin/grep ^core_tag /proc/self/sched")
        assert shown.split()[-1] == tenant(guest, path_of(pods[1]))

    for name in ("other", "other-pod9"):
        start_slice(guest, name)
    start_container(guest, "other-pod9", "c9")
    assert strays(guest, "other.slice/*") == ("violation", ["/other.slice/other-pod9.slice"])


def start_domain(guest, name, partition="/machine"):
    xml = f"""<domain type='kvm'><name>{name}</name><memory unit='MiB'>64</memory>
        <vcpu>2</vcpu><iothreads>1</iothreads><os><type machine='pc'>hvm</type></os>
        <resource><partition>{partition}</partition></resource>
        <devices><controller type='usb' model='none'/><memballoon model='none'/></devices>
        </domain>"""
    guest.run(f'echo "{xml}" > /tmp/domain.xml; virsh create /tmp/domain.xml', PATIENCE)
    return guest.run(f"cut -d/ -f2,3 /proc/$(cat /run/libvirt/qemu/{name}.pid)/cgroup")


def test_domains_of_libvirt(unbooted):
    enable(unbooted, "tag-machines")
    # Without udev, only root may open /dev/kvm.
    unbooted.run("""printf '%s\\n' 'user = "root"' 'group = "root"' 'security_driver = "none"' \
        'remember_owner = 0' 'seccomp_sandbox = 0' >> /etc/libvirt/qemu.conf""")
    guest = unbooted.start()
    guest.run("systemctl start libvirtd", PATIENCE)

    with audited(guest, "machine.slice/*"):
        scopes = [start_domain(guest, name) for name in ("red", "blue")]
        guest.run("systemctl daemon-reload; systemctl restart libvirtd; virsh list", PATIENCE)

        assert len({"0", *(tenant(guest, scope) for scope in scopes)}) == 3
        places = guest.run("cat /proc/$(cat /run/libvirt/qemu/red.pid)/task/*/cgroup").split()
        assert all(place.startswith(f"0::/{scopes[0]}/") for place in places)
        kinds = {place.rpartition("/")[2] for place in places}
        assert kinds >= {"emulator", "iothread1", "vcpu0", "vcpu1"}

    scope = start_domain(guest, "loose", "/other")
    assert strays(guest, "other.slice/*") == ("violation", [f"/{scope}"])
