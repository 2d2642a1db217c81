# SPDX-License-Identifier: GPL-2.0

define HELP
Targets:
  demo      Build, boot, and show tagging, stealing and a live scheduler swap
  check     Lint, type check, and the tests that need no kernel
  test      That, and each feature in a guest
  test-all  That, and all slower tests; it goes on where it stopped
  postable  Compile each patch and configuration; run Linux's selftests, and the repairs live
  bench     Measure the swap, stealing and tenants; needs a quiet machine and an hour
  torture   Swap and disturb a guest at random, under lockdep, KASAN and UBSAN
  lint      Only the linters and the manual, into build/manual/
  kernel    Build the patched kernel; build/kernel/ is its Kbuild output tree
  run       A shell in a guest on that kernel; 'exit' leaves it
  series    Export build/series/*.patch for git am and quilt
  packages  .deb packages of the tools and the patched kernel, in build/packages/
  collection  The Ansible collection, as a file in build/packages/
  apply     Make a Linux git tree with one commit a patch; build/linux/ links to it
  refresh   Write that tree's commits back to kernel/patches/ and the new files
  manpage   Write plugsched's manual page again, after a change to its --help
  deps      Install what is missing; every target above does this first
  clean     Remove build/; the cache stays
  help      This text

Variables:
  LINUX=PATH            A 6.12.y source tree or tarball [Debian's linux-source-6.12]
  TREES=DIR:DIR         Source trees of Linux 6.6 and 6.18, for test-all [none: skip them]
  KCONFIG=FILE          kernel, run, packages: start from this configuration
  FLAVOUR=lockdep       kernel, run: the kernel with lock checking, at build/kernel-lockdep/
  FLAVOUR=torture       kernel, run: the same with KASAN and UBSAN, at build/kernel-torture/
  FLAVOUR=ext           kernel, run: with sched_ext, at build/kernel-ext/
  FLAVOUR=hardened      kernel, run: with Ubuntu's hardening, at build/kernel-hardened/
  FLAVOUR=unpatched     kernel, run: the default one without the series, at build/kernel-unpatched/
  MACHINE='OPTIONS'     run: the guest, such as '--nodes 2 --cores 4 --threads 2 --file x.ko'
  TESTS='OPTIONS'       check, test, test-all, postable: options for pytest, such as '-k steal'
  RESUME=0              test-all: also run what has passed on this checkout
  BENCH='NAMES'         bench: some of those in Documentation/benchmarks.rst, such as 'pause missed'
  BASELINE=FILE.json    bench: compare with an earlier run from build/bench/
  HERE=1                bench: measure this host, which runs the patched kernel, not guests
  KERNEL_BUILD=DIR      bench, with HERE=1: that kernel's Kbuild output tree [build/kernel/]
  SEED=N                torture: the same actions as in an earlier run [random]
  DURATION=SECONDS      torture: how long [3600]
  SWITCHES=N            torture: go on until it has made this many switches too [0]
  CORES=N               torture: the guest's SMT cores [2 with KVM, else 1]
  SIGNOFF=1             series: make you the author and add your Signed-off-by
  SCHEDKIT_CACHE=DIR    Where builds and downloads are kept [~/.cache/schedkit]
  SCHEDKIT_ACCEL=NAME   kvm, tcg or tcg-single [kvm where it works, else tcg]
endef

SCHEDKIT_CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/schedkit
export BENCH BASELINE HERE KERNEL_BUILD SEED DURATION SWITCHES CORES
export HELP LINUX TREES KCONFIG FLAVOUR SIGNOFF SCHEDKIT_CACHE SCHEDKIT_ACCEL
PYTHON := build/venv/bin/python

ifneq ($(and $(filter bench,$(MAKECMDGOALS)),$(filter-out 0 1,$(HERE))),)
$(error HERE is '$(HERE)'. Set it to 1 to measure this host, or leave it out)
endif

.PHONY: help demo check test test-all postable bench torture lint kernel run series packages collection apply refresh manpage deps clean

help:
	@printf '%s\n' "$$HELP"

deps:
	@scripts/deps.sh "$$(realpath -m "$$SCHEDKIT_CACHE")" $(MORE_PACKAGES)

bench: MORE_PACKAGES := redis-tools $(if $(filter-out 0,$(HERE)),,clang-19)
bench: export NO_GUESTS := $(filter-out 0,$(HERE))
packages: MORE_PACKAGES := cpio debhelper
postable test-all: MORE_PACKAGES := e2fsprogs gcc-aarch64-linux-gnu genext2fs mmdebstrap \
	openssh-client procps uidmap

kernel series packages collection apply refresh manpage lint: deps
	@$(PYTHON) -m scripts $@

run: deps
	@$(PYTHON) -m tools.testing.vm $(MACHINE)

demo: deps
	@$(PYTHON) -m tools.demo

bench: deps
	@$(PYTHON) -m tools.bench

torture: deps
	@$(PYTHON) -m tools.torture

# Each test builds what it needs. With TESTS, only those tests run, and no lint.
QUICK := tools/testing/unit tools/testing/builder

check: deps $(if $(TESTS),,lint)
	@RESUME=0 $(PYTHON) -m pytest -q -n auto $(QUICK) $(TESTS)

test: deps $(if $(TESTS),,lint)
	@RESUME=0 $(PYTHON) -m pytest -v -m 'not slow' $(QUICK) tools/testing/guest $(TESTS)

test-all: deps $(if $(TESTS),,lint)
	@RESUME=$(or $(RESUME),1) $(PYTHON) -m pytest -v $(QUICK) tools/testing/guest \
		tools/testing/series $(TESTS)

postable: deps
	@$(PYTHON) -m pytest -v tools/testing/unit/test_series.py tools/testing/series $(TESTS)

clean:
	rm -rf build
