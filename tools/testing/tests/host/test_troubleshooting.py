# SPDX-License-Identifier: GPL-2.0
"""The manual explains every warning and error that the driver can log."""

import re

from lab import paths

MESSAGE = re.compile(r'(?:dev|pr)_(?:err|warn)!\([^"]*"(.*?)\\n"', re.DOTALL)


def test_the_page_and_the_driver_have_the_same_messages():
    page = (paths.CHECKOUT / "Documentation/troubleshooting.rst").read_text()
    terms = [line for line in page.splitlines() if re.fullmatch("``.*``", line)]
    starts = tuple(re.findall("``(.*?)``", " ".join(terms)))
    folders = (paths.CHECKOUT / name for name in ("drivers", "rust/kernel_ext"))
    sources = (path.read_text() for folder in folders for path in folder.rglob("*.rs"))
    messages = {it.replace("{}", "N") for text in sources for it in MESSAGE.findall(text)}
    # Those that are nothing but a placeholder take their words from here.
    mishaps = (paths.CHECKOUT / "rust/nvme_proto/history.rs").read_text()
    messages = messages - {"N"} | set(re.findall(r'=> write!\(f, "(.*)"', mishaps))

    assert [message for message in messages if not message.startswith(starts)] == []
    assert [start for start in starts if not any(it.startswith(start) for it in messages)] == []
