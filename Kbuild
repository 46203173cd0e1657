# SPDX-License-Identifier: GPL-2.0
#
# One module from four crates and the C shims. Kbuild knows nothing of
# dependencies between crates, so they are spelt out here.
#
# With RNVME_SAMPLE=name, the module is that sample on its own kernel_ext.
# RNVME_SAMPLES names the folder that holds it, if that is not samples.

ifdef KBUILD_EXTMOD
CONFIG_BLK_DEV_RNVME := m
rnvme-sample	:= $(RNVME_SAMPLE)
rnvme-dir	:= drivers/block/rnvme
else
# See scripts/add-to-tree.sh.
rnvme-dir	:= driver
endif

include $(src)/rust/kernel_ext/compat/Makefile

rnvme-name	:= $(or $(rnvme-sample),rnvme)
rnvme-sample-dir := $(or $(RNVME_SAMPLES),samples)/$(rnvme-sample)
rnvme-driver	:= $(if $(rnvme-sample),$(rnvme-sample-dir),$(rnvme-dir))/$(rnvme-name)
rnvme-ext	:= rust/kernel_ext/lib
rnvme-proto	:= rust/nvme_proto/lib
rnvme-trace	:= rust/nvme_trace/lib
rnvme-events	:= rust/nvme_trace/events
rnvme-shims	:= rust/kernel_ext/shims/shims
rnvme-stand-in	:= rust/kernel_ext/stand_in/stand_in
rnvme-bindings	:= rust/kernel_ext/shims_generated.rs
rnvme-uapi	:= $(rnvme-dir)/uapi_generated.rs

rnvme-crates	:= kernel_ext $(if $(rnvme-sample),,nvme_proto nvme_trace)
rnvme-libraries	:= $(rnvme-crates:%=rust/%/lib)

# Users before what they use: llvm-link hides a file's symbols from later ones.
rnvme-parts	:= $(rnvme-driver) $(rnvme-libraries) $(rnvme-shims)

# What each part is compiled to. As bitcode they are optimised as a whole.
rnvme-suffix	:= $(if $(CONFIG_RUST_INLINE_HELPERS),bc,o)
rnvme-file	= $(addprefix $(obj)/,$(addsuffix .$(rnvme-suffix),$(1)))

obj-$(CONFIG_BLK_DEV_RNVME) += $(rnvme-name).o
$(rnvme-name)-y := $(addsuffix .o,$(if $(CONFIG_RUST_INLINE_HELPERS),$(rnvme-driver),$(rnvme-parts)))
$(rnvme-name)-y += $(rnvme-stand-in).o
rnvme-$(CONFIG_TRACEPOINTS) += $(rnvme-events).o

CFLAGS_$(rnvme-events).o := -I$(src)/rust/nvme_trace
CFLAGS_$(rnvme-stand-in).o := $(if $(rnvme-sample),,-DKERNEL_EXT_HAS_STAND_INS)

targets += $(rnvme-bindings) $(rnvme-uapi) $(addsuffix .$(rnvme-suffix),$(rnvme-parts))
clean-files += $(foreach crate,$(rnvme-crates),rust/$(crate)/lib$(crate).rmeta)

$(call rnvme-file,$(rnvme-parts)) $(obj)/$(rnvme-bindings): \
	private part-of-module := $(if $(filter m,$(CONFIG_BLK_DEV_RNVME)),y)
$(call rnvme-file,$(rnvme-parts)): private part-of-builtin := $(filter y,$(CONFIG_BLK_DEV_RNVME))
$(call rnvme-file,$(rnvme-parts)) $(obj)/$(rnvme-bindings) $(obj)/$(rnvme-uapi): \
	private modname := $(rnvme-name)

# The crates

rnvme-library = --crate-name $(1) --emit=metadata=$(obj)/rust/$(1)/lib$(1).rmeta
rnvme-extern = --extern $(1)=$(obj)/rust/$(1)/lib$(1).rmeta

