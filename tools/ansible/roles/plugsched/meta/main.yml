# SPDX-License-Identifier: GPL-2.0
---
galaxy_info:
  author: Schedkit
  description: Switch a host to a release of plugsched, on trial.
  license: GPL-2.0-only
  min_ansible_version: "2.17"
  platforms:
    - name: Debian
      versions: [bookworm, trixie]
dependencies: []
