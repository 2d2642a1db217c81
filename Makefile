# SPDX-License-Identifier: GPL-2.0

define HELP
Targets:
  demo      Build, boot, and show tagging, stealing and a live scheduler swap
  test      Lint, type check, unit tests and guest tests
  bench     Measure the swap, stealing and tenants; needs a quiet machine and an hour
  lint      Only ruff, mypy, shellcheck and checkpatch
  kernel    Build the patched kernel; build/kernel/ is its Kbuild output tree
  run       A shell in a guest on that kernel; 'exit' leaves it
  series    Export build/series/*.patch for git am and quilt
  packages  .deb packages of the tools and the patched kernel, in build/packages/
  apply     Make a Linux git tree with one commit a patch; build/linux/ links to it
  refresh   Write that tree's commits back to kernel/patches/ and the new files
  manpage   Write plugsched's manual page again, after a change to its --help
  deps      Install what is missing; every target above does this first
  clean     Remove build/; the cache stays
  help      This text

Variables:
  LINUX=PATH            A 6.12.y source tree or tarball [Debian's linux-source-6.12]
  KCONFIG=FILE          kernel, run, packages: start from this configuration
  FLAVOUR=lockdep       kernel, run: the kernel with lock checking, at build/kernel-lockdep/
  FLAVOUR=unpatched     kernel, run: the same without the series, at build/kernel-unpatched/
  MACHINE='OPTIONS'     run: the guest, such as '--nodes 2 --cores 4 --threads 2 --file x.ko'
  TESTS='OPTIONS'       test: options for pytest, such as '-k steal'
  BENCH='NAMES'         bench: some of those in Documentation/figures.rst, such as 'pause missed'
  SIGNOFF=1             series: make you the author and add your Signed-off-by
  SCHEDKIT_CACHE=DIR    Where builds and downloads are kept [~/.cache/schedkit]
  SCHEDKIT_ACCEL=NAME   kvm, tcg or tcg-single [kvm where it works, else tcg]
endef

SCHEDKIT_CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/schedkit
export HELP LINUX KCONFIG FLAVOUR SIGNOFF SCHEDKIT_CACHE SCHEDKIT_ACCEL
PYTHON := build/venv/bin/python

.PHONY: help demo test bench lint kernel run series packages apply refresh manpage deps clean

help:
	@printf '%s\n' "$$HELP"

deps:
	@scripts/deps.sh "$$(realpath -m "$$SCHEDKIT_CACHE")"

kernel series packages apply refresh manpage lint: deps
	@$(PYTHON) -m scripts $@

run: deps
	@$(PYTHON) -m tools.testing.vm $(MACHINE)

demo: deps
	@$(PYTHON) -m tools.demo

bench: deps
	@$(PYTHON) -m tools.bench $(BENCH)

# The tests would build the kernels too, but pytest would hide the progress.
test: lint
	@KCONFIG= FLAVOUR=default $(PYTHON) -m scripts kernel
	@KCONFIG= FLAVOUR=unpatched $(PYTHON) -m scripts kernel
	@KCONFIG= FLAVOUR=lockdep $(PYTHON) -m scripts kernel
	@$(PYTHON) -m pytest -v $(TESTS)

clean:
	rm -rf build
