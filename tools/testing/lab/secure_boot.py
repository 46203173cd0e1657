# SPDX-License-Identifier: GPL-2.0
"""Firmware with Secure Boot, which starts Debian's shim and GRUB as a PC does."""

import shutil
import subprocess
from pathlib import Path

_CODE = "/usr/share/OVMF/OVMF_CODE_4M.secboot.fd"
#: These variables have Microsoft's keys.
_VARIABLES = "/usr/share/OVMF/OVMF_VARS_4M.ms.fd"
_LOADERS = {
    "BOOTX64.EFI": "/usr/lib/shim/shimx64.efi.signed",
    "grubx64.efi": "/usr/lib/grub/x86_64-efi-signed/grubx64.efi.signed",
}
_SHIM_GUID = "605dab50-e046-4300-abb6-3dd810dd8b23"


def make_key(folder: Path, name: str) -> None:
    """Make NAME.key and NAME.pub in a folder, as DKMS makes its own."""
    argv = ["openssl", "req", "-new", "-x509", "-nodes", "-newkey", "rsa:2048", "-outform", "DER"]
    argv += ["-subj", f"/CN={name}/", "-keyout", f"{name}.key", "-out", f"{name}.pub"]
    subprocess.run(argv, cwd=folder, capture_output=True, check=True)


def firmware(folder: Path, certificate: Path, grub_config: str) -> list[str]:
    """Return `Machine.firmware`, with a Machine Owner Key enrolled. Its files go into a folder."""
    variables, partition = folder / "variables.fd", folder / "esp"
    enrol = ["virt-fw-vars", "--input", _VARIABLES, "--output", str(variables)]
    subprocess.run([*enrol, "--add-mok", _SHIM_GUID, certificate], capture_output=True, check=True)
    for name in ("BOOT", "debian"):
        (partition / "EFI" / name).mkdir(parents=True)
    for name, source in _LOADERS.items():
        shutil.copy(source, partition / "EFI/BOOT" / name)
    (partition / "EFI/debian/grub.cfg").write_text(grub_config)
    return [
        *("-machine", "smm=on", "-global", "driver=cfi.pflash01,property=secure,value=on"),
        *("-drive", f"if=pflash,format=raw,readonly=on,file={_CODE}"),
        *("-drive", f"if=pflash,format=raw,file={variables}"),
        *("-drive", f"if=none,id=esp,format=raw,readonly=on,file=fat:{partition}"),
        *("-device", "virtio-blk-pci,drive=esp,bootindex=0"),
    ]
