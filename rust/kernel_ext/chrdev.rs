// SPDX-License-Identifier: GPL-2.0

//! Character devices that take ioctls and io_uring commands.
//!
//! C header: [`include/linux/cdev.h`](srctree/include/linux/cdev.h)

use crate::{
    bindings,
    block::mq::{
        Operations,
        RequestQueue,
        UringCmd, //
    },
    module::this_module,
    stand_in::InUse,
    user::{
        Access,
        Ioctl, //
    },
};
use core::{
    any::TypeId,
    marker::PhantomData,
    ptr, //
};
use kernel::{
    error::to_result,
    prelude::*,
    sync::Arc,
    uaccess::UserPtr, //
};

/// The data of a character device. Open files keep it alive, and the module loaded.
pub trait File: Send + Sync + 'static {
    /// The driver whose queue takes the device's io_uring commands.
    type Driver: Operations;

    /// Whether rings that poll for completions are served by polling.
    const CAN_POLL: bool;

    /// Decides whether the device can be opened now.
    fn open(&self) -> Result;

    /// Serves an ioctl.
    fn ioctl(&self, call: Ioctl) -> Result<u32>;

    /// Serves an io_uring command, by [`RequestQueue::submit_uring`], by [`UringCmd::complete`] or
    /// with an error.
    fn uring_cmd(&self, command: &mut UringCmd<'_>, access: Access) -> Result;

    /// Returns the queue to poll for this device's commands.
    fn queue(&self) -> Option<&RequestQueue<Self::Driver>>;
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
    /// Takes a free major number, which appears as `name` in `/proc/devices`.
    pub fn new(name: &'static CStr) -> Result<Arc<Self>> {
        // SAFETY: The name is a C string, and the operations are static.
        let major = unsafe {
            bindings::__register_chrdev(0, 0, MINORS, name.as_char_ptr(), Callbacks::<T>::FOPS)
        };
        // INVARIANT: Registered above.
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
        // SAFETY: It is registered by the type invariant.
        unsafe { bindings::__unregister_chrdev(self.major, 0, MINORS, self.name.as_char_ptr()) }
    }
}

/// What the table of nodes points to.
#[repr(C)]
struct Entry<T> {
    /// First, so that it can be read before `T` is known. A major number can pass from one region
    /// to another while an open is under way.
    kind: TypeId,
    data: Arc<T>,
}

/// The number of a [`Node`].
#[derive(Clone, Copy)]
pub struct Number(pub(crate) bindings::dev_t);

/// Lets one minor number be opened. Files that are open outlive it.
///
/// # Invariants
///
/// The table of nodes points to `_entry` at `number`.
pub struct Node<T> {
    number: Number,
    _entry: KBox<Entry<T>>,
    _region: Arc<Region<T>>,
}

impl<T: File> Node<T> {
    /// Puts `data` behind `minor`, unless that is taken.
    pub fn new(region: &Arc<Region<T>>, minor: u32, data: Arc<T>) -> Result<Self> {
        if minor >= MINORS {
            return Err(ENOSPC);
        }
        let kind = TypeId::of::<T>();
        let entry = KBox::new(Entry { kind, data }, GFP_KERNEL)?;
        let raw = ptr::from_ref::<Entry<T>>(&entry).cast_mut().cast();
        // SAFETY: The table is static and is locked around the insertion. The entry is aligned
        // like a pointer, and is kept until `drop` has erased it.
        let number = unsafe {
            let (table, number) = (bindings::char_nodes(), bindings::mkdev(region.major, minor));
            bindings::xa_lock(table);
            let result = bindings::__xa_insert(table, number as usize, raw, bindings::GFP_KERNEL);
            bindings::xa_unlock(table);
            to_result(result).map(|()| Number(number))?
        };
        // INVARIANT: Inserted above.
        Ok(Self {
            number,
            _entry: entry,
            _region: region.clone(),
        })
    }

