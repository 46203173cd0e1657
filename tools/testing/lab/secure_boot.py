# SPDX-License-Identifier: GPL-2.0
"""Booting one of Debian's kernels with Secure Boot, through its shim."""

import subprocess
from pathlib import Path

_CODE = "/usr/share/OVMF/OVMF_CODE_4M.secboot.fd"
#: These variables have Microsoft's keys, as a PC's do.
_VARIABLES = "/usr/share/OVMF/OVMF_VARS_4M.ms.fd"
_SHIM = "/usr/lib/shim/shimx64.efi.signed"
_SHIM_GUID = "605dab50-e046-4300-abb6-3dd810dd8b23"


def make_key(folder: Path, name: str) -> None:
    """Make NAME.key and NAME.pub in a folder, as DKMS makes its own."""
    argv = ["openssl", "req", "-new", "-x509", "-nodes", "-newkey", "rsa:2048", "-outform", "DER"]
    argv += ["-subj", f"/CN={name}/", "-keyout", f"{name}.key", "-out", f"{name}.pub"]
    subprocess.run(argv, cwd=folder, capture_output=True, check=True)


def qemu_args(certificate: Path) -> list[str]:
    """Return QEMU's arguments for firmware in which a Machine Owner Key has been enrolled."""
    variables = certificate.with_suffix(".fd")
    enrol = ["virt-fw-vars", "--input", _VARIABLES, "--output", str(variables)]
    subprocess.run([*enrol, "--add-mok", _SHIM_GUID, certificate], capture_output=True, check=True)
    return [
        *("-machine", "smm=on", "-global", "driver=cfi.pflash01,property=secure,value=on"),
        *("-drive", f"if=pflash,format=raw,readonly=on,file={_CODE}"),
        *("-drive", f"if=pflash,format=raw,file={variables}"),
        *("-shim", _SHIM),
    ]
