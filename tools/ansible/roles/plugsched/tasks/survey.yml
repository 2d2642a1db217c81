# SPDX-License-Identifier: GPL-2.0
---
- name: Require a release
  ansible.builtin.assert:
    that: plugsched_release | length > 0 and (plugsched_directory ~ '/release.json') is file
    fail_msg: Set plugsched_release to the directory that 'plugsched release' wrote.
    quiet: true

- name: Require a format that this collection knows
  ansible.builtin.assert:
    that: plugsched_manifest.format == 1 and plugsched_name is match('[A-Za-z0-9_]+$')
    fail_msg: The release is damaged, or from a newer plugsched. Upgrade this collection.
    quiet: true

- name: Ask plugsched, which has to be installed on the host
  ansible.builtin.command:
    argv: ["{{ plugsched_command }}", status, --json]
  register: plugsched_status
  changed_when: false
  check_mode: false

- name: Require a plugsched that knows releases
  ansible.builtin.assert:
    that: plugsched_host.kernel_build_id is defined
    fail_msg: The host's plugsched is older than this collection. Upgrade it.
    quiet: true
