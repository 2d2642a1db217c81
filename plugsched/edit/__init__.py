# SPDX-License-Identifier: GPL-2.0
"""The user's edit as text: patches, mails and C source."""
