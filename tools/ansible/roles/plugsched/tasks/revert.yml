# SPDX-License-Identifier: GPL-2.0
---
- name: Look at the host
  ansible.builtin.import_tasks: survey.yml

- name: Read the way back
  ansible.builtin.command:
    argv: [cat, "{{ plugsched_note }}"]
    removes: "{{ plugsched_note }}"
  register: plugsched_before
  changed_when: false
  check_mode: false

- name: Take the release back
  vars:
    plugsched_own: "{{ plugsched_host.installed | selectattr('name', 'eq', plugsched_name) }}"
    plugsched_previous: >-
      {{ plugsched_installed | selectattr('name', 'eq', plugsched_before.stdout)
         | rejectattr('rolled_back') | first | default({}) }}
    plugsched_runs: "{{ plugsched_running.name == plugsched_name }}"
    # Also where the watchdog has taken the release away already.
    plugsched_restores: >-
      {{ plugsched_previous | length > 0
         and (plugsched_runs or (plugsched_running.name == '' and plugsched_at_boot.name == plugsched_name)) }}
    # Also one that has failed here, but never at the cost of another that runs.
    plugsched_unloads: >-
      {{ not plugsched_restores and plugsched_running.name in ['', plugsched_name]
         and plugsched_name in plugsched_host.loaded | map(attribute='name') }}
  block:
    - name: Require that the release did not come as a package
      ansible.builtin.assert:
        that: plugsched_own | selectattr('packaged') | length == 0
        fail_msg: A package has installed {{ plugsched_name }}. Remove that, and run this again.
        quiet: true

    - name: Say what check mode leaves out
      ansible.builtin.debug:
        msg: Would take {{ plugsched_name }} back.
      changed_when: true
      when: ansible_check_mode and (plugsched_runs or plugsched_own | length > 0)

    # The boot comes first, so that a host that goes down meanwhile comes up without the release.
    - name: Install the previous module for boot again
      ansible.builtin.command:
        argv: >-
          {{ [plugsched_command, 'install', plugsched_previous.path]
             + (['--watchdog', '--starve-after', plugsched_previous.watchdog | string]
                if plugsched_previous.watchdog else []) }}
      changed_when: true
      when:
        - plugsched_at_boot.name == plugsched_name
        - plugsched_previous | length > 0 and not plugsched_previous.packaged

    - name: Uninstall the release
      ansible.builtin.command:
        argv: ["{{ plugsched_command }}", uninstall, "{{ plugsched_name }}"]
      changed_when: true
      when: plugsched_own | length > 0

    - name: Switch to the previous module
      ansible.builtin.command:
        argv: ["{{ plugsched_command }}", load, "{{ plugsched_previous.path }}", --timeout, "60"]
      changed_when: true
      when: plugsched_restores

    - name: Switch to the built-in scheduler
      ansible.builtin.command:
        argv: ["{{ plugsched_command }}", unload, --timeout, "60"]
      changed_when: true
      when: plugsched_unloads

- name: Remove the rollout's files
  ansible.builtin.file:
    path: "{{ item }}"
    state: absent
  loop: ["{{ plugsched_file }}", "{{ plugsched_note }}"]
