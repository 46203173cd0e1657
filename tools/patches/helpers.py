# SPDX-License-Identifier: GPL-2.0
"""The C shims and constants as rust/helpers. Each comes with the patch that first uses it."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from patches.series import Files

SHIMS = "rust/kernel_ext/shims"
FOLDER = "rust/helpers/block"

_BINDINGS = "rust/bindings/bindings_helper.h"
_LICENSE = "SPDX-License-Identifier: GPL-2.0"
_PREFIX = "(?:kernel_ext|KERNEL_EXT)_"
_COMMENT = re.compile(r"/\*.*?\*/", re.DOTALL)
_NAME = re.compile(
    r"CONSTANT\(.*, (\w+)\)|#define (\w+)|struct (\w+) \{|DEFINE_\w+\((\w+)|(\w+)(?:\(| =)"
)
_PROTOTYPE = re.compile(
    r"^(?!static|typedef)(\w[\w *]*[ *\n])(\w+)\(([^;{#]*)\)[ \w]*(?:;|\n\{)", re.M
)
_SIGNATURE = re.compile(r"^(\w.*?\brust_helper_\w+\()([^{;]*?)\)\n\{", re.MULTILINE)


@dataclass(frozen=True)
class _Definition:
    """A function, type, variable or macro, with its comment."""

    #: Empty for a comment of its own and for the other directives of the preprocessor.
    name: str
    text: str


def _definitions(text: str) -> Iterator[_Definition]:
    """Split a C file."""
    pending = ""
    for line in text.splitlines(keepends=True):
        pending += line
        code = _COMMENT.sub("", pending).strip()
        if code.startswith("#"):
            is_complete = not code.endswith("\\")
        else:
            is_closed = code.count("{") == code.count("}") and "/*" not in code
            is_complete = is_closed and code.endswith((";", "}")) if code else not line.strip()
        if is_complete or code.startswith("//"):
            name = None if code.startswith("#if") else _NAME.search(code)
            yield _Definition(name[name.lastindex or 0] if name else "", pending)
            pending = ""


def _prototypes(text: str) -> Iterator[tuple[str, str]]:
    """Yield the name and the types of each function that is not static."""
    for result, name, parameters in _PROTOTYPE.findall(text):
        types = result + re.sub(r"(?<=[ *])\w+(?=,|$)", "", parameters)
        yield re.sub(f"^({_PREFIX}|rust_helper_)", "", name), re.sub(r"\s|extern|__\w+", "", types)


def _only_forwards(name: str, text: str) -> bool:
    """Whether a shim does nothing but pass its arguments to the function of the same name."""
    match = re.search(rf"_{name}\(([^{{]*)\)\n\{{\n\t(?:return )?{name}\(([^;]*)\);\n\}}", text)
    if not match:
        return False
    parameters = re.findall(r"(\w+)(?:,|$)", match[1].removeprefix("void"))
    return parameters == re.findall(r"[^,\s]+", match[2])


def _align(signature: re.Match[str]) -> str:
    """Fill the lines of a function's parameters up to 100 columns."""
    lines = [signature[1]]
    indent = "\t" * (len(signature[1]) // 8) + " " * (len(signature[1]) % 8)
    for parameter in re.split(r"(?<=,)\s+", signature[2] + ")"):
        if lines[-1].endswith("("):
            lines[-1] += parameter
        elif len(f"{lines[-1]} {parameter}".expandtabs()) <= 100:
            lines[-1] += f" {parameter}"
        else:
            lines.append(indent + parameter)
    return "\n".join(lines) + "\n{"


def _tidy(text: str) -> str:
    """Remove the conditionals and the blank lines that nothing is left in."""
    text = re.sub(r"^#if.*\n+(#else\n+)?#endif.*\n", "", text, flags=re.MULTILINE)
    return re.sub(r"\n{3,}", "\n\n", text).rstrip() + "\n"


def source_files(checkout: Path) -> Files:
    """Return the files of the shims, without the one that only includes the others."""
    paths = sorted(path for path in (checkout / SHIMS).glob("*.[ch]") if path.name != "shims.c")
    return {f"{SHIMS}/{path.name}": path.read_text() for path in paths}


class Helpers:
    """The shims of one checkout, without those that the kernel has already."""

    def __init__(self, shims: Mapping[str, str], linux: Path) -> None:
        self._files = {Path(path).name: list(_definitions(text)) for path, text in shims.items()}
        self._by_name = {d.name: d for file in self._files.values() for d in file if d.name}
        for name in re.findall(r"RUST_CONST_HELPER_(\w+)", (linux / _BINDINGS).read_text()):
            self._by_name.pop(name, None)

        def functions(pattern: str) -> dict[str, str]:
            texts = (path.read_text(errors="replace") for path in sorted(linux.glob(pattern)))
            return dict(prototype for text in texts for prototype in _prototypes(text))

        helpers = functions("rust/helpers/**/*.c")
        existing = functions("include/linux/**/*.h") | helpers
        # Out of tree, a shim hides a function of the same name. In the kernel's bindings it is
        # the other way round, so a shim that differs from that function needs another name.
        self._renamed: dict[str, str] = {}
        for shim in list(self._by_name.values()):
            for name, types in _prototypes(shim.text):
                is_same = existing.get(name) == types and _only_forwards(name, shim.text)
                if name in existing and not is_same:
                    self._renamed[name] = f"{name}_wrapper"
                elif name in helpers:
                    del self._by_name[shim.name]

    def translate(self, rust: str) -> str:
        """Rewrite the names of shims in Rust code."""
        rust = re.sub(r"(?<=bindings::)\w+", lambda m: self._renamed.get(m[0], m[0]), rust)
        return rust.replace("bindings::kernel_ext_", "bindings::rust_")

    def _needed(self, rust: Iterable[str]) -> set[str]:
        names = {name for text in rust for name in re.findall(r"bindings::(\w+)", text)}
        pending = {prefix + n for n in names for prefix in ("", "kernel_ext_", "KERNEL_EXT_")}
        needed: set[str] = set()
        while pending := (pending & self._by_name.keys()) - needed:
            needed |= pending
            code = "".join(_COMMENT.sub("", self._by_name[name].text) for name in pending)
            pending = set(re.findall(r"\w+", code)) - {"CONSTANT"}
        return needed

    def _in_kernel(self, text: str) -> str:
        text = re.sub(r"CONSTANT\((.*), (\w+)\)", r"const \1 KERNEL_EXT_\2 = \2", text)
        text = text.replace("KERNEL_EXT_", "RUST_CONST_HELPER_").replace("__shim", "__rust_helper")
        text = text.replace("struct kernel_ext_", "struct rust_")
        text = re.sub(
            r"kernel_ext_(\w+)", lambda m: f"rust_helper_{self._renamed.get(m[1], m[1])}", text
        )
        return _tidy(_SIGNATURE.sub(_align, text))

    def files_for(self, rust: Iterable[str]) -> Files:
        """Return the helpers that this Rust code needs, before `translate`."""
        needed = self._needed(rust)
        sources: Files = {}
        includes: set[str] = set()
        # The helpers' own bindings have no types, so those go in a header for the main ones.
        types = constants = ""
        for name, definitions in self._files.items():
            kept = [d for d in definitions if d.name in needed or not d.name]
            if not any(d.name for d in kept):
                continue
            includes |= {d.text for d in kept if d.text.startswith("#include <linux/")}
            if name.endswith(".h"):
                constants += "".join(d.text for d in kept if d.name or not d.text.strip())
                continue
            shared = [d for d in kept if re.search(r"^struct kernel_ext_\w+ \{", d.text, re.M)]
            types += "".join(f"{d.text}\n" for d in shared)
            sources[name] = "".join(d.text for d in kept if d not in shared)
        listed = "".join(f'#include "{name}"\n' for name in sources)
        header = f"/* {_LICENSE} */\n\n"
        sources["helpers.c"] = f'// {_LICENSE}\n\n#include "types.h"\n\n{listed}'
        sources["types.h"] = f"{header}{''.join(sorted(includes))}\n{types}"
        sources["bindings.h"] = f'{header}#include "types.h"\n\n{constants}'
        return {f"{FOLDER}/{name}": self._in_kernel(text) for name, text in sources.items()}
