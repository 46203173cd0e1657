# SPDX-License-Identifier: GPL-2.0
"""Code that rnvmectl, check_drive and benchmark share. The lab uses some of it too.

It is installed with them and runs on users' machines, so it needs only the standard library.
"""
