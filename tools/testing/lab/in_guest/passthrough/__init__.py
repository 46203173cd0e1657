# SPDX-License-Identifier: GPL-2.0
"""Calls the driver's ioctls and io_uring commands from inside a guest, well and badly."""

#: The command that runs a module of this package in a guest.
PYTHON = ("env", "PYTHONPATH=/opt/lab", "python3", "-S", "-m")