RUSTFLAGS_$(rnvme-proto).o := $(call rnvme-library,nvme_proto)
RUSTFLAGS_$(rnvme-ext).o := $(call rnvme-library,kernel_ext) $(kernel-ext-features:%=--cfg %)
RUSTFLAGS_$(rnvme-trace).o := $(call rnvme-library,nvme_trace)
RUSTFLAGS_$(rnvme-driver).o := $(foreach crate,$(rnvme-crates),$(call rnvme-extern,$(crate)))

$(call rnvme-file,$(rnvme-ext)): export KERNEL_EXT_SHIMS := $(abspath $(obj)/$(rnvme-bindings))
$(call rnvme-file,$(rnvme-ext)): $(obj)/$(rnvme-bindings)
$(call rnvme-file,$(rnvme-driver)): export RNVME_UAPI := $(abspath $(obj)/$(rnvme-uapi))
$(call rnvme-file,$(rnvme-driver)): $(call rnvme-file,$(rnvme-libraries)) \
	$(if $(rnvme-sample),,$(obj)/$(rnvme-uapi))

# Their rustdoc, with RNVME_RUSTDOC=y. It takes the options of rustc that bear on meaning.

rnvme-pages := $(foreach crate,rnvme $(rnvme-crates),rustdoc/$(crate)/index.html)
always-$(RNVME_RUSTDOC) += $(rnvme-pages)

rnvme-rustdoc = \
	KERNEL_EXT_SHIMS=$(abspath $(obj)/$(rnvme-bindings)) \
	RNVME_UAPI=$(abspath $(obj)/$(rnvme-uapi)) RUST_MODFILE=rnvme OBJTREE=$(abspath $(objtree)) \
	$(RUSTDOC) $(filter --edition=% --target=% @%,$(rust_flags)) --cfg MODULE -Dwarnings \
		$(kernel-ext-features:%=--cfg %) \
		-Zunstable-options -Zcrate-attr=no_std \
		-Zcrate-attr='feature($(rust_allowed_features))' --sysroot=/dev/null \
		$(addprefix --extern ,pin_init kernel zerocopy zerocopy_derive) -L $(objtree)/rust/

quiet_cmd_rnvme_rustdoc = RUSTDOC $*
      cmd_rnvme_rustdoc = \
	$(rnvme-rustdoc) --crate-name $* --out-dir $(obj)/rustdoc \
		$(if $(filter rnvme,$*),\
			--document-private-items -Arustdoc::private_intra_doc_links \
			$(RUSTFLAGS_$(rnvme-driver).o) $(src)/$(rnvme-driver).rs,\
			$(src)/rust/$*/lib.rs)

$(addprefix $(obj)/,$(rnvme-pages)): $(obj)/rustdoc/%/index.html: $(call rnvme-file,$(rnvme-driver))
	$(call cmd,rnvme_rustdoc)

# A sample may have rules of its own.
ifdef rnvme-sample
-include $(src)/$(rnvme-sample-dir)/Makefile
endif

# The shims, and bindings for what the kernel's own lack

CFLAGS_$(rnvme-shims).o := $(kernel-ext-features:%=-D%)
ifneq ($(and $(KBUILD_EXTMOD),$(wildcard $(objtree)/include/generated/utsversion.h)),)
CFLAGS_$(rnvme-shims).o += -DKERNEL_EXT_HAS_UTS_VERSION
endif
CFLAGS_REMOVE_$(rnvme-shims).o := -Wmissing-prototypes -Wmissing-declarations

# libclang may not know the compiler's options. Only these bear on layout.
rnvme-bindgen-cflags = -Wp,-MMD,$(depfile) $(NOSTDINC_FLAGS) $(LINUXINCLUDE) \
	-include $(srctree)/include/linux/compiler_types.h $(modname_flags) $(CFLAGS_$(rnvme-shims).o) \
	$(filter -D% -I% -std=% -fms-% -fshort-wchar -funsigned-char -m%-endian -frandomize-layout-%, \
		$(KBUILD_CPPFLAGS) $(KBUILD_CFLAGS) $(modkern_cflags)) \
	--target=$(shell $(CC) $(CLANG_FLAGS) -dumpmachine) -w -fno-builtin -D__BINDGEN__

