# SPDX-License-Identifier: GPL-2.0
"""What every layer uses: errors, files, processes and ELF."""
