# SPDX-License-Identifier: GPL-2.0
_PLUGSCHED_COMPLETE=fish_source plugsched | source
