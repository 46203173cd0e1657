# SPDX-License-Identifier: GPL-2.0
"""Runs fio on the C driver and on rnvme in turns, and reports the differences.

The terms are those of the preset files and the results:

- A cell is one fio workload, such as 4 KiB random reads at depth 32.
- A set-up is a configuration of the machine and the drivers, in which cells are measured.
- A preset lists the set-ups and their cells.
- A sample is one run of fio, of one cell on one driver.
- A side is one of the two drivers: 0 is the baseline, and 1 is compared with it.
- A round has one sample of each cell from each side.
"""
