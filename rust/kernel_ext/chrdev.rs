// SPDX-License-Identifier: GPL-2.0

//! Character devices that take ioctls and io_uring commands.
//!
//! `kernel::miscdevice` has no io_uring commands, and no major number of the driver's own.
//!
//! C header: [`include/linux/cdev.h`](srctree/include/linux/cdev.h)

use crate::{
    bindings,
    block::mq::{
        Operations,
        UringCmd,
        UringPoll, //
    },
    module::this_module,
    registry::{
        self,
        Key, //
    },
    stand_in::InUse,
    user::{
        Access,
        Ioctl, //
    },
};
use core::marker::PhantomData;
use kernel::{
    prelude::*,
    sync::Arc,
    uaccess::UserPtr, //
};

/// The driver's data for a character device. An open file keeps it alive and the module loaded.
pub trait File: Send + Sync + 'static {
    /// The driver whose queue takes the device's io_uring commands.
    type Driver: Operations;

    /// Whether the device supports rings with `IORING_SETUP_IOPOLL`.
    const CAN_POLL: bool;

    /// Decides whether the device can be opened now.
    fn open(&self) -> Result;

    /// Handles an ioctl.
    fn ioctl(&self, call: Ioctl) -> Result<u32>;

    /// Handles an io_uring command.
    ///
    /// Unless it calls [`submit_uring`](crate::block::mq::RequestQueue::submit_uring) or
    /// [`UringCmd::complete`], the command fails with the error that it returns, or with [`EIO`].
    fn uring_cmd(&self, command: &mut UringCmd<'_, Self::Driver>, access: Access) -> Result;

    /// Returns the result of [`UringPoll::poll`] for the queue that `command` went to.
    fn poll(&self, _command: &UringPoll) -> Option<bool> {
        None
    }
}

const MINORS: u32 = 1 << bindings::MINORBITS;

/// A major number whose devices are `T`s.
///
/// # Invariants
///
/// This value registered all minors of `major` under `name`.
pub struct Region<T> {
    major: u32,
    name: &'static CStr,
    _file: PhantomData<fn(T)>,
}

impl<T: File> Region<T> {
    /// Allocates a major number, which appears as `name` in `/proc/devices`.
    pub fn new(name: &'static CStr) -> Result<Arc<Self>> {
        // SAFETY: The name is a C string, and the operations are static.
        let major = unsafe {
            bindings::__register_chrdev(0, 0, MINORS, name.as_char_ptr(), Callbacks::<T>::FOPS)
        };
        // INVARIANT: The minors were registered above.
        let region = Self {
            major: u32::try_from(major).map_err(|_| Error::from_errno(major))?,
            name,
            _file: PhantomData,
        };
        Ok(Arc::new(region, GFP_KERNEL)?)
    }
}

impl<T> Drop for Region<T> {
    fn drop(&mut self) {
        // SAFETY: By the type invariant we registered this range of minors.
        unsafe { bindings::__unregister_chrdev(self.major, 0, MINORS, self.name.as_char_ptr()) }
    }
}

/// The major and minor number of a [`Node`] (`dev_t`).
#[derive(Clone, Copy)]
pub struct DeviceNumber(pub(crate) bindings::dev_t);

