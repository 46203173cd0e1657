// SPDX-License-Identifier: GPL-2.0

//! A queue pair: two rings and their doorbells.

use kernel::{
    prelude::*,
    sync::{
        barrier::{
            self,
            dma_mb, //
        },
        Arc,
    },
};
use kernel_ext::{
    dma::Array,
    numa::Node,
    pci::{
        Binding,
        Register, //
    },
};
use nvme_proto::{
    command::Command,
    completion::Outcome,
    doorbell::{
        self,
        DoorbellPair, //
    },
    quirks::Quirks,
    regs::Cmb,
    ring::{
        Depth,
        Head,
        Tail, //
    },
};

/// Doorbells in host memory, with which an emulated controller saves most register writes.
pub(crate) struct Shadows {
    values: Array<u32, 1>,
    /// The controller asks here for a register write once a doorbell passes a value.
    events: Array<u32, 1>,
}

impl Shadows {
    pub(crate) fn new(binding: &Arc<Binding>, dwords: usize) -> Result<Arc<Self>> {
        let shadows = Self {
            values: Array::new(binding, binding.node(), dwords)?,
            events: Array::new(binding, binding.node(), dwords)?,
        };
        Ok(Arc::new(shadows, GFP_KERNEL)?)
    }

    pub(crate) fn config_command(&self) -> Command {
        Command::doorbell_buffer_config(self.values.address(), self.events.address())
    }

    /// Moves a shadow from `old` to `new`, and returns whether the register must follow.
    #[inline]
    fn update(&self, index: usize, old: u16, new: u16) -> bool {
        let (Some([value]), Some([event])) = (
            self.values.entries().get(index),
            self.events.entries().get(index),
        ) else {
            return true;
        };
        // The controller may act on the shadow at once, so the entries have to be there first.
        dma_mb(barrier::Write);
        value.set(u32::from(new).to_le());
        // It writes the event index and then reads the shadow, so one side sees the other.
        dma_mb(barrier::Full);
        doorbell::need_event(u32::from_le(event.get()) as u16, new, old)
    }
}

struct Doorbell {
    value: u16,
    route: Route,
}

/// Where a doorbell's value goes.
#[repr(u8)]
enum Route {
    Register(Register),
    Shadow(Register, Arc<Shadows>, usize),
    /// The shadows are kept, as they must not be freed under the queue's lock.
    Nowhere {
        _shadows: Option<Arc<Shadows>>,
    },
}

impl Doorbell {
    fn new(
        binding: &Arc<Binding>,
        place: doorbell::Doorbell,
        shadows: Option<&Arc<Shadows>>,
    ) -> Self {
        let route = match (Register::new(binding, place.offset()), shadows) {
            (Some(register), None) => Route::Register(register),
            (Some(register), Some(shadows)) => {
                Route::Shadow(register, shadows.clone(), place.shadow_index())
            }
            // `Doorbells` keeps every place within the BAR.
            (None, _) => Route::Nowhere { _shadows: None },
        };
        Self { value: 0, route }
    }

    /// Tells the controller of `value`, and returns whether that is news.
    #[inline(always)]
    fn ring(&mut self, value: u16) -> bool {
        let old = core::mem::replace(&mut self.value, value);
        if old == value {
            return false;
        }
        match &self.route {
            Route::Register(register) => register.write(value.into()),
            Route::Shadow(register, shadows, index) if shadows.update(*index, old, value) => {
                register.write(value.into());
            }
            _ => {}
        }
        true
    }

    fn mute(&mut self) {
        let _shadows = match &self.route {
            Route::Register(_) => None,
            Route::Shadow(_, shadows, _) => Some(shadows.clone()),
            Route::Nowhere { .. } => return,
        };
        self.route = Route::Nowhere { _shadows };
    }
}

/// How the rings of a queue pair lie in memory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Layout {
    depth: Depth,
    /// The distance between submission slots, in commands.
    stride: u8,
    /// The BAR and the offset at which the controller has room for the submission ring.
    place: Option<(u8, u64)>,
}

impl Layout {
    pub(crate) const ADMIN: Self = Self {
        depth: Depth::ADMIN,
        stride: 1,
        place: None,
    };

    pub(crate) fn io(id: u16, depth: Depth, quirks: Quirks, cmb: Option<Cmb>) -> Self {
        let stride = if quirks.contains(Quirks::WIDE_SQES) {
            2
        } else {
            1
        };
        let mut layout = Self {
            depth,
            stride,
            place: None,
        };
        let bytes = layout.commands().saturating_mul(size_of::<Command>());
        layout.place = cmb.and_then(|cmb| Some((cmb.bar(), cmb.place(id, bytes)?)));
        layout
    }

    /// Returns the length of the submission ring, in commands.
    fn commands(&self) -> usize {
        self.depth.slots().saturating_mul(self.stride.into())
    }
}

