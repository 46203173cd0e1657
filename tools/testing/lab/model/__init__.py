# SPDX-License-Identifier: GPL-2.0
"""The strict controller model, as tests see it. See Documentation/model.rst."""

from lab.model.drive import Cap, Chaos, Delays, Demands, Drive, Media, Pci, PowerState
from lab.model.faults import Fault, admin, io
from lab.model.process import Model, Reservations, State
from lab.model.record import Event, Record
from lab.model.spec import Admin, Feature, Io, Priority, Procedure, Register, Reservation

__all__ = [
    "Admin",
    "Cap",
    "Chaos",
    "Delays",
    "Demands",
    "Drive",
    "Event",
    "Fault",
    "Feature",
    "Io",
    "Media",
    "Model",
    "Pci",
    "PowerState",
    "Priority",
    "Procedure",
    "Record",
    "Register",
    "Reservation",
    "Reservations",
    "State",
    "admin",
    "io",
]
