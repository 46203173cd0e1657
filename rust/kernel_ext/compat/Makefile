# SPDX-License-Identifier: GPL-2.0
#
# Probes the kernel for what differs between its versions. Each feature that it
# has becomes kernel_has_<feature>: a cfg option in Rust, and a macro in C.
# Documentation/kernels.rst says how to add a version.

# $(1) is the feature, and $(2) a word that occurs in the file $(3) if the kernel has it.
kernel-ext-probe = $(shell grep -qsF $(2) $(3) && echo kernel_has_$(1))

# Header packages have the kernel crate's metadata at most, and never its source.
kernel-ext-crate := $(objtree)/rust/libkernel.rmeta

kernel-ext-features := \
	$(call kernel-ext-probe,all_error_codes,ENETRESET,$(kernel-ext-crate)) \
	$(call kernel-ext-probe,bi_offset,bi_offset,$(srctree)/include/linux/bvec.h) \
	$(call kernel-ext-probe,devres_bar,DevresBar,$(kernel-ext-crate)) \
	$(call kernel-ext-probe,dma_handle,dma_handle,$(kernel-ext-crate)) \
	$(call kernel-ext-probe,dma_mb,dma_mb,$(kernel-ext-crate)) \
	$(call kernel-ext-probe,io_views,MmioBackend,$(kernel-ext-crate)) \
	$(call kernel-ext-probe,optional_id_info,info_unchecked_opt,$(kernel-ext-crate)) \
	$(call kernel-ext-probe,spinlock_irq,SpinLockIrqBackend,$(kernel-ext-crate)) \
	$(call kernel-ext-probe,srcu,new_srcu,$(kernel-ext-crate)) \
	$(call kernel-ext-probe,system_dfl,system_dfl,$(kernel-ext-crate))