    /// Returns the device number.
    pub fn number(&self) -> Number {
        self.number
    }
}

impl<T> Drop for Node<T> {
    fn drop(&mut self) {
        // SAFETY: The table is static, and the entry is ours by the type invariant.
        unsafe { bindings::xa_erase(bindings::char_nodes(), self.number.0 as usize) };
    }
}

/// The `file_operations` of `T`.
///
/// The VFS calls each function only for a file with these operations. That is the safety
/// requirement of each. After `open`, the file's private data is an `Arc<T>` in raw form.
struct Callbacks<T>(PhantomData<T>);

impl<T: File> Callbacks<T> {
    const FOPS: &'static bindings::file_operations = &bindings::file_operations {
        owner: this_module(),
        open: Some(Self::open),
        release: Some(Self::release),
        unlocked_ioctl: Some(Self::ioctl),
        #[cfg(CONFIG_COMPAT)]
        compat_ioctl: bindings::compat_ptr_ioctl,
        uring_cmd: Some(Self::uring_cmd),
        uring_cmd_iopoll: if T::CAN_POLL { Some(Self::poll) } else { None },
        ..pin_init::zeroed()
    };

    fn find(number: bindings::dev_t) -> Option<Arc<T>> {
        // SAFETY: The table is static. An entry cannot be erased, and so freed, while it is locked.
        // Each starts with the id of its type.
        unsafe {
            let table = bindings::char_nodes();
            bindings::xa_lock(table);
            let entry = bindings::xa_load(table, number as usize);
            let data = (entry.cast::<TypeId>().as_ref() == Some(&TypeId::of::<T>()))
                .then(|| (*entry.cast::<Entry<T>>()).data.clone());
            bindings::xa_unlock(table);
            data
        }
    }

    /// # Safety
    ///
    /// `file` must have these operations, and stay open throughout `'a`.
    #[inline(always)]
    unsafe fn opened<'a>(file: *mut bindings::file) -> (&'a T, Access) {
        // SAFETY: By the caller's promise.
        let (data, can_write) = unsafe {
            (
                &*(*file).private_data.cast(),
                bindings::file_is_writable(file),
            )
        };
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
        // SAFETY: The inode is valid during the call.
        let data = Self::find(unsafe { (*inode).i_rdev }).ok_or(ENXIO);
        match data.and_then(|data| Ok((InUse::new()?, data.open().map(|()| data)?))) {
            Ok((in_use, data)) => {
                core::mem::forget(in_use);
                // SAFETY: Nothing else sees the file yet.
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
        // SAFETY: `open` stored this reference, and a file is released once.
        drop(unsafe { Arc::<T>::from_raw((*file).private_data.cast()) });
        // SAFETY: `open` forgot one for this file.
        drop(unsafe { InUse::reclaim() });
        0
    }

    /// # Safety
    ///
    /// See [`Callbacks`].
    unsafe extern "C" fn ioctl(file: *mut bindings::file, number: c_uint, arg: c_ulong) -> c_long {
        // SAFETY: The file is open during the call.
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
        // SAFETY: io_uring is issuing the command, and does not let go of its file meanwhile, even
        // if the command completes.
        unsafe {
            let (data, access) = Self::opened(bindings::uring_cmd_file(command));
            UringCmd::issue(command, flags, |command| data.uring_cmd(command, access))
        }
    }

    /// # Safety
    ///
    /// See [`Callbacks`].
    unsafe extern "C" fn poll(
        command: *mut bindings::io_uring_cmd,
        batch: *mut bindings::io_comp_batch,
        _flags: c_uint,
    ) -> c_int {
        // SAFETY: io_uring polls only for a command that `uring_cmd` has queued, and keeps it and
        // its file meanwhile. The batch is the poller's.
        unsafe {
            let (data, _) = Self::opened(bindings::uring_cmd_file(command));
            data.queue()
                .map_or(0, |queue| queue.poll_uring(command, batch))
        }
    }
}
