# SPDX-License-Identifier: GPL-2.0
"""The driver's modules import one way, and each type has its methods in one file."""

import graphlib
import re

import pytest

from lab import paths

DRIVER = paths.CHECKOUT / "drivers/block/rnvme"

#: The layers as the crate's documentation lists them, from the top down.
LAYERS = re.findall(r"^//! - \[`(\w+)`\]", (DRIVER / "rnvme.rs").read_text(), re.MULTILINE)

#: The code of each module, by its path below the crate's root. Comments may refer to anything.
MODULES = {
    path.relative_to(DRIVER).with_suffix("").parts: re.sub(r"//.*", "", path.read_text())
    for path in DRIVER.rglob("*.rs")
    if path.name != "rnvme.rs"
}

USE = re.compile(r"^\s*(pub\S* )?use ([^;]+);", re.MULTILINE)


def expand(tree):
    """Return the paths in a use tree: a::{b, c::d} has (a, b) and (a, c, d)."""
    tree = re.sub(r"\s+as \w+|\s", "", tree)
    while innermost := re.search(r"([\w:]*)\{([^{}]*)\}", tree):
        items = (innermost[1] + item for item in innermost[2].split(",") if item)
        tree = tree[: innermost.start()] + ",".join(items) + tree[innermost.end() :]
    return [tuple(path.split("::")) for path in tree.split(",")]


def defining_module(module, path):
    """Return the module that has what `path` names in `module`, or None for another crate."""
    if path[0] == "crate":
        module, path = (), path[1:]
    elif path[0] not in ("self", "super") and (*module, path[0]) not in MODULES:
        return None
    for name in path:
        if name == "super":
            module = module[:-1]
        elif (*module, name) in MODULES:
            module = (*module, name)
        elif name != "self":
            for is_export, tree in USE.findall(MODULES.get(module, "")):
                if is_export and (exports := [p for p in expand(tree) if p[-1] == name]):
                    return defining_module(module, exports[0])
            break
    return module


def imports(module):
    """Return the other modules that a module's code names. A re-export is not a use."""
    code = MODULES[module]
    trees = [tree for is_export, tree in USE.findall(code) if not is_export]
    trees += re.findall(r"\b\w+(?:::\w+)+", USE.sub("", code))
    found = {defining_module(module, path) for tree in trees for path in expand(tree)}
    return found - {None, module}


def test_use_trees_are_expanded():
    assert expand("a::{b::{self as c, D}, e,\n}") == [
        ("a", "b", "self"),
        ("a", "b", "D"),
        ("a", "e"),
    ]


def test_every_module_is_in_a_listed_layer():
    assert sorted(LAYERS) == sorted({module[0] for module in MODULES})


def test_no_layer_imports_from_a_higher_one():
    upwards = [
        (module, used)
        for module in MODULES
        for used in imports(module)
        if not used or LAYERS.index(used[0]) < LAYERS.index(module[0])
    ]
    assert upwards == []


def test_no_files_import_each_other():
    try:
        graphlib.TopologicalSorter({module: imports(module) for module in MODULES}).prepare()
    except graphlib.CycleError as error:
        pytest.fail(f"these import each other: {error.args[1]}")


def test_methods_are_in_the_file_of_their_type_and_traits_are_implemented_in_its_layer():
    defined = {
        module: set(re.findall(r"\b(?:struct|enum) (\w+)", code))
        for module, code in MODULES.items()
    }
    strays = []
    for module, code in MODULES.items():
        for trait, name in re.findall(r"^impl(?:<.*?>)? (?:(.*) for )?(\w+)", code, re.MULTILINE):
            homes = [home for home, names in defined.items() if name in names]
            is_at_home = module in homes or (trait and any(home[0] == module[0] for home in homes))
            if homes and not is_at_home:
                strays.append((module, trait, name))
    assert strays == []
