# SPDX-License-Identifier: GPL-2.0
"""Runs the user's builds of blktests and xfstests in guests, on rnvme and on the C driver."""

from suites.blktests import Blktests
from suites.suite import Suite
from suites.xfstests import Xfstests

SUITES: dict[str, Suite] = {suite.name: suite for suite in (Blktests(), Xfstests())}