/// The memory of a queue pair that is not running. It is kept across resets.
pub(crate) struct Rings {
    commands: Array<u64, 8>,
    completions: Array<u32, 4>,
    layout: Layout,
}

impl Rings {
    pub(crate) fn new(binding: &Arc<Binding>, node: Node, layout: Layout) -> Result<Self> {
        // The BAR may be shorter than the controller thinks, as behind some bridges.
        let on_drive = layout
            .place
            .and_then(|(bar, offset)| Array::in_bar(binding, bar, offset, layout.commands()).ok());
        Ok(Self {
            commands: on_drive.map_or_else(|| Array::new(binding, node, layout.commands()), Ok)?,
            completions: Array::new(binding, node, layout.depth.slots())?,
            layout,
        })
    }

    /// Takes back the memory of a queue pair that has been stopped.
    pub(crate) fn recycle((sq, cq): (Sq, Cq)) -> Self {
        // A phase bit from before would pass for a new completion.
        cq.entries
            .entries()
            .iter()
            .flatten()
            .for_each(|word| word.set(0));
        Self {
            commands: sq.entries,
            completions: cq.entries,
            layout: sq.layout,
        }
    }

    pub(crate) fn layout(&self) -> Layout {
        self.layout
    }

    /// Returns the bus addresses of the submission ring and the completion ring.
    pub(crate) fn addresses(&self) -> (u64, u64) {
        (self.commands.address(), self.completions.address())
    }

    /// Makes the halves of a queue pair that the controller has just created.
    pub(crate) fn start(
        self,
        binding: &Arc<Binding>,
        doorbells: DoorbellPair,
        shadows: Option<&Arc<Shadows>>,
    ) -> (Sq, Cq) {
        let depth = self.layout.depth;
        let sq = Sq {
            entries: self.commands,
            layout: self.layout,
            tail: Tail::new(depth),
            doorbell: Doorbell::new(binding, doorbells.submission, shadows),
        };
        let cq = Cq {
            entries: self.completions,
            head: Head::new(depth),
            depth,
            doorbell: Doorbell::new(binding, doorbells.completion, shadows),
        };
        (sq, cq)
    }
}

/// A submission queue. It cannot overflow, because it has more slots than there are tags.
pub(crate) struct Sq {
    entries: Array<u64, 8>,
    layout: Layout,
    tail: Tail,
    doorbell: Doorbell,
}

impl Sq {
    #[inline(always)]
    pub(crate) fn push(&mut self, command: &Command, id: u16) {
        let index = usize::from(self.tail.slot()).wrapping_mul(self.layout.stride.into());
        if let Some(entry) = self.entries.entries().get(index) {
            let [first, rest @ ..] = entry;
            let [head, ..]: [u64; 8] = zerocopy::transmute!(command.with_id(id));
            first.set(head);
            // Word by word, or all of them are loaded first and some are spilt. Not `zip`, whose
            // index has an overflow check where it is not inlined.
            let [_, words @ ..]: &[u64; 8] = zerocopy::transmute_ref!(command);
            let mut words = words.iter();
            for to in rest {
                to.set(words.next().copied().unwrap_or_default());
            }
            self.tail.advance();
        }
    }

    /// Tells the controller of the commands that have been pushed.
    #[inline(always)]
    pub(crate) fn commit(&mut self) {
        self.doorbell.ring(self.tail.slot());
    }

    /// Writes no register from now on. Commands wait to be cancelled.
    pub(crate) fn mute(&mut self) {
        self.doorbell.mute();
    }
}

/// A completion queue.
pub(crate) struct Cq {
    entries: Array<u32, 4>,
    head: Head,
    depth: Depth,
    doorbell: Doorbell,
}

impl Cq {
    /// Returns how many entries the controller can post before it needs a [`Self::commit`].
    #[inline(always)]
    pub(crate) fn capacity(&self) -> u32 {
        self.depth.capacity()
    }

    /// Takes the next entry, and returns it with its result.
    #[inline(always)]
    pub(crate) fn pop(&mut self) -> Option<(Outcome, u64)> {
        let [low, high, _, outcome] = self.entries.entries().get(usize::from(self.head.slot()))?;
        let outcome = Outcome::from_le(outcome.get());
        if !self.head.is_new(outcome) {
            return None;
        }
        // The rest of the entry, and the data, are valid only once the phase bit has been seen.
        dma_mb(barrier::Read);
        self.head.advance();
        let [low, high] = [low, high].map(|word| u64::from(u32::from_le(word.get())));
        Some((outcome, (high << 32) | low))
    }

    /// Gives the entries that have been popped back to the controller, and returns whether there
    /// were any.
    #[inline(always)]
    pub(crate) fn commit(&mut self) -> bool {
        self.doorbell.ring(self.head.slot())
    }

    /// Writes no register from now on.
    pub(crate) fn mute(&mut self) {
        self.doorbell.mute();
    }
}
