# SPDX-License-Identifier: GPL-2.0
"""Settings for Sphinx."""

import re
from typing import Any

project = "rnvme"
html_show_copyright = False
highlight_language = "none"
nitpicky = True

# Pages link to each other by file name, so that the links also work in a source browser. For
# Sphinx, each such link is rewritten as a :doc: reference.
_LINK = re.compile(r"`([^`<]+<\w+)\.rst>`_")


def _link_pages(_app: Any, _page: str, source: list[str]) -> None:
    source[0] = _LINK.sub(r":doc:`\1>`", source[0])


def setup(app: Any) -> None:
    """Have Sphinx rewrite the links of each page as it reads the page."""
    app.connect("source-read", _link_pages)
