# SPDX-License-Identifier: GPL-2.0
#
# Bash completion for rnvmectl.
# shellcheck shell=bash

_rnvmectl() {
	local words='' word=${COMP_WORDS[COMP_CWORD]} controller
	case $COMP_CWORD:${COMP_WORDS[1]} in
	1:*) words='list explain build trial move replace restore check bench' ;;
	2:replace) words='--fabrics --no-fabrics' ;;
	2:bench) words='run report' ;;
	3:move) words='nvme rnvme' ;;
	2:move | 2:trial | 2:check | 3:bench)
		for controller in /sys/class/{,r}nvme/nvme*; do
			[[ ! -e $controller ]] || words+=" ${controller##*/} /dev/${controller##*/}"
		done
		;;
	esac
	mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word")
}

complete -o default -F _rnvmectl rnvmectl
