//! The user that this process runs as.

use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::{mem, ptr};

/// An entry of the password database.
pub struct Account {
    pub name: String,
    pub home: PathBuf,
    pub shell: PathBuf,
}

pub fn current() -> Option<Account> {
    let mut strings = vec![0; 16 * 1024];
    let mut found = ptr::null_mut();
    // SAFETY: all zeroes is a valid `passwd`. When `found` is set, its fields are C strings inside `strings`,
    // which outlives the copies made here.
    unsafe {
        let mut entry: libc::passwd = mem::zeroed();
        libc::getpwuid_r(libc::getuid(), &mut entry, strings.as_mut_ptr(), strings.len(), &mut found);
        (!found.is_null()).then(|| Account {
            name: CStr::from_ptr(entry.pw_name).to_string_lossy().into_owned(),
            shell: OsStr::from_bytes(CStr::from_ptr(entry.pw_shell).to_bytes()).into(),
            home: OsStr::from_bytes(CStr::from_ptr(entry.pw_dir).to_bytes()).into(),
        })
    }
}
