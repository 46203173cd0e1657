# SPDX-License-Identifier: GPL-2.0

obj-$(CONFIG_BLK_DEV_RNVME) += rnvme.o

rnvme-y := rnvme_main.o
