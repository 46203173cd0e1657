# SPDX-License-Identifier: GPL-2.0
"""The errors that the lab shows without a traceback."""


class LabError(Exception):
    """Something went wrong, and the message says what to do about it."""


class BuildError(LabError):
    """The code under test does not build, so a test has no verdict on what it does."""