/// Lets user space open one minor number. Files that are already open outlive it.
///
/// # Examples
///
/// ```
/// use kernel::sync::{atomic::{Atomic, Relaxed}, Arc};
/// use kernel_ext::{
///     block::mq::{NoDevice, Operations, UringCmd},
///     chrdev::{File, Node, Region},
///     class,
///     user::{Access, Ioctl},
/// };
///
/// struct LastIoctl(Atomic<u32>);
///
/// impl File for LastIoctl {
///     type Driver = Self;
///     const CAN_POLL: bool = false;
///
///     fn open(&self) -> Result {
///         Ok(())
///     }
///
///     fn ioctl(&self, call: Ioctl) -> Result<u32> {
///         self.0.store(call.number, Relaxed);
///         Ok(0)
///     }
///
///     fn uring_cmd(&self, _command: &mut UringCmd<'_, Self>, _access: Access) -> Result {
///         Err(ENOTTY)
///     }
/// }
/// # impl Operations for LastIoctl {
/// #     type Device = NoDevice;
/// #     type Disk = ();
/// #     type Queue = ();
/// #     type Sq = ();
/// #     type Cq = ();
/// #     type Pdu = ();
/// # }
///
/// static CLASS: class::Class = class::Class::new(c"example", None);
///
/// let (class, region) = (class::Registration::new(&CLASS)?, Region::new(c"example")?);
/// let data = Arc::new(LastIoctl(Atomic::new(0)), GFP_KERNEL)?;
/// let node = Node::new(&region, 0, data.clone())?;
/// assert_eq!(Node::new(&region, 0, data.clone()).err(), Some(EBUSY));
/// let _device = class::Device::new(&class, None, fmt!("example0"), Some(node.number()), (), &[])?;
///
/// const BLKROGET: u32 = 0x125e;
/// examples::sh(c"blockdev --getro /dev/example0")?;
/// assert_eq!(data.0.load(Relaxed), BLKROGET);
///
/// drop(node);
/// examples::sh(c"! blockdev --getro /dev/example0 2>&1")?;
/// # Ok::<(), Error>(())
/// ```
pub struct Node<T> {
    number: DeviceNumber,
    _entry: registry::Entry,
    _region: Arc<Region<T>>,
}

impl<T: File> Node<T> {
    /// Registers `data` under `minor`. Fails if that is in use.
    pub fn new(region: &Arc<Region<T>>, minor: u32, data: Arc<T>) -> Result<Self> {
        if minor >= MINORS {
            return Err(ENOSPC);
        }
        let number = (region.major << bindings::MINORBITS) | minor;
        Ok(Self {
            number: DeviceNumber(number),
            _entry: registry::Entry::new(Key::CharDevice(number), data)?,
            _region: region.clone(),
        })
    }

    /// Returns the device number.
    pub fn number(&self) -> DeviceNumber {
        self.number
    }
}

/// The `file_operations` of `T`.
///
/// All functions have the same safety requirement: only the VFS or io_uring may call them, for a
/// file with these operations. After `open`, the file's `private_data` is a raw `Arc<T>`.
struct Callbacks<T>(PhantomData<T>);

