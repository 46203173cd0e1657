// SPDX-License-Identifier: GPL-2.0

//! A queue pair: a completion ring, the submission rings that feed it, and their doorbells.

mod doorbell;

use doorbell::Doorbell;
pub(crate) use doorbell::Shadows;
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
    pci::Binding, //
};
use nvme_proto::{
    command::Command,
    completion::Outcome,
    doorbell::Doorbells,
    priority::{
        Class,
        Fan,
        Numbering, //
    },
    quirks::Quirks,
    regs::Cmb,
    ring::{
        Depth,
        Head,
        Tail, //
    },
};

/// How the rings of a queue pair lie in memory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Layout {
    depth: Depth,
    /// The distance between submission slots, in commands.
    stride: u8,
    fan: Fan,
    /// The BAR and the offset at which the controller has room for the first submission ring.
    place: Option<(u8, u64)>,
}

impl Layout {
    pub(crate) const ADMIN: Self = Self {
        depth: Depth::ADMIN,
        stride: 1,
        fan: Fan::Single,
        place: None,
    };

    pub(crate) fn io(id: u16, depth: Depth, fan: Fan, quirks: Quirks, cmb: Option<Cmb>) -> Self {
        let stride = if quirks.contains(Quirks::WIDE_SQES) {
            2
        } else {
            1
        };
        let mut layout = Self {
            depth,
            stride,
            fan,
            place: None,
        };
        let bytes = layout.commands().saturating_mul(size_of::<Command>());
        layout.place = cmb.and_then(|cmb| Some((cmb.bar(), cmb.place(id, bytes)?)));
        layout
    }

    /// Returns the length of a submission ring, in commands.
    fn commands(&self) -> usize {
        self.depth.slots().saturating_mul(self.stride.into())
    }
}

/// Where a queue pair is in its controller.
#[derive(Clone, Copy)]
pub(crate) struct Site {
    /// The number of its completion queue.
    pub(crate) id: u16,
    pub(crate) numbering: Numbering,
    /// `None` if it is polled.
    pub(crate) vector: Option<u16>,
}

impl Site {
    pub(crate) const ADMIN: Self = Self {
        id: 0,
        numbering: Numbering {
            fan: Fan::Single,
            pairs: 0,
        },
        vector: Some(0),
    };
}

/// The memory of a queue pair that is not running. It is kept across resets.
pub(crate) struct Rings {
    sq: Sq,
    completions: Array<u32, 4>,
}

impl Rings {
    pub(crate) fn new(binding: &Arc<Binding>, node: Node, layout: Layout) -> Result<Self> {
        let in_host = || Array::new(binding, node, layout.commands());
        let ring = |entries| Ring::new(entries, layout);
        // The BAR may be shorter than the controller thinks, as behind some bridges.
        let on_drive = layout
            .place
            .and_then(|(bar, offset)| Array::in_bar(binding, bar, offset, layout.commands()).ok());
        let sq = Sq {
            medium: ring(on_drive.map_or_else(in_host, Ok)?),
            others: match layout.fan {
                Fan::Single => None,
                Fan::Ranked => Some(KBox::new([ring(in_host()?), ring(in_host()?)], GFP_KERNEL)?),
            },
            layout,
        };
        let completions = Array::new(binding, node, layout.depth.slots())?;
        Ok(Self { sq, completions })
    }

    /// Takes back the memory of a queue pair that has been stopped.
    pub(crate) fn recycle((mut sq, cq): (Sq, Cq)) -> Self {
        // A phase bit from before would pass for a new completion.
        cq.entries
            .entries()
            .iter()
            .flatten()
            .for_each(|word| word.set(0));
        sq.rings().for_each(|ring| ring.doorbell = Doorbell::IDLE);
        Self {
            sq,
            completions: cq.entries,
        }
    }

    pub(crate) fn layout(&self) -> Layout {
        self.sq.layout
    }

    pub(crate) fn addresses(&mut self) -> Addresses {
        Addresses {
            commands: Class::ALL.map(|class| (class, self.sq.ring(class).entries.address())),
            completions: self.completions.address(),
        }
    }

