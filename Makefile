# SPDX-License-Identifier: GPL-2.0
#
# The entry points. Kbuild describes the module itself, and
# Documentation/testing.rst the lab.

KDIR ?= /lib/modules/$(shell uname -r)/build
MO ?= build

# Text from the user reaches commands through the environment, where no shell parses it.
export RNVME_KDIR = $(KDIR)
export RNVME_MO = $(abspath $(MO))
export RNVME_KSRC = $(KSRC)
export LAB_DRIVER = $(DRIVER)
export LAB_PRESET = $(PRESET)
export LAB_PARTS = $(PARTS)
export LAB_RERUN = $(RERUN)

kbuild := scripts/kbuild.sh "$$RNVME_KDIR"
lab := scripts/lab.sh
stress := $(lab) exec python3 -m stress $(KERNEL:%=--kernel=%) $(SEED:%=--seed=%)

.PHONY: help run shell cost check test test-all stress soak fuzz fuzz-parsers mistakes format
.PHONY: rate bench footprint blktests xfstests doc modules install uninstall rust-analyzer clean
.PHONY: prove add-to-tree patches deb ramdisk
.NOTPARALLEL:

help:
	@echo 'For the running kernel, or for the one whose headers or build tree KDIR= names:'
	@echo '  modules   build build/rnvme.ko, with the compilers that built the kernel'
	@echo '  install   install it and rnvmectl, which gives it no drive; DESTDIR='
	@echo '  uninstall remove it from that kernel, and with the last kernel all the rest'
	@echo '            KERNELRELEASE=<uname -r> names a kernel whose build tree is gone'
	@echo '  deb       make a Debian package for DKMS, in build/'
	@echo '  add-to-tree  copy rnvme into a kernel source tree; KSRC=<that tree>'
	@echo '  ramdisk   build the sample driver, build/ramdisk/ramdisk.ko; options as for modules'
	@echo '  rust-analyzer  build it, and write build/rust-project.json'
	@echo '  clean     remove build/'
	@echo
	@echo 'In the lab, which sets itself up on first use:'
	@echo '  run       drive a disk in a guest with rnvme and with the C driver'
	@echo '  shell     open a root shell in a guest with a drive; KERNEL=debug, arm64 and so on'
	@echo '  rate      time each I/O at native speed, for IOPS per core; KERNEL=tuned'
	@echo '  cost      count kernel instructions per I/O; BREAKDOWN=1, KERNEL=tuned'
	@echo '  footprint measure memory per controller, and pauses with 256 namespaces'
	@echo '  bench     fio on both drivers, and a report; PRESET=NAME or FILE, KERNEL=, ARGS=--help'
	@echo '  fuzz      fuzz ioctls, SQEs and sysfs writes; MINUTES=20, KERNEL=, SEED='
	@echo '  fuzz-parsers  fuzz the parsers of what a drive reports; MINUTES=5, SEED='
	@echo '  prove     check interleavings, undefined behaviour, arithmetic, barriers and examples'
	@echo '  mistakes  put one-line mistakes in the driver, and see a test catch each'
	@echo '  check     linters and host tests, with no guest'
	@echo '  test      check, and the guest tests'
	@echo '  test-all  test, at full length and on eight more kernels; a second run resumes'
	@echo '            PARTS="lint host proofs model stress kernels install guest debian-7.3", RERUN=1'
	@echo '  stress    disturb a drive under I/O, at full length; ARGS="reset flr", KERNEL=, SEED='
	@echo '  soak      mix the disturbances at random; MINUTES=30, KERNEL=, SEED='
	@echo '  blktests  run a built blktests on both drivers; BLKTESTS=DIR, ARGS="nvme block/003"'
	@echo '  xfstests  the same for xfstests; XFSTESTS=DIR, ARGS="--variant=xfs aio", ARGS=--help'
	@echo '            KERNEL=uml-suites runs it at native speed without KVM'
	@echo '  doc       build the manual and rustdoc'
	@echo '  patches   write a series for Linux 7.3 in build/patches; KSRC=, VERIFY=1 or last'
	@echo '  format    reformat the Rust and Python sources'
	@echo
	@echo '  ARGS=...               more arguments for pytest or for cost, such as ARGS="-k discard"'
	@echo '  DRIVER=nvme            put the C driver in the place of rnvme'
	@echo '  REQUIRE_SUITES=1       fail, and do not skip, if blktests or xfstests is missing'
	@echo '  LAB_CACHE=DIR          where the lab lives (default ~/.cache/rnvme)'
	@echo '  LAB_KERNEL_SOURCE=DIR  a Linux source tree to use in place of Debian'"'"'s'
	@echo '  LAB_MIRROR=URL         a Debian mirror (default: that of the host)'

modules:
	+@$(kbuild) "$$RNVME_MO" M="$$PWD" modules
	+@$(kbuild) "$$RNVME_MO/stand_in" M="$$PWD/drivers/stand_in" \
		KBUILD_EXTRA_SYMBOLS="$$RNVME_MO/Module.symvers" modules
	+@$(kbuild) "$$RNVME_MO/stand_in/beside" M="$$PWD/drivers/stand_in/beside" \
		KBUILD_EXTRA_SYMBOLS="$$RNVME_MO/Module.symvers" modules

install uninstall:
	+@scripts/install.sh $@ "$$RNVME_KDIR" "$$RNVME_MO"

deb:
	@scripts/deb.sh "$$RNVME_MO"

add-to-tree:
	@scripts/add-to-tree.sh "$$RNVME_KSRC"

ramdisk:
	+@$(kbuild) "$$RNVME_MO/$@" M="$$PWD" RNVME_SAMPLE=$@ modules

rust-analyzer: modules
	+@$(kbuild) "$$RNVME_MO" M="$$PWD" rust-analyzer
	@python3 scripts/rust_analyzer.py "$$RNVME_MO"

clean:
	rm -rf build

run format doc:
	@$(lab) $@

patches:
	@LAB_KERNEL_SOURCE="$${RNVME_KSRC:-$$LAB_KERNEL_SOURCE}" \
		LAB_AUTHOR="$$(git config user.name) <$$(git config user.email)>" \
		$(lab) $@ $(patsubst %,--verify=%,$(filter-out 0,$(VERIFY)))

shell:
	@$(lab) shell $(KERNEL)

cost:
	@$(lab) exec python3 -m cost $(if $(filter-out 0,$(BREAKDOWN)),--breakdown) \
		$(KERNEL:%=--kernel=%) $(ARGS)

rate:
	@$(lab) exec python3 -m cost.rate $(KERNEL:%=--kernel=%) $(ARGS)

footprint:
	@$(lab) exec python3 -m cost.footprint

bench:
	@$(lab) exec python3 -m guest_benchmark $(KERNEL:%=--kernel=%) $(ARGS)

stress:
	@$(stress) $(ARGS)

soak:
	@$(stress) --soak=$(or $(MINUTES),30)

fuzz:
	@$(lab) exec python3 -m lab.fuzz $(KERNEL:%=--kernel=%) $(MINUTES:%=--minutes=%) $(SEED:%=--seed=%)

fuzz-parsers:
	@$(lab) exec python3 -m lab.fuzz_parsers $(MINUTES:%=--minutes=%) $(SEED:%=--seed=%)

mistakes:
	@$(lab) exec python3 -m mistakes $(ARGS)

blktests xfstests:
	@$(lab) exec python3 -m suites $@ $(KERNEL:%=--kernel=%) $(ARGS)

check test test-all prove:
	@$(lab) $@ $(ARGS)
