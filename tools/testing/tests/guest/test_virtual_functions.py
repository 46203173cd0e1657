# SPDX-License-Identifier: GPL-2.0
"""SR-IOV: a virtual function becomes a controller with a working disk."""

from lab import workloads
from lab.drivers import Disk, Driver
from lab.machine import Controller, Machine, Namespace

FLEXIBLE = {"sriov_max_vfs": 1, "sriov_vq_flexible": 3, "sriov_vi_flexible": 3}
DRIVE = Controller(
    namespaces=[Namespace(options={"detached": True})],
    options={"subsys": "shared", "max_ioqpairs": 6, "msix_qsize": 6, **FLEXIBLE},
)
MACHINE = Machine([DRIVE], subsystems={"shared": {}})
PHYSICAL, VIRTUAL = "0000:01:00.0", "0000:01:00.1"
SECONDARY = 1
QUEUES, INTERRUPTS = 0, 1
ASSIGN, ONLINE = 8, 9


def test_io_on_a_virtual_function(boot):
    guest = boot(MACHINE)
    function = f"/sys/bus/pci/devices/{PHYSICAL}"
    with Driver(guest).loaded() as driver:
        manage = ("nvme", "virt-mgmt", "/dev/nvme0", "-c", SECONDARY)
        for resource in (QUEUES, INTERRUPTS):
            guest.run(*manage, "-r", resource, "-n", 3, "-a", ASSIGN)
        # It cannot be started before it is online, nor be online before it exists.
        guest.write(f"{function}/sriov_drivers_autoprobe", "0")
        guest.write(f"{function}/sriov_numvfs", "1")
        guest.run(*manage, "-a", ONLINE)
        guest.run("nvme", "attach-ns", "/dev/nvme0", "-n", 1, "-c", SECONDARY)
        guest.write(f"/sys/bus/pci/devices/{VIRTUAL}/driver_override", driver.name)
        driver.bind(VIRTUAL)

        disks = f"/sys/bus/pci/devices/{VIRTUAL}/nvme/nvme*/nvme*n*"
        guest.vm.wait_until(lambda: guest.glob("/dev/ng*"), "the disk")
        [folder] = guest.glob(disks)
        workloads.exercise(guest, Disk(guest.glob("/dev/nvme*n*")[0].removeprefix("/dev/")))
        assert guest.read(f"{folder}/nsid") == "1"

        guest.write(f"{function}/sriov_numvfs", "0")
        assert guest.glob("/dev/n[vg]*") == ["/dev/nvme0"]
