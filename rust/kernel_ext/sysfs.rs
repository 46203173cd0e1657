// SPDX-License-Identifier: GPL-2.0

//! Device attributes.
//!
//! C header: [`include/linux/sysfs.h`](srctree/include/linux/sysfs.h)

pub mod foreign;

use crate::{
    bindings,
    device::drvdata, //
};
use core::{
    fmt,
    ptr, //
};
use kernel::{
    error::to_result,
    page::PAGE_SIZE,
    prelude::*,
    str::CString, //
};

/// Fails with [`EINVAL`] unless the bytes before the first NUL are a file name.
///
/// The kernel would warn about an empty name, and would add a file that cannot be listed or opened
/// for the others.
pub(crate) fn check_name(bytes: &[u8]) -> Result {
    const NAME_MAX: usize = bindings::NAME_MAX as usize;

    match bytes.split(|&byte| byte == 0).next() {
        None | Some(b"" | b"." | b"..") => Err(EINVAL),
        Some(name) if name.len() > NAME_MAX || name.contains(&b'/') => Err(EINVAL),
        Some(_) => Ok(()),
    }
}

/// Formats a name that passes [`check_name`].
pub(crate) fn file_name(name: fmt::Arguments<'_>) -> Result<CString> {
    let name = CString::try_from_fmt(name)?;
    check_name(name.to_bytes_with_nul())?;
    Ok(name)
}

/// The part of sysfs's page that an attribute may fill. The last byte stays a NUL.
pub(crate) type Page = [u8; PAGE_SIZE - 1];

/// The buffer that receives the text of an attribute that is being read.
pub struct Output<'a> {
    /// The part of the page that has not been written yet.
    free: &'a mut [u8],
}

impl Output<'_> {
    /// Lets `show` write to `page`. Returns the number of bytes that it wrote, or its errno.
    pub(crate) fn fill(page: &mut Page, show: impl FnOnce(&mut Output<'_>) -> Result) -> isize {
        let mut output = Output { free: page };
        let result = show(&mut output);
        count_or_errno(result.map(|()| size_of::<Page>().saturating_sub(output.free.len())))
    }

    fn write_bytes(&mut self, bytes: &[u8]) -> Result {
        let (head, rest) = core::mem::take(&mut self.free)
            .split_at_mut_checked(bytes.len())
            .ok_or(EOVERFLOW)?;
        for (to, from) in head.iter_mut().zip(bytes) {
            *to = *from;
        }
        self.free = rest;
        Ok(())
    }

    /// Appends `bytes` as they are, and a newline.
    pub fn raw_line(&mut self, bytes: &[u8]) -> Result {
        self.write_bytes(bytes)?;
        self.write_bytes(b"\n")
    }

    /// Appends `value` and a newline.
    pub fn show(&mut self, value: impl kernel::fmt::Display) -> Result {
        fmt::write(self, fmt!("{}\n", value)).map_err(|_| EOVERFLOW)
    }
}

impl fmt::Write for Output<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.write_bytes(text.as_bytes()).map_err(|_| fmt::Error)
    }
}

/// The text that was written to an attribute.
#[derive(Clone, Copy)]
pub struct Input<'a>(pub(crate) &'a CStr);

impl Input<'_> {
    /// Parses a number, whose base is taken from its prefix if `base` is `None`.
    pub fn number<N: TryFrom<u64>>(self, base: Option<u8>) -> Result<N> {
        let value = self.unsigned(base).map_err(|_| EINVAL)?;
        N::try_from(value).map_err(|_| EINVAL)
    }

    /// As [`Self::number`], but fails with [`ERANGE`] if the number is too large.
    pub(crate) fn unsigned(self, base: Option<u8>) -> Result<u64> {
        let (base, mut value) = (base.unwrap_or(0).min(16).into(), 0);
        // SAFETY: The text is a C string, the base is in range, and `value` is valid for writes.
        to_result(unsafe { bindings::kstrtoull(self.0.as_char_ptr(), base, &mut value) })?;
        Ok(value)
    }

    /// Parses a number that may have a minus sign.
    pub(crate) fn signed(self) -> Result<i32> {
        let mut value = 0;
        // SAFETY: The text is a C string, and `value` is valid for writes.
        to_result(unsafe { bindings::kstrtoint(self.0.as_char_ptr(), 0, &mut value) })?;
        Ok(value)
    }

    /// Parses any of the kernel's spellings of a boolean.
    pub fn boolean(self) -> Result<bool> {
        kernel::str::kstrtobool(self.0)
    }

    /// Returns the index of the one of `words` that was written, with or without a newline.
    pub fn one_of(self, words: &[&str]) -> Result<u32> {
        let text = self.0.to_bytes();
        let text = text.strip_suffix(b"\n").unwrap_or(text);
        let index = words.iter().position(|word| word.as_bytes() == text);
        Ok(index.ok_or(EINVAL)?.try_into()?)
    }
}

