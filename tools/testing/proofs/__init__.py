# SPDX-License-Identifier: GPL-2.0
"""What the checks of `make prove` run on. The checks themselves are in tests/proofs."""
