# SPDX-License-Identifier: GPL-2.0
---
- name: Look at the host
  ansible.builtin.import_tasks: survey.yml

- name: Roll the release out
  ansible.builtin.import_tasks: rollout.yml
  when: plugsched_entry.result == 'built'
