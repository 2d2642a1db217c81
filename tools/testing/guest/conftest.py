# SPDX-License-Identifier: GPL-2.0
from contextlib import contextmanager
from functools import cache, partial

import pytest

from tools.testing import edits, kernels, measure, tiers
from tools.testing.vm import guest as vm
from tools.testing.vm.machine import ONE_CORE, Machine

SLOW_KERNELS = ("lockdep", "torture", "hardened", "unpatched")


@pytest.fixture(autouse=True)
def only_this_tiers_kernels(request, monkeypatch):
    """'make test' has time to build one kernel."""
    build = kernels.patched

    def checked(flavour="default"):
        is_slow = request.node.get_closest_marker("slow")
        assert is_slow or flavour not in SLOW_KERNELS, f"Mark a test slow that needs {flavour}."
        return build(flavour)

    monkeypatch.setattr(kernels, "patched", checked)


@pytest.fixture(params=["default", tiers.slow("lockdep")])
def patched(request):
    """The kernel with the series: plain in 'make test', and with lockdep too in 'make test-all'."""
    return request.param


@pytest.fixture
def boot(request):
    """boot(KERNEL, ...) takes a name in kernels.STOCK or TREES, or a flavour such as "lockdep"."""
    named = partial(vm.boot, name=request.node.name)
    return lambda kernel, *args, **kwargs: named(kernels.named(kernel).image, *args, **kwargs)


@pytest.fixture(scope="session")
def workspace(tmp_path_factory):
    """workspace(KERNEL), made once. The space in its path is there to be coped with."""
    root = tmp_path_factory.mktemp("work spaces")
    return cache(lambda kernel: kernels.Workspace.from_cache(kernels.named(kernel), root / kernel))


@pytest.fixture(scope="session")
def module(workspace):
    """module(KERNEL, NAME), built once: an edit from edits.py, an example or a plain module."""

    @cache
    def build(kernel, name):
        if any(path.stem == name for path in kernels.EXAMPLES.iterdir()):
            return workspace(kernel).build_example(name)
        if name == "signed":
            certs = kernels.named(kernel).output / "certs"
            signature = ("--sign", certs / "signing_key.pem", certs / "signing_key.x509")
            return workspace(kernel).build(name, edits.comments, *signature)
        if not hasattr(edits, name):
            return workspace(kernel).build_plain(edits.MODULES / f"{name}.c")
        return workspace(kernel).build(name, getattr(edits, name))

    return build


@pytest.fixture(params=tiers.EVERY_SERIES)
def kernel(request):
    return request.param


@pytest.fixture
def swap_guest(boot, module, kernel):
    """A guest with modules to load. On the patched kernel, core scheduling is in use."""
    is_patched = kernels.is_patched(kernel)

    @contextmanager
    def booted(*names, cmdline="", smt=is_patched):
        files = [module(kernel, name) for name in names]
        machine = ONE_CORE if smt else Machine(cores=2)
        with boot(kernel, machine, files=files, cmdline=cmdline) as guest:
            if is_patched:
                measure.make_tenants(guest, "tenant")
                measure.start(guest, "sh -c 'while usleep 50000; do :; done'", "tenant")
            yield guest, *(measure.Module(guest, name) for name in names)

    return booted
