# SPDX-License-Identifier: GPL-2.0
# Example alerts for Prometheus, on 'plugsched status --prometheus' and 'schedaudit --prometheus'.
groups:
  - name: plugsched
    rules:
      - alert: SchedulerRolledBack
        expr: plugsched_trial_state{state=~"expired|starved|rejected|aborted"} == 1
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.name }} was rolled back on {{ $labels.instance }}: {{ $labels.state }}"
      - alert: SchedulerNotRunning
        expr: plugsched_boot_module_running == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.name }} is installed on {{ $labels.instance }}, but does not run"
      - alert: SchedulerTrialUnconfirmed
        expr: plugsched_trial_state{state="running"} == 1
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.name }} is still on trial on {{ $labels.instance }}"
      - alert: SchedulerPauseLong
        expr: plugsched_last_pause_seconds > 0.1
        labels: {severity: info}
        annotations:
          summary: "The switch of {{ $labels.name }} stopped {{ $labels.instance }} for over 100 ms"
  - name: schedaudit
    rules:
      - alert: TenantsSharedACore
        expr: increase(schedaudit_shared_total[10m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "Two tenants have shared a core on {{ $labels.instance }}"
      - alert: TenantUntagged
        expr: increase(schedaudit_untagged_total[10m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "A cgroup that should be a tenant runs without being one on {{ $labels.instance }}"
      - alert: TenantsNotAudited
        expr: >-
          time() - schedaudit_last_update_timestamp_seconds > 120
          or increase(schedaudit_lost_events_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "schedaudit has stopped or loses events on {{ $labels.instance }}"
