# SPDX-License-Identifier: GPL-2.0
# As much of Kbuild as plugsched calls: with M=DIR it compiles there, and without, it links vmlinux.

MAKEFLAGS += --no-builtin-rules
srctree := .
objtree := .
CC := gcc
NOSTDINC_FLAGS := -nostdinc
CFLAGS := -O2 -Wall -fno-PIE -mcmodel=kernel -mno-red-zone -mno-sse -fno-stack-protector \
	-fno-asynchronous-unwind-tables -fno-optimize-sibling-calls -falign-functions=16 \
	-fcf-protection=branch -pg -mfentry -mrecord-mcount $(NOSTDINC_FLAGS) -Iinclude
try-run = $(shell if ($(1)) >/dev/null 2>&1; then echo "$(2)"; else echo "$(3)"; fi)

ifdef M
obj := $(M)
include $(M)/Kbuild
directory := $(patsubst %/,%,$(filter %/,$(obj-y)))
further := $(filter %.o,$(obj-y))
obj-y :=
-include $(M)/$(directory)/Makefile

command = $(CC) $(CFLAGS) $(KCFLAGS) $(subdir-ccflags-y) -c -o $(M)/$@ $(M)/$(@:.o=.c)

.PHONY: $(M) FORCE
$(M): $(obj-y:%=$(directory)/%) $(further)
asked.o: $(M)/asked.o
init/main.o: FORCE
	$(command)
kernel/%.o: FORCE
	$(file >$(M)/$(@D)/.$(@F).cmd,savedcmd_$@ := $(command))
	$(command)
else
directory := $(patsubst %/Makefile,%,$(wildcard kernel/*/Makefile))
include $(directory)/Makefile

vmlinux: init/main.o kernel/fork.o $(obj-y:%=$(directory)/%)
	ld --build-id=sha1 -z noexecstack --no-warn-rwx-segments -T vmlinux.lds -o $@ $^

%.o: %.c
	$(CC) $(CFLAGS) $(KCFLAGS) -c -o $@ $<
endif
