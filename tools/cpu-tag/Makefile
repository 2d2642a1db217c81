# SPDX-License-Identifier: GPL-2.0
# systemd looks for all three kinds of file below /usr and /usr/local.

PREFIX ?= /usr/local
SYSTEMD := $(DESTDIR)$(PREFIX)/lib/systemd

install:
	install -D cpu-tag-slice.sh $(DESTDIR)$(PREFIX)/sbin/cpu-tag-slice
	install -D cpu-tag-generator.sh $(SYSTEMD)/system-generators/cpu-tag-generator
	install -D -m 644 -t $(SYSTEMD)/system cpu-tag@.service cpu-tag-children@.service

.PHONY: install