impl<T: File> Callbacks<T> {
    const FOPS: &'static bindings::file_operations = &bindings::file_operations {
        owner: this_module(),
        open: Some(Self::open),
        release: Some(Self::release),
        unlocked_ioctl: Some(Self::ioctl),
        #[cfg(CONFIG_COMPAT)]
        compat_ioctl: bindings::compat_ptr_ioctl,
        uring_cmd: Some(bindings::cfi::uring_cmd(Self::uring_cmd)),
        uring_cmd_iopoll: if T::CAN_POLL {
            Some(bindings::cfi::uring_poll(Self::poll))
        } else {
            None
        },
        ..pin_init::zeroed()
    };

    /// Opens the device `number`.
    fn try_open(number: bindings::dev_t) -> Result<(Arc<T>, InUse)> {
        // The major number can pass to a region of another type during an open. The registry then
        // finds nothing, because it checks the type.
        let data = registry::get::<T>(Key::CharDevice(number)).ok_or(ENXIO)?;
        let in_use = InUse::new()?;
        data.open()?;
        Ok((data, in_use))
    }

    /// Returns the driver's data for an open file, and how the file was opened.
    ///
    /// # Safety
    ///
    /// `file` must have these operations, and stay open throughout `'a`.
    #[inline(always)]
    unsafe fn opened<'a>(file: *mut bindings::file) -> (&'a T, Access) {
        // SAFETY: The caller keeps the file open, and only `open` writes this field.
        let data = unsafe { (*file).private_data };
        // SAFETY: `open` stored an `Arc<T>` there, which the file keeps for `'a`.
        let data = unsafe { &*data.cast() };
        // SAFETY: The caller keeps the file open, so its field is in bounds.
        let mode = unsafe { &raw const (*file).f_mode };
        // SAFETY: The field is an aligned integer. `fadvise` may change its other bits meanwhile,
        // so this reads it as `READ_ONCE` does.
        let can_write = unsafe { mode.read_volatile() } & bindings::FMODE_WRITE != 0;
        let access = Access {
            can_write,
            is_partition: false,
        };
        (data, access)
    }

    /// # Safety
    ///
    /// See [`Callbacks`].
    unsafe extern "C" fn open(inode: *mut bindings::inode, file: *mut bindings::file) -> c_int {
        // SAFETY: The VFS holds a reference to the inode during the call.
        match Self::try_open(unsafe { (*inode).i_rdev }) {
            Ok((data, in_use)) => {
                // `release` takes this back.
                core::mem::forget(in_use);
                // SAFETY: The file is still being opened, so nothing else accesses it.
                unsafe { (*file).private_data = Arc::into_raw(data).cast_mut().cast() };
                0
            }
            Err(error) => error.to_errno(),
        }
    }

    /// # Safety
    ///
    /// See [`Callbacks`].
    unsafe extern "C" fn release(_inode: *mut bindings::inode, file: *mut bindings::file) -> c_int {
        // SAFETY: The VFS frees the file only after this call.
        let data = unsafe { (*file).private_data };
        // SAFETY: `open` stored this reference, and a file is released once.
        drop(unsafe { Arc::<T>::from_raw(data.cast()) });
        // SAFETY: `open` forgot one `InUse` for this file, and a file is released once.
        drop(unsafe { InUse::reclaim() });
        0
    }

    /// # Safety
    ///
    /// See [`Callbacks`].
    unsafe extern "C" fn ioctl(file: *mut bindings::file, number: c_uint, arg: c_ulong) -> c_long {
        // SAFETY: The VFS calls this for a file with these operations, and keeps it open meanwhile.
        let (data, access) = unsafe { Self::opened(file) };
        let arg = UserPtr::from_addr(arg);
        data.ioctl(Ioctl {
            number,
            arg,
            access,
        })
        .map_or_else(|error| error.to_errno() as c_long, |value| value as c_long)
    }

    /// # Safety
    ///
    /// See [`Callbacks`].
    unsafe extern "C" fn uring_cmd(command: *mut bindings::io_uring_cmd, flags: c_uint) -> c_int {
        // SAFETY: io_uring passes a valid command, which has not been completed yet.
        let file = unsafe { (*command).file };
        // SAFETY: The file has these operations. io_uring holds it until this call returns, even if
        // the command completes earlier.
        let (data, access) = unsafe { Self::opened(file) };
        // SAFETY: io_uring is issuing the command with `flags`, and gets our result.
        unsafe { UringCmd::issue(command, flags, |command| data.uring_cmd(command, access)) }
    }

    /// # Safety
    ///
    /// See [`Callbacks`].
    unsafe extern "C" fn poll(
        command: *mut bindings::io_uring_cmd,
        batch: *mut bindings::io_comp_batch,
        _flags: c_uint,
    ) -> c_int {
        // SAFETY: io_uring keeps the command alive while it polls for it.
        let file = unsafe { (*command).file };
        // SAFETY: The file has these operations, and the command keeps it open.
        let (data, _) = unsafe { Self::opened(file) };
        // SAFETY: io_uring polls only for a command that `uring_cmd` has queued, and `batch`
        // belongs to the polling task.
        let poll = unsafe { UringPoll::new(command, batch) };
        data.poll(&poll).map_or(0, c_int::from)
    }
}