/// Produces the text of an attribute.
pub type Show<T> = fn(&T, &mut Output<'_>) -> Result;

/// Acts on what was written to an attribute.
pub type Store<T> = fn(&T, Input<'_>) -> Result;

/// A file in the directory of a device whose data is a `T`.
///
/// # Examples
///
/// ```
/// use kernel::sync::atomic::{Atomic, Relaxed};
/// use kernel_ext::{class, sysfs::{Attribute, Group}};
///
/// static LEVEL: &[Attribute<Atomic<u32>>] = &[Attribute::read_write(
///     c"level",
///     |level, output| output.show(level.load(Relaxed)),
///     |level, input| input.number(None).map(|new| level.store(new, Relaxed)),
/// )];
/// static GROUPS: &[Group<Atomic<u32>>] = &[Group { name: Some(c"tank"), attributes: LEVEL }];
/// static OPTIONAL: &[Attribute<Atomic<u32>>] =
///     &[Attribute::<Atomic<u32>>::read_only(c"alarm", |_, output| output.raw_line(b"full"))
///         .only_if(|level| level.load(Relaxed) > 90)];
///
/// # static CLASS: class::Class = class::Class::new(c"example", None);
/// # let class = class::Registration::new(&CLASS)?;
/// let mut device = class::Device::new(&class, None, fmt!("pump"), None, Atomic::new(5), GROUPS)?;
/// device.update_attributes(OPTIONAL)?;
/// examples::sh(c"cd /sys/class/example/pump
///     test ! -e alarm; grep -x 5 tank/level; echo 95 >tank/level")?;
///
/// device.update_attributes(OPTIONAL)?;
/// examples::sh(c"grep -x full /sys/class/example/pump/alarm")?;
/// assert_eq!(device.update_attributes(LEVEL), Err(EINVAL));
/// # Ok::<(), Error>(())
/// ```
#[repr(C)]
pub struct Attribute<T> {
    /// This comes first, so that the callbacks can cast their `attr` argument to `Self`.
    raw: bindings::device_attribute,
    name: &'static CStr,
    show: Option<Show<T>>,
    store: Option<Store<T>>,
    exists: Option<fn(&T) -> bool>,
}

// SAFETY: An `Attribute` is never written once it is shared, and points only to functions and to a
// static string.
unsafe impl<T> Sync for Attribute<T> {}

impl<T> Attribute<T> {
    /// Creates a file that anyone can read.
    pub const fn read_only(name: &'static CStr, show: Show<T>) -> Self {
        Self::new(name, 0o444, Some(show), None)
    }

    /// Creates a file that root can write.
    pub const fn write_only(name: &'static CStr, store: Store<T>) -> Self {
        Self::new(name, 0o200, None, Some(store))
    }

    /// Creates a file that anyone can read and root can write.
    pub const fn read_write(name: &'static CStr, show: Show<T>, store: Store<T>) -> Self {
        Self::new(name, 0o644, Some(show), Some(store))
    }

    /// Makes the file conditional. `exists` is called when the device's files are created or
    /// updated.
    pub const fn only_if(mut self, exists: fn(&T) -> bool) -> Self {
        self.exists = Some(exists);
        self
    }

    pub(crate) fn exists(&self, data: &T) -> bool {
        self.exists.is_none_or(|exists| exists(data))
    }

    /// Returns the attribute for sysfs, if its name is valid.
    pub(crate) fn as_raw(&self) -> Result<*const bindings::device_attribute> {
        check_name(self.name.to_bytes_with_nul())?;
        Ok(ptr::from_ref(self).cast())
    }

    const fn new(
        name: &'static CStr,
        mode: u16,
        show: Option<Show<T>>,
        store: Option<Store<T>>,
    ) -> Self {
        let mut raw: bindings::device_attribute = pin_init::zeroed();
        raw.attr.name = kernel::str::as_char_ptr_in_const_context(name);
        raw.attr.mode = mode;
        raw.__bindgen_anon_1.show = Some(Self::show_callback);
        raw.__bindgen_anon_2.store = Some(Self::store_callback);
        Self {
            raw,
            name,
            show,
            store,
            exists: None,
        }
    }

    /// # Safety
    ///
    /// Only sysfs may call this, for a device that has the attribute `attr` and a `T` as its
    /// `drvdata`.
    unsafe extern "C" fn show_callback(
        dev: *mut bindings::device,
        attr: *mut bindings::device_attribute,
        page: *mut c_char,
    ) -> isize {
        // SAFETY: This callback is only stored in the first field of a `Self`, and only static ones
        // are registered.
        let this = unsafe { &*attr.cast::<Self>() };
        // SAFETY: The device's owner keeps a `T` as its `drvdata` until the file is removed, which
        // waits for this call.
        let data = unsafe { drvdata(dev) };
        // SAFETY: sysfs gives this call exclusive use of a zeroed page.
        let page = unsafe { &mut *page.cast::<Page>() };
        Output::fill(page, |output| this.show.ok_or(EIO)?(data, output))
    }

    /// # Safety
    ///
    /// The same requirements apply as for [`Self::show_callback`].
    unsafe extern "C" fn store_callback(
        dev: *mut bindings::device,
        attr: *mut bindings::device_attribute,
        bytes: *const c_char,
        len: usize,
    ) -> isize {
        // SAFETY: This callback is only stored in the first field of a `Self`, and only static ones
        // are registered.
        let this = unsafe { &*attr.cast::<Self>() };
        // SAFETY: The device's owner keeps a `T` as its `drvdata` until the file is removed, which
        // waits for this call.
        let data = unsafe { drvdata(dev) };
        // SAFETY: sysfs terminates the bytes with a NUL, and keeps them for the duration of the
        // call.
        let bytes = Input(unsafe { CStr::from_char_ptr(bytes) });
        let result = this.store.ok_or(EIO).and_then(|store| store(data, bytes));
        count_or_errno(result.map(|()| len))
    }
}

pub(crate) fn count_or_errno(result: Result<usize>) -> isize {
    // A count is at most a page, and `isize` holds any errno.
    result.map_or_else(|error| error.to_errno() as isize, |count| count as isize)
}

/// Attributes that share a directory.
pub struct Group<T: 'static> {
    /// The name of a subdirectory, or `None` for the device's own.
    pub name: Option<&'static CStr>,
    /// The files.
    pub attributes: &'static [Attribute<T>],
}

/// The null-terminated tables through which the driver core finds attributes.
pub(crate) struct Groups<T: 'static> {
    list: KVec<*const bindings::attribute_group>,
    _groups: KVec<(
        KBox<bindings::attribute_group>,
        KVec<*const bindings::attribute>,
    )>,
    source: &'static [Group<T>],
}

