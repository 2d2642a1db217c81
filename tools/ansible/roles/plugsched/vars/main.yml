# SPDX-License-Identifier: GPL-2.0
---
plugsched_directory: "{{ plugsched_release | realpath }}"
plugsched_manifest: "{{ lookup('ansible.builtin.file', plugsched_directory ~ '/release.json') | from_json }}"
plugsched_name: "{{ plugsched_manifest.name }}"

plugsched_host: "{{ plugsched_status.stdout | from_json }}"
plugsched_entry: >-
  {{ plugsched_manifest.kernels | selectattr('kernel_build_id', 'eq', plugsched_host.kernel_build_id)
     | first | default({'result': 'missing'}) }}

plugsched_installed: "{{ plugsched_host.installed | selectattr('release', 'eq', plugsched_host.kernel) }}"
plugsched_at_boot: "{{ plugsched_installed | selectattr('at_boot') | first | default({'name': ''}) }}"
plugsched_running: "{{ plugsched_host.loaded | selectattr('enabled') | first | default({'name': ''}) }}"

plugsched_is_switched: >-
  {{ plugsched_running.build_id | default('') == plugsched_entry.module_build_id
     and plugsched_running.trial.state in ['none', 'confirmed']
     and plugsched_running.watchdog == (plugsched_manifest.watchdog is not none) }}
plugsched_is_installed: >-
  {{ plugsched_at_boot.sha256 | default('') == plugsched_entry.sha256
     and plugsched_at_boot.watchdog == plugsched_manifest.watchdog
     and not plugsched_at_boot.rolled_back }}

plugsched_stage: /var/lib/plugsched-rollout
plugsched_file: "{{ plugsched_stage }}/{{ plugsched_name }}.ko"
# It holds the name of the module that the host booted with before this release.
plugsched_note: "{{ plugsched_stage }}/{{ plugsched_name }}.before"
plugsched_watchdog: >-
  {{ ['--watchdog', '--starve-after', plugsched_manifest.watchdog | string]
     if plugsched_manifest.watchdog else [] }}
