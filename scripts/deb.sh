#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
#
# usage: deb.sh BUILD
#
# Makes the DKMS package in the folder BUILD.
set -eu

build=$1
checkout=$(realpath "$(dirname "$0")/..")

if ! command -v dpkg-buildpackage >/dev/null || ! command -v dh >/dev/null; then
	echo "Install the packages build-essential and debhelper first." >&2
	exit 1
fi

# dpkg-buildpackage writes to the source folder and its parent, so build in a copy.
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
umask 022
mkdir "$work/rnvme"
tar -cC "$checkout" --exclude=target --exclude=tests --exclude='Cargo.*' --exclude=__pycache__ \
	Kbuild Makefile drivers packaging rust scripts \
	tools/benchmark tools/check_drive tools/common tools/kbuild tools/rnvmectl |
	tar -xC "$work/rnvme"
mv "$work/rnvme/packaging/debian" "$work/rnvme"
(cd "$work/rnvme" && MAKEFLAGS='' dpkg-buildpackage --build=binary --no-sign --no-pre-clean)

mkdir -p "$build"
for package in "$work"/*.deb; do
	cp "$package" "$build"
	printf 'The package is %s\n' "$build/${package##*/}"
done
