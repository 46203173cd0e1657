// SPDX-License-Identifier: GPL-2.0

//! A driver cannot ask for requests that outlive the call.
//!
//! error: [E0308] method not compatible with trait

use kernel_ext::block::mq::*;

struct Driver;

#[cfg(misuse)]
type Offered<'r> = RequestList<'static, Driver>;
#[cfg(not(misuse))]
type Offered<'r> = RequestList<'r, Driver>;

impl Operations for Driver {
    type Device = NoDevice;
    type Disk = ();
    type Queue = ();
    type Sq = ();
    type Cq = ();
    type Pdu = ();
}

impl Submit<Self> for Driver {
    fn queue_rq<'r>(
        _: &Dispatch<'r, Self>,
        request: Request<'r, Self>,
        _: bool,
    ) -> Result<(), Request<'r, Self>> {
        Err(request)
    }

    fn queue_rqs<'r>(_: &Dispatch<'r, Self>, _: &mut Offered<'r>) {}

    fn commit_rqs(_: &Dispatch<'_, Self>) {}
}
