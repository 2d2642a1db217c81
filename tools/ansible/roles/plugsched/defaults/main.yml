# SPDX-License-Identifier: GPL-2.0
---
# The directory that 'plugsched release' wrote, on the controller. Required.
plugsched_release: ""

# A shell command that runs on the host during its trial, and fails if the host is unwell.
# A rollout requires it.
plugsched_health_check: ""

# In seconds: how long a host runs the module before that check, how long the check may take,
# and when the kernel rolls back by itself.
plugsched_soak: 15
plugsched_health_timeout: 60
plugsched_trial: 180

# The hosts for which this is true go first. So does one host of each kernel that has none.
plugsched_canary: false

# Whether a host whose kernel the release lacks fails the playbook, after the others are done.
plugsched_require_module: true

plugsched_command: plugsched
