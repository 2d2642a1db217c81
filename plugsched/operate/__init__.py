# SPDX-License-Identifier: GPL-2.0
"""What a host does with a finished module. None of it needs the builder."""
