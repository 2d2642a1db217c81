# SPDX-License-Identifier: GPL-2.0
---
- name: Find each host's module
  hosts: "{{ plugsched_hosts | default('all') }}"
  gather_facts: false
  become: true
  tasks:
    - name: Find each host's module
      ansible.builtin.import_role:
        name: schedkit.plugsched.plugsched
        tasks_from: order

- name: Switch the canaries
  hosts: plugsched_canaries
  gather_facts: false
  become: true
  serial: 1
  any_errors_fatal: true
  tasks:
    - name: Switch the canaries
      ansible.builtin.import_role:
        name: schedkit.plugsched.plugsched
        tasks_from: rollout

- name: Switch the other hosts
  hosts: plugsched_rest
  gather_facts: false
  become: true
  serial: "{{ plugsched_batch | default('25%') }}"
  any_errors_fatal: true
  tasks:
    - name: Switch the other hosts
      ansible.builtin.import_role:
        name: schedkit.plugsched.plugsched
        tasks_from: rollout

- name: Report the hosts without a module
  hosts: plugsched_missing
  gather_facts: false
  become: true
  tasks:
    - name: Report the hosts without a module
      ansible.builtin.import_role:
        name: schedkit.plugsched.plugsched
        tasks_from: missing
