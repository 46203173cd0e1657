# SPDX-License-Identifier: GPL-2.0

CFLAGS ?= -O2 -Wall -Wextra
LDLIBS += -luring

nvme-call: main.c explain.c submit.c explain.h submit.h
	$(CC) $(CPPFLAGS) $(CFLAGS) $(LDFLAGS) -o $@ $(filter %.c,$^) $(LDLIBS)

.PHONY: clean
clean:
	$(RM) nvme-call
