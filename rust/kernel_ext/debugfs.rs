// SPDX-License-Identifier: GPL-2.0

//! Directories in debugfs.
//!
//! Unlike those of `kernel::debugfs`, an open file here keeps the module loaded, whose code it
//! needs in order to be closed.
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

/// A file, for root alone, in a directory whose data is a `T`.
pub struct File<T> {
    /// Its name.
    pub name: &'static CStr,
    /// What reading it gives.
    pub show: Show<T>,
    /// What writing a short text to it does, if it can be written.
    pub store: Option<Store<T>>,
}

impl<T> File<T> {
    /// debugfs calls all but `release` only until the file has been removed. Its data is then a
    /// `T`, and its auxiliary data a `Self`. That is the safety requirement of each callback.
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
    /// As for a callback, which must last throughout `'a`.
    unsafe fn of<'a>(file: *const bindings::file) -> (&'a Self, &'a T) {
        // SAFETY: By the caller's promise.
        unsafe {
            (
                &*bindings::debugfs_get_aux(file).cast(),
                &*(*(*file).f_inode).i_private.cast(),
            )
        }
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
    /// See [`Self::FOPS`]. It is part of a read or a seek.
    unsafe extern "C" fn show(out: *mut bindings::seq_file, _position: *mut c_void) -> c_int {
        // SAFETY: By the caller's promise, and the sequence file is locked for this call.
        let ((this, data), out) = unsafe { (Self::of((*out).file), SeqFile::from_raw(out)) };
        (this.show)(data, out);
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
        // SAFETY: By the caller's promise.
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

/// A directory at the top of debugfs. Dropping it waits for those who read or write its files.
///
/// If debugfs cannot make something, that is simply missing.
///
/// # Invariants
///
/// `raw` is an error pointer, or a directory that this value owns. All that its files refer to is
/// static or borrowed from `data`.
pub struct Dir<T> {
    raw: *mut bindings::dentry,
    data: Arc<T>,
}

// SAFETY: debugfs has its own locks, and the data is `Send` and `Sync`.
unsafe impl<T: Send + Sync> Send for Dir<T> {}
// SAFETY: As above.
unsafe impl<T: Send + Sync> Sync for Dir<T> {}

impl<T: Send + Sync + 'static> Dir<T> {
    /// Makes the directory, with `files` in it.
    pub fn new(name: fmt::Arguments<'_>, data: Arc<T>, files: &'static [File<T>]) -> Result<Self> {
        let name = CString::try_from_fmt(name)?;
        // SAFETY: The name is a C string.
        let raw = unsafe { bindings::debugfs_create_dir(name.as_char_ptr()) };
        // INVARIANT: Made above.
        let this = Self { raw, data };
        // SAFETY: The parent is the directory itself.
        unsafe { this.add_files(raw, files) };
        Ok(this)
    }

    /// Adds the subdirectory `name` with the usual files of a schedule, and with `files`. One of
    /// those takes the place of a usual one with its name.
    #[cfg(CONFIG_FAULT_INJECTION_DEBUG_FS)]
    pub fn add_faults(
        &self,
        name: &CStr,
        schedule: fn(&T) -> &crate::fault::Schedule,
        files: &'static [File<T>],
    ) {
        // SAFETY: The schedule is borrowed from the data, which is shared for as long as the
        // directory exists. The new directory is below ours.
        unsafe {
            let schedule = schedule(&self.data).as_raw();
            let dir = bindings::fault_create_debugfs_attr(name.as_char_ptr(), self.raw, schedule);
            self.add_files(dir, files);
        }
    }

    /// # Safety
    ///
    /// `parent` must be an error pointer, this directory, or one below it.
    unsafe fn add_files(&self, parent: *mut bindings::dentry, files: &'static [File<T>]) {
        let data = Arc::as_ptr(&self.data).cast_mut().cast();
        for file in files {
            let (name, aux) = (file.name.as_char_ptr(), ptr::from_ref(file).cast());
            let mode = if file.store.is_some() { 0o600 } else { 0o400 };
            // INVARIANT: The file refers to the data and to itself.
            // SAFETY: The arguments are what the operations expect, and outlast the directory.
            unsafe {
                bindings::debugfs_create_file_aux(name, mode, parent, data, aux, File::<T>::FOPS)
            };
        }
    }
}

impl<T> Drop for Dir<T> {
    fn drop(&mut self) {
        // SAFETY: It is ours or an error pointer, by the type invariants.
        unsafe { bindings::debugfs_remove(self.raw) }
    }
}
