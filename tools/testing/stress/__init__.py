# SPDX-License-Identifier: GPL-2.0
"""Disturbing a controller under verified traffic. Documentation/testing.rst has the overview."""
