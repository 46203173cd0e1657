// SPDX-License-Identifier: GPL-2.0

//! Directories in debugfs.
//!
//! An open file of `kernel::debugfs` does not keep the module loaded, although closing it runs the
//! module's code. The files here do.
//!
//! C header: [`include/linux/debugfs.h`](srctree/include/linux/debugfs.h)

use crate::{
    bindings,
    module::this_module,
    sysfs::{
        count_or_errno,
        Input,
        Store, //
    },
};
use core::ptr;
use kernel::{
    fmt,
    prelude::*,
    seq_file::SeqFile,
    str::CString,
    sync::Arc,
    uaccess::{
        UserPtr,
        UserSlice, //
    },
};

/// Produces the text of a file. It may be called more than once for one read.
pub type Show<T> = fn(&T, &SeqFile);

/// A file that only root can access, in a directory whose data is a `T`.
pub struct File<T> {
    /// The name of the file.
    pub name: &'static CStr,
    /// Produces the contents of the file.
    pub show: Show<T>,
    /// Handles a write of up to 31 bytes, or is `None` if the file is read-only.
    pub store: Option<Store<T>>,
}

impl<T> File<T> {
    /// All callbacks have the same safety requirement: only debugfs may call them, for a file from
    /// `Dir::add_files` that has not been removed. Such a file has a `T` as its data and a `Self`
    /// as its auxiliary data. debugfs makes removal wait for the callbacks, except for `release`.
    const FOPS: &'static bindings::file_operations = &bindings::file_operations {
        owner: this_module(),
        open: Some(Self::open),
        read: Some(bindings::seq_read),
        write: Some(Self::write),
        llseek: Some(bindings::seq_lseek),
        release: Some(bindings::single_release),
        ..pin_init::zeroed()
    };

    /// # Safety
    ///
    /// The caller must be one of the callbacks of [`Self::FOPS`], and must not return during `'a`.
    unsafe fn of<'a>(file: *const bindings::file) -> (&'a Self, &'a T) {
        // SAFETY: The caller is a callback of this file, so it is open and in debugfs.
        let this = unsafe { bindings::debugfs_get_aux(file) };
        // SAFETY: `Dir::add_files` stored a `&'static Self` as the auxiliary data.
        let this = unsafe { &*this.cast() };
        // SAFETY: The file is open, and its inode never changes.
        let inode = unsafe { (*file).f_inode };
        // SAFETY: The open file holds a reference to its inode, whose data are set only once.
        let data = unsafe { (*inode).i_private };
        // SAFETY: `Dir::add_files` stored the directory's `T` there. The directory keeps that until
        // the file is removed, which waits for the calling callback.
        (this, unsafe { &*data.cast() })
    }

    /// # Safety
    ///
    /// See [`Self::FOPS`].
    unsafe extern "C" fn open(_inode: *mut bindings::inode, file: *mut bindings::file) -> c_int {
        // SAFETY: The file is being opened, and has the operations of a sequence file.
        unsafe { bindings::single_open(file, Some(Self::show), ptr::null_mut()) }
    }

    /// # Safety
    ///
    /// See [`Self::FOPS`]. `seq_file` calls this from within a read or a seek.
    unsafe extern "C" fn show(out: *mut bindings::seq_file, _position: *mut c_void) -> c_int {
        // SAFETY: The sequence file is valid during the call, and its `file` never changes.
        let file = unsafe { (*out).file };
        // SAFETY: This runs inside the file's `read` or `llseek` callback, and the references do
        // not outlive it.
        let (this, data) = unsafe { Self::of(file) };
        // SAFETY: That callback holds the lock of the sequence file.
        (this.show)(data, unsafe { SeqFile::from_raw(out) });
        0
    }

    /// # Safety
    ///
    /// See [`Self::FOPS`].
    unsafe extern "C" fn write(
        file: *mut bindings::file,
        from: *const c_char,
        len: usize,
        _position: *mut bindings::loff_t,
    ) -> isize {
        // SAFETY: This is the file's `write` callback, and the references do not outlive it.
        let (this, data) = unsafe { Self::of(file) };
        let store = || {
            let mut bytes = [0; 32];
            UserSlice::new(UserPtr::from_addr(from.addr()), len)
                .reader()
                .read_slice(bytes.get_mut(..len).ok_or(EINVAL)?)?;
            let text = CStr::from_bytes_until_nul(&bytes).map_err(|_| EINVAL)?;
            this.store.ok_or(EACCES)?(data, Input(text))
        };
        count_or_errno(store().map(|()| len))
    }
}

