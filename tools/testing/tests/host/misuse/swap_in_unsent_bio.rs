// SPDX-License-Identifier: GPL-2.0

//! A bio that was never sent cannot end with the status of another one's clone.
//!
//! error: [E0053] method `clone_ended` has an incompatible type

#![feature(arbitrary_self_types)]

use kernel::sync::Arc;
use kernel_ext::block::multipath::*;

pub struct Head(pub fn() -> Option<Bio>);

impl Requeue for Head {
    fn requeue(self: Arc<Self>, _bio: Bio) {}

    #[cfg(misuse)]
    fn clone_ended(self: Arc<Self>) -> Option<Bio> {
        (self.0)()
    }
}
