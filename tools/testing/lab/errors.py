# SPDX-License-Identifier: GPL-2.0
"""The error that the lab shows without a traceback."""


class LabError(Exception):
    """Something went wrong, and the message says what to do about it."""
