# SPDX-License-Identifier: GPL-2.0
"""The tests' interface to the strict NVMe controller model in tools/testing/model."""

from lab.model.drive import Cap, Delays, Drive, Namespace, Pci, PowerState, Quirks, RandomFaults
from lab.model.faults import Fault, admin, io
from lab.model.process import Model, Reservations, State
from lab.model.record import Event, Record
from lab.model.spec import Admin, Ana, Feature, Io, Priority, Procedure, Register, Reservation
from lab.model.topology import private, shared, subsystem

__all__ = [
    "Admin",
    "Ana",
    "Cap",
    "Delays",
    "Drive",
    "Event",
    "Fault",
    "Feature",
    "Io",
    "Model",
    "Namespace",
    "Pci",
    "PowerState",
    "Priority",
    "Procedure",
    "Quirks",
    "RandomFaults",
    "Record",
    "Register",
    "Reservation",
    "Reservations",
    "State",
    "admin",
    "io",
    "private",
    "shared",
    "subsystem",
]
