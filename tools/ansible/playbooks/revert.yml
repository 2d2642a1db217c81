# SPDX-License-Identifier: GPL-2.0
---
# One host that fails does not keep the release on the others.
- name: Take the release back
  hosts: "{{ plugsched_hosts | default('all') }}"
  gather_facts: false
  become: true
  tasks:
    - name: Take the release back
      ansible.builtin.import_role:
        name: schedkit.plugsched.plugsched
        tasks_from: revert
