# SPDX-License-Identifier: GPL-2.0
"""Adds rnvme's crates to the rust-project.json that Kbuild writes, which has only the kernel's."""

import json
import sys
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]
LIBRARIES = ("nvme_proto", "kernel_ext", "nvme_trace")
KERNEL_CRATES = ("core", "kernel", "pin_init", "zerocopy", "zerocopy_derive")


def main(build: Path) -> None:
    """Update rust-project.json in a build folder."""
    path = build / "rust-project.json"
    project = json.loads(path.read_text())
    crates = [
        it for it in project["crates"] if not Path(it["root_module"]).is_relative_to(CHECKOUT)
    ]
    options = next(it["cfg"] for it in crates if it["display_name"] == "kernel")

    def add(name: str, root: str, uses: tuple[str, ...]) -> None:
        numbers = {crate["display_name"]: number for number, crate in enumerate(crates)}
        crate = {
            "display_name": name,
            "root_module": str(CHECKOUT / root),
            "edition": "2021",
            "is_workspace_member": True,
            "deps": [{"crate": numbers[each], "name": each} for each in uses],
            "cfg": [*options, "MODULE"],
            "env": {
                "RUST_MODFILE": "rnvme",
                "KERNEL_EXT_SHIMS": str(build / "rust/kernel_ext/shims_generated.rs"),
                "RNVME_UAPI": str(build / "drivers/block/rnvme/uapi_generated.rs"),
            },
        }
        crates.append(crate)

    for name in LIBRARIES:
        add(name, f"rust/{name}/lib.rs", KERNEL_CRATES)
    add("rnvme", "drivers/block/rnvme/rnvme.rs", KERNEL_CRATES + LIBRARIES)
    path.write_text(json.dumps({**project, "crates": crates}, indent=4))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
