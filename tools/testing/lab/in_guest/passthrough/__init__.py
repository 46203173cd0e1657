# SPDX-License-Identifier: GPL-2.0
"""Issues valid and invalid passthrough commands in a guest, by ioctl and through io_uring.

There are three programs. `script` runs the steps that a test gives it, `fuzz` issues random
commands, and `survey` tries every ioctl once. The host imports this package too, to build steps.
"""

#: The command that runs a module of this package in a guest.
PYTHON = ("env", "PYTHONPATH=/opt/lab:/opt/tools", "python3", "-S", "-m")
