# SPDX-License-Identifier: GPL-2.0
# Needs clang, bpftool and libbpf 1.1 or later. The result needs only libbpf.

O ?= .output
PREFIX ?= /usr/local
CLANG ?= clang
BPFTOOL ?= $(firstword $(shell command -v bpftool) /usr/sbin/bpftool)
CFLAGS ?= -O2 -g -Wall -Wextra -Wno-unused-parameter -Wno-missing-field-initializers

SOURCES := audit.c cgroups.c hierarchy.c kconfig.c main.c policy.c probe.c prometheus.c report.c \
	text.c timeline.c
BPF_SOURCES := $(wildcard bpf/*) sample.h

$(O)/schedaudit: $(SOURCES) $(wildcard *.h) $(O)/schedaudit.skel.h
	$(CC) -D_GNU_SOURCE $(CPPFLAGS) $(CFLAGS) -isystem $(O) $(LDFLAGS) -o $@ $(SOURCES) -lbpf

$(O)/schedaudit.skel.h: $(O)/schedaudit.bpf.o
	$(BPFTOOL) gen skeleton $< name schedaudit_bpf >$@

$(O)/schedaudit.bpf.o: $(BPF_SOURCES)
	mkdir -p $(O)
	$(CLANG) -target bpf -O2 -g -Wall -Werror -I. \
		-idirafter /usr/include/$(shell $(CC) -print-multiarch) -c bpf/schedaudit.bpf.c -o $@

install: $(O)/schedaudit
	install -D $< $(DESTDIR)$(PREFIX)/sbin/schedaudit
	install -D -m 644 -t $(DESTDIR)$(PREFIX)/lib/systemd/system schedaudit.service

.PHONY: install
.DELETE_ON_ERROR:
