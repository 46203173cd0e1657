# SPDX-License-Identifier: GPL-2.0
"""The manual and rustdoc build without a warning."""

import pytest

from lab import kernel, manual, module

pytestmark = pytest.mark.slow


def test_the_manual_builds_and_its_pages_link_to_each_other(tmp_path):
    assert manual.build(tmp_path) == 0
    assert not [page.name for page in tmp_path.glob("*.html") if '.rst"' in page.read_text()]
    assert 'href="using.html"><span class="doc">' in (tmp_path / "installing.html").read_text()


@pytest.mark.rnvme_only("it reads rnvme itself")
def test_every_crate_has_its_rustdoc():
    pages = module.document(kernel.ensure("fast")).glob("*/index.html")
    assert {page.parent.name for page in pages} == {
        "rnvme",
        "kernel_ext",
        "nvme_proto",
        "nvme_trace",
    }
