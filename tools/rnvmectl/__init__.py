# SPDX-License-Identifier: GPL-2.0
"""rnvmectl gives drives to the C driver or to rnvme. packaging/rnvmectl.8 is its manual.

rnvme can run in two ways. Beside the C driver, it has only the drives that `move` gives it. After
`replace`, it has every drive, and two small stand-in modules named nvme and nvme_core load it
whenever something asks for the C driver. On a machine that uses NVMe over Fabrics, only nvme is a
stand-in, and rnvme has every PCI drive beside the real nvme_core.
"""
