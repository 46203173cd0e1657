#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
#
# Loads the C driver while rnvme's stand-ins have its names.
#
# It takes the steps that modprobe would take for those names, with the spares
# for the stand-ins. So a drive that modprobe.d keeps from C is kept from it here.
set -f
unset MODPROBE_OPTIONS

taken=

# usage: take_steps MODULE [OPTION OF MODPROBE]
take_steps() {
	steps=$(/sbin/modprobe --show-depends "$@")
	printf '%s\n' "$steps" | while read -r step first rest; do
		case $taken in *"$step $first $rest"*) continue ;; esac
		name=${first##*/}
		name=${name%%.ko*}
		# shellcheck disable=SC2086 # Each setting is a word.
		case "$step $first $rest" in
		"install "*/usr/lib/rnvme/load*) ;;
		"install "*) [ -n "${RNVME_INSTALLING-}" ] || RNVME_INSTALLING=$1 sh -c "$first $rest" ;;
		"insmod "*/updates/rnvme/*) /sbin/modprobe -C /dev/null -- "$name-spare" $rest ;;
		"insmod "*) /sbin/modprobe -C /dev/null -- "$name" $rest ;;
		esac
	done
	taken=$steps
}

if [ -n "${RNVME_INSTALLING-}" ]; then
	# An install command of the administrator's has gone on to ask for the module itself.
	take_steps "$RNVME_INSTALLING" --ignore-install
else
	take_steps nvme_core
	[ ! -e /sys/module/nvme_core/initstate ] || take_steps nvme --use-blacklist
fi
[ -e /sys/module/nvme_core/initstate ]
