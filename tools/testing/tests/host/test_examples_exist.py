# SPDX-License-Identifier: GPL-2.0
"""Every public module of kernel_ext has an example, which test_examples.py runs in a guest."""

import re

from lab import examples

#: This one is compiled only for Linux 7.2, and the examples run on 7.3.
EXEMPT = {"compat/barrier.rs"}


def submodules(path, visibility):
    """Return the files of the modules that a file declares with this prefix."""
    folder = path.parent if path.name == "lib.rs" else path.with_suffix("")
    names = re.findall(rf"^{visibility}mod (\w+);", path.read_text(), re.MULTILINE)
    return [folder / f"{name}.rs" for name in names]


def public_modules(path):
    for child in submodules(path, "pub "):
        yield child
        yield from public_modules(child)


def has_example(path):
    """Whether a module has one in its own file, or in that of a private module below it."""
    private = submodules(path, r"(?:pub\(.*\) )?")
    return any(examples.in_file(path)) or any(map(has_example, private))


def test_every_public_module_has_an_example():
    modules = list(public_modules(examples.CRATE / "lib.rs"))
    assert examples.CRATE / "block/mq.rs" in modules
    lacking = {str(path.relative_to(examples.CRATE)) for path in modules if not has_example(path)}
    assert lacking == EXEMPT
