# SPDX-License-Identifier: GPL-2.0
"""Namespaces that rotate, and namespaces that cannot be written."""

import pytest

from lab.dut import PAGE, QUIET, QUIET_LBA
from lab.model import Io, Namespace

PROTECTED = Namespace(identify={"nsattr": 1})


def test_only_a_rotating_namespace_is_marked_so(plug):
    dut = plug(version=(2, 0), namespaces=[Namespace(1), Namespace(2, rotational=True)])
    with dut.loaded():
        disks = dut.driver.disks().values()
        assert [dut.guest.read(f"{disk.sysfs}/queue/rotational") for disk in disks] == ["0", "1"]
        dut.round_trip(nsid=2)


# From NVMe 2.0 on, the attribute is also in a second data structure.
@pytest.mark.parametrize("version", [(1, 4), (2, 0)], ids=["1.4", "2.0"])
def test_a_disk_is_read_only_while_its_namespace_is_protected(plug, version):
    dut = plug(version=version, namespaces=[PROTECTED])
    guest = dut.guest

    def become(media, read_only):
        dut.model.change(namespaces=[media])
        dut.wait_until(lambda: guest.read(f"{dut.disk.sysfs}/ro") == read_only, "the rescan")

    def check_protection():
        assert guest.read_direct(dut.disk.path, QUIET, PAGE) == guest.read_image(QUIET, PAGE)
        with pytest.raises(PermissionError):
            guest.write_direct(dut.disk.path, QUIET, bytes(PAGE))

    with dut.loaded() as record:
        check_protection()
        become(Namespace(), read_only="0")
        dut.round_trip(PAGE)
        become(PROTECTED, read_only="1")
        check_protection()
    assert [write.lba for write in record.io(Io.WRITE)] == [QUIET_LBA]
