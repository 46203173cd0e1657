# SPDX-License-Identifier: GPL-2.0
"""Settings for Sphinx."""

import re
from typing import Any

project = "rnvme"
html_show_copyright = False
highlight_language = "none"
nitpicky = True

# Pages link to each other's files, so that the links also work where the source is browsed.
_LINK = re.compile(r"`([^`<]+<\w+)\.rst>`_")


def _link_pages(_app: Any, _page: str, source: list[str]) -> None:
    source[0] = _LINK.sub(r":doc:`\1>`", source[0])


def setup(app: Any) -> None:
    """Called by Sphinx."""
    app.connect("source-read", _link_pages)