/// A top-level directory of debugfs. Dropping it waits for reads and writes of its files.
///
/// As is usual for debugfs, a failure to create a file or a directory is not reported.
///
/// # Examples
///
/// ```
/// use kernel::{seq_print, sync::{atomic::{Atomic, Relaxed}, Arc}};
/// use kernel_ext::debugfs::{Dir, File};
///
/// static FILES: &[File<Atomic<u32>>] = &[File {
///     name: c"count",
///     show: |count, out| seq_print!(out, "{}\n", count.load(Relaxed)),
///     store: Some(|count, input| input.number(None).map(|new| count.store(new, Relaxed))),
/// }];
///
/// let count = Arc::new(Atomic::new(1), GFP_KERNEL)?;
/// let dir = Dir::new(fmt!("example"), count.clone(), FILES)?;
/// examples::sh(c"cd /sys/kernel/debug/example; grep -x 1 count; echo 0x10 >count")?;
/// assert_eq!(count.load(Relaxed), 16);
/// drop(dir);
/// examples::sh(c"test ! -e /sys/kernel/debug/example")?;
/// # Ok::<(), Error>(())
/// ```
///
/// # Invariants
///
/// `raw` is an error pointer, or a directory that this value owns. Everything that its files refer
/// to is static or borrowed from `data`.
pub struct Dir<T> {
    raw: *mut bindings::dentry,
    data: Arc<T>,
}

// SAFETY: Any thread may remove the directory, and the bounds make `Arc<T>` `Send`.
unsafe impl<T: Send + Sync> Send for Dir<T> {}
// SAFETY: A shared reference can only add files, for which debugfs has its own locks, and `T` is
// `Sync`.
unsafe impl<T: Send + Sync> Sync for Dir<T> {}

impl<T: Send + Sync + 'static> Dir<T> {
    /// Creates the directory `name`, with `files` in it.
    pub fn new(name: fmt::Arguments<'_>, data: Arc<T>, files: &'static [File<T>]) -> Result<Self> {
        let name = CString::try_from_fmt(name)?;
        // SAFETY: The name is a C string, which debugfs copies.
        let raw = unsafe { bindings::debugfs_create_dir(name.as_char_ptr()) };
        // INVARIANT: The directory was created above, and has no files yet.
        let this = Self { raw, data };
        // SAFETY: The parent is `this.raw`, which is an error pointer or this directory.
        unsafe { this.add_files(raw, files) };
        Ok(this)
    }

    /// Adds the subdirectory `name`, with the standard fault injection files and with `files`. An
    /// entry of `files` replaces a standard file of the same name.
    #[cfg(CONFIG_FAULT_INJECTION_DEBUG_FS)]
    pub fn add_fault_attr(
        &self,
        name: &CStr,
        attr: fn(&T) -> &crate::fault::FaultAttr,
        files: &'static [File<T>],
    ) {
        let attr = attr(&self.data).as_raw();
        // SAFETY: The `fault_attr` is borrowed from `data`, which stays alive and shared for as
        // long as the directory exists. The parent is an error pointer or that directory.
        let dir =
            unsafe { bindings::fault_create_debugfs_attr(name.as_char_ptr(), self.raw, attr) };
        // SAFETY: `dir` is an error pointer, or the directory that was just added below ours.
        unsafe { self.add_files(dir, files) };
    }

    /// # Safety
    ///
    /// `parent` must be an error pointer, this directory, or one below it.
    unsafe fn add_files(&self, parent: *mut bindings::dentry, files: &'static [File<T>]) {
        let data = Arc::as_ptr(&self.data).cast_mut().cast();
        for file in files {
            let (name, aux) = (file.name.as_char_ptr(), ptr::from_ref(file).cast());
            let mode = if file.store.is_some() { 0o600 } else { 0o400 };
            // INVARIANT: The file refers only to `data` and to its static description.
            // SAFETY: The caller guarantees that `parent` is an error pointer or in our tree.
            // `data` is the `T` and `aux` the `File<T>` that the operations expect, and both
            // outlive the directory.
            unsafe {
                bindings::debugfs_create_file_aux(name, mode, parent, data, aux, File::<T>::FOPS)
            };
        }
    }
}

impl<T> Drop for Dir<T> {
    fn drop(&mut self) {
        // SAFETY: By the type invariant `raw` is our directory or an error pointer, which the
        // function ignores.
        unsafe { bindings::debugfs_remove(self.raw) }
    }
}
