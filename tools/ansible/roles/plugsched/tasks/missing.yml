# SPDX-License-Identifier: GPL-2.0
---
- name: Report a host that has no module
  ansible.builtin.fail:
    msg: >-
      The release has no module for Linux {{ plugsched_host.kernel }}, build ID
      {{ plugsched_host.kernel_build_id }}. Make a release that has this kernel, or set
      plugsched_require_module to false.
  when: plugsched_require_module | bool
