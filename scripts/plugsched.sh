#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Run this checkout's plugsched without installing it. Linked at build/bin/plugsched.
root=$(dirname "$(readlink -f "$0")")/..
PYTHONPATH=$root exec "$root/build/venv/bin/python" -P -m plugsched "$@"
