// SPDX-License-Identifier: GPL-2.0

//! The parts of sysfs that other drivers own.
//!
//! Nothing here holds a reference to another driver's objects or to its module, so that driver can
//! be unloaded at any time. Paths start below `/sys`, as in `class/block`.
//!
//! # Examples
//!
//! ```
//! use kernel_ext::sysfs::foreign;
//!
//! assert!(foreign::exists(fmt!("class/mem/null"))?);
//! assert!(!foreign::exists(fmt!("class/mem/nothing"))?);
//!
//! // This is the number of `/dev/null`.
//! assert!(foreign::any_shows(c"devices/virtual/mem", c"dev", b"1:3")?);
//! assert!(!foreign::any_shows(c"devices/virtual/mem", c"dev", b"1:")?);
//! # Ok::<(), Error>(())
//! ```

use crate::{
    bindings,
    device::kobject_of, //
};
use core::ptr::NonNull;
use kernel::{
    device,
    error::to_result,
    fmt::Arguments,
    prelude::*,
    str::CString, //
};

/// A file, link or directory, which may have been removed since it was found.
///
/// # Invariants
///
/// This value owns a reference to the node.
struct Node(NonNull<bindings::kernfs_node>);

// SAFETY: Any thread may use a node and drop a reference to it.
unsafe impl Send for Node {}

impl Node {
    fn find(path: &CStr) -> Option<Self> {
        // SAFETY: `path` is a C string.
        let raw = unsafe { bindings::sysfs_find(path.as_char_ptr()) };
        // INVARIANT: The shim returns null or a new reference.
        NonNull::new(raw).map(Self)
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        // SAFETY: By the type invariant we own this reference, and this is its last use.
        unsafe { bindings::sysfs_put(self.0.as_ptr()) }
    }
}

/// Returns whether `path` exists. One that leads through a symbolic link does not.
pub fn exists(path: Arguments<'_>) -> Result<bool> {
    Ok(Node::find(&CString::try_from_fmt(path)?).is_some())
}

/// Returns whether a subdirectory of `directory` has an `attribute` that shows exactly `line`.
pub fn any_shows(directory: &CStr, attribute: &CStr, line: &[u8]) -> Result<bool> {
    if Node::find(directory).is_none() {
        return Ok(false);
    }
    let (directory, attribute) = (directory.as_char_ptr(), attribute.as_char_ptr());
    // SAFETY: The two names are C strings, and `line` is readable for its length. The shim has
    // finished with all three when it returns.
    let found = unsafe { bindings::sysfs_search(directory, attribute, line.as_ptr(), line.len()) };
    to_result(found)?;
    Ok(found != 0)
}

/// A symbolic link to a device. It goes with its directory, if the owner removes that first.
///
/// # Invariants
///
/// This value has added the link `name` to `directory`.
pub(crate) struct Link {
    directory: Node,
    name: CString,
}

impl Link {
    /// Adds the link. If the directory is missing or the name is taken, this fails without a
    /// warning.
    pub(crate) fn new(directory: &CStr, name: &CStr, target: &device::Device) -> Result<Self> {
        let directory = Node::find(directory).ok_or(ENOENT)?;
        let name = CString::try_from(name)?;
        // SAFETY: We hold references to the node and the device, and the shim fails cleanly if
        // either has left sysfs. The name is a C string, which sysfs copies.
        to_result(unsafe {
            bindings::sysfs_link(directory.0.as_ptr(), kobject_of(target), name.as_char_ptr())
        })?;
        // INVARIANT: The link was added above.
        Ok(Self { directory, name })
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        // SAFETY: We hold a reference to the node. By the type invariant it is a directory, in
        // which the name is our link or nothing.
        unsafe { bindings::sysfs_unlink(self.directory.0.as_ptr(), self.name.as_char_ptr()) }
    }
}
