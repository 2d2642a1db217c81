# SPDX-License-Identifier: GPL-2.0
---
- name: Look at the host
  ansible.builtin.import_tasks: survey.yml

- name: Require that the chosen canaries have answered
  vars:
    plugsched_lost: >-
      {{ ansible_play_hosts_all | difference(ansible_play_hosts) | map('extract', hostvars)
         | map(attribute='plugsched_canary', default=false) | map('bool') | select | list }}
  ansible.builtin.assert:
    that: plugsched_lost | length == 0
    fail_msg: A canary has failed to answer. Bring it back, or choose another.
    quiet: true

- name: Require that no earlier release stays on a kernel that needs no module
  ansible.builtin.assert:
    that: plugsched_running.name == '' and plugsched_at_boot.name == ''
    fail_msg: >-
      No patch changes Linux {{ plugsched_host.kernel }}, but the host still has
      {{ plugsched_running.name or plugsched_at_boot.name }}. Revert that release here.
    quiet: true
  when: plugsched_entry.result == 'unneeded'

- name: Group the hosts by their kernel, and by what the release has for it
  ansible.builtin.group_by:
    key: "plugsched_{{ item }}"
  changed_when: false
  loop:
    - "{{ 'missing' if plugsched_entry.result == 'failed' else plugsched_entry.result }}"
    - "kernel_{{ plugsched_host.kernel_build_id }}"
    - "{{ 'chosen_' ~ plugsched_host.kernel_build_id if plugsched_canary | bool else 'unchosen' }}"

- name: Give each kernel a canary
  vars:
    plugsched_first: "{{ (groups['plugsched_kernel_' ~ plugsched_host.kernel_build_id] | sort)[:1] }}"
    plugsched_own: "{{ groups['plugsched_chosen_' ~ plugsched_host.kernel_build_id] | default(plugsched_first) }}"
  ansible.builtin.group_by:
    key: "plugsched_{{ 'canaries' if [inventory_hostname] is subset(plugsched_own) else 'rest' }}"
  changed_when: false
  when: plugsched_entry.result == 'built'

- name: Tell of a host that the release leaves alone
  ansible.builtin.debug:
    msg: >-
      {{ 'No patch changes' if plugsched_entry.result == 'unneeded' else 'The release has no module for' }}
      Linux {{ plugsched_host.kernel }}, build ID {{ plugsched_host.kernel_build_id }}.
  when: plugsched_entry.result != 'built'
