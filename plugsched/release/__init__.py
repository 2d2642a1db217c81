# SPDX-License-Identifier: GPL-2.0
"""One stack of patches, built and packaged for several kernels."""
