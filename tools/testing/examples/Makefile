# SPDX-License-Identifier: GPL-2.0
#
# Adds the examples in kernel_ext's documentation to examples.ko, as KUnit tests.
# Kbuild includes this file. The kernel's own two programs extract the examples,
# as they do for the kernel crate in its rust/Makefile.

doctests := rust/doctests_kernel_generated
doctests-programs := $(addprefix $(obj)/rustdoc_test_,builder gen)

examples-y += $(doctests).o $(doctests)_kunit.o

RUSTFLAGS_$(rnvme-driver).o += --emit=metadata=$(obj)/libexamples.rmeta
RUSTFLAGS_$(doctests).o := $(call rnvme-extern,kernel_ext) -L $(obj)/rust/kernel_ext \
	--extern examples=$(obj)/libexamples.rmeta

quiet_cmd_doctests_program = HOSTRUSTC $@
      cmd_doctests_program = $(HOSTRUSTC) --edition=2021 -Clinker=$(HOSTCC) -o $@ $<

$(doctests-programs): $(obj)/%: $(srctree)/scripts/%.rs
	$(call cmd,doctests_program)

# The programs take rust/kernel_ext/ for rust/kernel/ext/, so a link has that name.
# They define LocalModule even if no example has a #[vtable], which is its only user.
quiet_cmd_doctests = RUSTDOC TK $<
      cmd_doctests = \
	rm -rf rust/test; \
	mkdir -p rust/test/doctests/kernel rust/test/rust/kernel; \
	ln -s $(abspath $(<D)) rust/test/rust/kernel/ext; \
	$(rnvme-rustdoc) --test --no-run --crate-name kernel_ext \
		--test-builder $(abspath $(obj))/rustdoc_test_builder $< >/dev/null; \
	srctree=rust/test $(obj)/rustdoc_test_gen; \
	sed -i -e 's,rust/kernel/ext/,rust/kernel_ext/,g' \
		-e 's/^struct LocalModule/$(pound)[allow(dead_code)] &/' $(doctests).rs

$(obj)/$(doctests).rs $(obj)/$(doctests)_kunit.c &: \
		$(src)/$(rnvme-ext).rs $(obj)/$(rnvme-ext).o $(doctests-programs)
	$(call cmd,doctests)

$(obj)/$(doctests).o: $(obj)/$(doctests).rs $(obj)/$(rnvme-driver).o
