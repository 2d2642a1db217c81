# SPDX-License-Identifier: GPL-2.0
---
requires_ansible: ">=2.17.0"
