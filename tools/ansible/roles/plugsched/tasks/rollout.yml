# SPDX-License-Identifier: GPL-2.0
---
- name: Require a health check, and time for it
  ansible.builtin.assert:
    that:
      - plugsched_health_check | string | length > 0
      - plugsched_trial | int > plugsched_soak | int + plugsched_health_timeout | int
    fail_msg: >-
      Set plugsched_health_check to a shell command, and plugsched_trial to more than
      plugsched_soak and plugsched_health_timeout together.
    quiet: true

- name: Bring the module to the host
  when: not (plugsched_is_switched and plugsched_is_installed)
  block:
    - name: Read the module's checksum
      ansible.builtin.stat:
        path: "{{ plugsched_directory }}/{{ plugsched_entry.module }}"
        checksum_algorithm: sha256
        follow: true
      register: plugsched_source
      delegate_to: localhost
      become: false

    - name: Require the module that was released
      ansible.builtin.assert:
        that: plugsched_source.stat.checksum | default('') == plugsched_entry.sha256
        fail_msg: "{{ plugsched_entry.module }} is missing or damaged. Copy the release again."
        quiet: true

    - name: Make a place for it
      ansible.builtin.file:
        path: "{{ plugsched_stage }}"
        state: directory
        mode: "0755"

    - name: Copy it
      ansible.builtin.copy:
        src: "{{ plugsched_directory }}/{{ plugsched_entry.module }}"
        dest: "{{ plugsched_file }}"
        mode: "0644"
        setype: modules_object_t

- name: Note the way back
  ansible.builtin.copy:
    content: "{{ plugsched_at_boot.name }}"
    dest: "{{ plugsched_note }}"
    mode: "0644"
  when: plugsched_at_boot.name not in ['', plugsched_name]

- name: Say what check mode leaves out
  ansible.builtin.debug:
    msg: Would load {{ plugsched_name }} on trial, check the host's health, and confirm.
  changed_when: true
  when: ansible_check_mode and not plugsched_is_switched

- name: Switch on trial
  when: not plugsched_is_switched
  block:
    - name: Look for obstacles
      ansible.builtin.command:
        argv: ["{{ plugsched_command }}", check, "{{ plugsched_file }}"]
      changed_when: false

    - name: Load the module on trial
      ansible.builtin.command:
        argv: >-
          {{ [plugsched_command, 'load', plugsched_file, '--trial', plugsched_trial | string]
             + (plugsched_watchdog or ['--no-watchdog']) }}
      changed_when: true

    - name: Note the time
      ansible.builtin.set_fact:
        plugsched_soaked_at: "{{ now().timestamp() + plugsched_soak | float }}"

    # Until a time, so that hosts which wait for one of Ansible's forks do not wait twice.
    - name: Let the host run it
      ansible.builtin.wait_for:
        timeout: "{{ [plugsched_soaked_at | float - now().timestamp(), 0] | max | round(0, 'ceil') | int }}"
      delegate_to: localhost
      become: false
      when: not ansible_check_mode

    - name: Check the host's health
      ansible.builtin.shell: "{{ plugsched_health_check }}" # noqa: command-instead-of-shell
      timeout: "{{ plugsched_health_timeout }}"
      changed_when: false

    - name: Confirm the trial
      ansible.builtin.command:
        argv: ["{{ plugsched_command }}", confirm]
      changed_when: true

  rescue:
    - name: Roll the host back
      ansible.builtin.command:
        argv: ["{{ plugsched_command }}", reject, --timeout, "60"]
      changed_when: true

    - name: Stop the rollout
      ansible.builtin.fail:
        msg: "{{ plugsched_name }} has failed on this host, in: {{ ansible_failed_task.name }}."

- name: Say what else check mode leaves out
  ansible.builtin.debug:
    msg: Would install {{ plugsched_name }} for boot.
  changed_when: true
  when: ansible_check_mode and not plugsched_is_installed

- name: Install the module for boot
  ansible.builtin.command:
    argv: "{{ [plugsched_command, 'install', plugsched_file] + plugsched_watchdog }}"
  changed_when: true
  when: not plugsched_is_installed
