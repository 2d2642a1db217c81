# SPDX-License-Identifier: GPL-2.0
"""Try a module in a virtual machine."""