    /// Makes the halves of a queue pair that the controller has just created.
    pub(crate) fn start(
        mut self,
        binding: &Arc<Binding>,
        site: Site,
        doorbells: Doorbells,
        shadows: Option<&Arc<Shadows>>,
    ) -> (Sq, Cq) {
        let Layout { depth, fan, .. } = self.sq.layout;
        // No queue is planned whose doorbells lie beyond the BAR.
        let doorbell = |place: Option<_>| {
            place.map_or(Doorbell::IDLE, |it| Doorbell::new(binding, it, shadows))
        };
        for &class in fan.classes() {
            let ring = self.sq.ring(class);
            ring.id = site.numbering.sq(site.id, class);
            ring.tail = Tail::new(depth);
            ring.doorbell = doorbell(doorbells.pair(ring.id).map(|pair| pair.submission));
        }
        let cq = Cq {
            entries: self.completions,
            head: Head::new(depth),
            depth,
            vector: site.vector,
            doorbell: doorbell(doorbells.pair(site.id).map(|pair| pair.completion)),
        };
        (self.sq, cq)
    }
}

/// The bus addresses of a queue pair's rings.
#[derive(Clone, Copy)]
pub(crate) struct Addresses {
    /// In the order of [`Class::ALL`]. A class without a ring has the first one's.
    pub(crate) commands: [(Class, u64); 3],
    pub(crate) completions: u64,
}

/// The submission queues of a pair, which share its tags.
#[repr(C)]
pub(crate) struct Sq {
    /// It takes all commands unless there are others.
    medium: Ring,
    /// High and low.
    others: Option<KBox<[Ring; 2]>>,
    layout: Layout,
}

impl Sq {
    /// Returns the queue that takes commands of `class`.
    #[inline(always)]
    pub(crate) fn ring(&mut self, class: Class) -> &mut Ring {
        match (class, self.others.as_deref_mut()) {
            (Class::High, Some([high, _])) => high,
            (Class::Low, Some([_, low])) => low,
            _ => &mut self.medium,
        }
    }

    /// Returns all queues, the highest class first.
    #[inline]
    pub(crate) fn rings(&mut self) -> impl Iterator<Item = &mut Ring> {
        let (high, low) = self
            .others
            .as_deref_mut()
            .map(|[high, low]| (high, low))
            .unzip();
        [high, Some(&mut self.medium), low].into_iter().flatten()
    }

    pub(crate) fn fan(&self) -> Fan {
        self.layout.fan
    }

    /// Writes no register from now on. Commands wait to be cancelled.
    pub(crate) fn mute(&mut self) {
        self.rings().for_each(|ring| ring.doorbell.mute());
    }
}

/// A submission queue. It cannot overflow, because it has more slots than there are tags.
pub(crate) struct Ring {
    entries: Array<u64, 8>,
    stride: u8,
    id: u16,
    tail: Tail,
    doorbell: Doorbell,
}

impl Ring {
    fn new(entries: Array<u64, 8>, layout: Layout) -> Self {
        Self {
            entries,
            stride: layout.stride,
            id: 0,
            tail: Tail::new(layout.depth),
            doorbell: Doorbell::IDLE,
        }
    }

    /// Returns the number by which the controller knows it.
    pub(crate) fn id(&self) -> u16 {
        self.id
    }

    pub(crate) fn tail(&self) -> u16 {
        self.tail.slot()
    }

    #[inline(always)]
    pub(crate) fn push(&mut self, command: &Command, id: u16) {
        let index = usize::from(self.tail.slot()).wrapping_mul(self.stride.into());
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
}

/// A completion queue.
pub(crate) struct Cq {
    entries: Array<u32, 4>,
    head: Head,
    depth: Depth,
    vector: Option<u16>,
    doorbell: Doorbell,
}

impl Cq {
    pub(crate) fn vector(&self) -> Option<u16> {
        self.vector
    }

    pub(crate) fn head(&self) -> &Head {
        &self.head
    }

    /// Tells whether [`Self::pop`] would return an entry.
    pub(crate) fn has_news(&self) -> bool {
        let entry = self.entries.entries().get(usize::from(self.head.slot()));
        entry.is_some_and(|[.., outcome]| self.head.is_new(Outcome::from_le(outcome.get())))
    }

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
