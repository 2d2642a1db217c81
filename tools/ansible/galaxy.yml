# SPDX-License-Identifier: GPL-2.0
---
namespace: schedkit
name: plugsched
version: 1.0.0
readme: README.md
authors:
  - Schedkit
description: Roll a release of plugsched out to a fleet, canaries first, and take it back.
repository: ""
license:
  - GPL-2.0-only
tags:
  - linux
  - infrastructure
build_ignore:
  - .ansible
  - .ansible-lint
