# SPDX-License-Identifier: GPL-2.0
"""Stress tests: reset, remove or suspend a controller while I/O runs, and verify the data.

Each such event is a disturbance. catalog.py lists them, harness.py holds the guest that they act
on, and traffic.py runs the I/O. paths.py disturbs the paths to a shared disk, in a guest of its
own.
"""