// SAFETY: The tables are heap memory that this value owns, and point only to each other and to
// static attributes. They hold no `T`.
unsafe impl<T> Send for Groups<T> {}
// SAFETY: The tables are never written after `new`, and a shared reference gives only a raw
// pointer.
unsafe impl<T> Sync for Groups<T> {}

impl<T: Sync> Groups<T> {
    pub(crate) fn new(groups: &'static [Group<T>], data: &T) -> Result<Self> {
        let mut list = KVec::with_capacity(groups.len().saturating_add(1), GFP_KERNEL)?;
        let mut tables = KVec::with_capacity(groups.len(), GFP_KERNEL)?;
        for Group { name, attributes } in groups {
            name.map_or(Ok(()), |name| check_name(name.to_bytes_with_nul()))?;
            let mut files = KVec::with_capacity(attributes.len().saturating_add(1), GFP_KERNEL)?;
            for attribute in *attributes {
                if attribute.exists(data) {
                    files.push_within_capacity(attribute.as_raw()?.cast())?;
                }
            }
            files.push_within_capacity(ptr::null())?;

            let mut group = KBox::new(bindings::attribute_group::default(), GFP_KERNEL)?;
            group.name = name.map_or(ptr::null(), |name| name.as_char_ptr());
            group.__bindgen_anon_2.attrs_const = files.as_ptr();
            list.push_within_capacity(ptr::from_ref(&*group))?;
            tables.push_within_capacity((group, files))?;
        }
        list.push_within_capacity(ptr::null())?;
        Ok(Self {
            list,
            _groups: tables,
            source: groups,
        })
    }

    /// Returns whether one of the groups has the subdirectory `name`.
    pub(crate) fn has(&self, name: &CStr) -> bool {
        let mut names = self.source.iter().filter_map(|group| group.name);
        names.any(|other| other.to_bytes_with_nul() == name.to_bytes_with_nul())
    }

    /// Returns the table for a device's `groups`.
    ///
    /// Whoever registers a device with it must keep `self` alive, and a `T` as the device's
    /// `drvdata`, until the device has been deleted.
    pub(crate) fn as_ptr(&self) -> *mut *const bindings::attribute_group {
        self.list.as_ptr().cast_mut()
    }
}