quiet_cmd_rnvme_bindgen = BINDGEN $@
      cmd_rnvme_bindgen = \
	$(BINDGEN) $< -o $@ --rust-target 1.85 --use-core --ctypes-prefix kernel::ffi \
		--formatter prettyplease --no-layout-tests --no-doc-comments --no-derive-debug \
		--wrap-unsafe-ops $(rnvme-bindgen-flags) -- $(rnvme-bindgen-cflags) $(rnvme-bindgen-headers); \
	sed -Ei -e 's/pub fn kernel_ext_(\w+)/$(pound)[link_name = "kernel_ext_\1"] pub fn \1/g' \
		-e 's/pub const KERNEL_EXT_/pub const /g' $@

$(obj)/$(rnvme-bindings): private rnvme-bindgen-flags := --no-recursive-allowlist \
	--allowlist-item '(kernel_ext|KERNEL_EXT)_.*' \
	--allowlist-item 'blk_(dma|map)_iter|blk_rq_dma_map_iter_.*' \
	--allowlist-type 'pr_(ops|keys|held_reservation)' \
	--allowlist-type 'io_(uring_cmd|tw_req|tw_state|tw_token_t|req_tw_func_t)' \
	--allowlist-type 'hwmon_(ops|chip_info|channel_info|sensor_types|temp_attributes)'
$(obj)/$(rnvme-bindings): private rnvme-bindgen-headers := -include $(src)/$(rnvme-stand-in).h
$(obj)/$(rnvme-bindings): $(src)/rust/kernel_ext/shims/bindings.h FORCE
	$(call if_changed_dep,rnvme_bindgen)

$(obj)/$(rnvme-uapi): private rnvme-bindgen-flags := --allowlist-type 'nvme_.*' \
	--with-derive-custom-struct 'nvme_(uring_cmd|user_io)=zerocopy_derive::FromBytes'
$(obj)/$(rnvme-uapi): $(srctree)/include/uapi/linux/nvme_ioctl.h FORCE
	$(call if_changed_dep,rnvme_bindgen)

# Inlining across all parts

ifdef CONFIG_RUST_INLINE_HELPERS

quiet_cmd_rnvme_rust_bc = $(RUSTC_OR_CLIPPY_QUIET) $(quiet_modtag) $@
      cmd_rnvme_rust_bc = $(rust_common_cmd) --emit=llvm-bc=$@ $<

$(call rnvme-file,$(filter-out $(rnvme-shims),$(rnvme-parts))): $(obj)/%.bc: $(src)/%.rs FORCE
	+$(call if_changed_dep,rnvme_rust_bc)

quiet_cmd_rnvme_c_bc = CC $(quiet_modtag)  $@
      cmd_rnvme_c_bc = $(CC) $(c_flags) -c -g0 -emit-llvm -o $@ $<

$(call rnvme-file,$(rnvme-shims)): $(obj)/%.bc: $(src)/%.c FORCE
	$(call if_changed_dep,rnvme_c_bc)

rnvme-helpers := $(objtree)/rust/helpers/helpers$(if $(filter m,$(CONFIG_BLK_DEV_RNVME)),_module).bc
rnvme-bitcode := $(call rnvme-file,$(rnvme-parts)) $(rnvme-helpers)

# Not the prerequisites, to which an earlier build without inlining has added the sources.
quiet_cmd_rnvme_link = LLVM $(quiet_modtag) $@
      cmd_rnvme_link = \
	$(LLVM_LINK) --internalize --suppress-warnings $(rnvme-bitcode) -o $(@:.o=.m.bc); \
	$(CC) $(CLANG_FLAGS) $(filter-out $(CC_FLAGS_LTO) -I%,$(KBUILD_CFLAGS)) \
		$(CC_FLAGS_RUST_INLINE_HELPERS) -Wno-override-module -c $(@:.o=.m.bc) -o $@ \
	$(cmd_objtool)

$(obj)/$(rnvme-driver).o: $(rnvme-bitcode) FORCE
	$(call if_changed,rnvme_link)

clean-files += $(rnvme-driver).m.bc

endif
