//! A libssh2 session channel.
//!
//! The `ssh2` crate's own reports status 0 for a channel that the server closed without any, as sshd does at its
//! `ChannelTimeout`. A command that was cut off would pass for one that succeeded.

use std::ffi::{CStr, c_int, c_uint};
use std::ptr::{self, NonNull};

use libssh2_sys as raw;
use ssh2::{Error, ErrorCode, Session};

use crate::os::pipe::Pipe;

pub const WOULD_BLOCK: ErrorCode = ErrorCode::Session(raw::LIBSSH2_ERROR_EAGAIN);
pub const DENIED: ErrorCode = ErrorCode::Session(raw::LIBSSH2_ERROR_CHANNEL_REQUEST_DENIED);

unsafe extern "C" {
    /// In the libssh2 that libssh2-sys builds, but not in its bindings.
    fn libssh2_channel_has_exit_status(channel: *mut raw::LIBSSH2_CHANNEL) -> c_int;
}

/// The channel is freed with its session, which it keeps alive.
pub struct RawChannel {
    channel: NonNull<raw::LIBSSH2_CHANNEL>,
    session: Session,
    unfinished_write: Option<usize>,
}

// SAFETY: libssh2 keeps nothing per thread, and every use of the pointer holds the session's lock.
unsafe impl Send for RawChannel {}

impl RawChannel {
    pub fn open(session: &Session) -> Result<Self, Error> {
        const KIND: &CStr = c"session";
        let (window, packet) = (raw::LIBSSH2_CHANNEL_WINDOW_DEFAULT, raw::LIBSSH2_CHANNEL_PACKET_DEFAULT);
        // SAFETY: the session is locked for the call, and the length is that of `KIND`.
        let channel = unsafe {
            let length = KIND.count_bytes() as c_uint;
            raw::libssh2_channel_open_ex(&mut *session.raw(), KIND.as_ptr(), length, window, packet, ptr::null(), 0)
        };
        let channel =
            NonNull::new(channel).ok_or_else(|| Error::last_session_error(session).unwrap_or_else(Error::unknown))?;
        Ok(Self { channel, session: session.clone(), unfinished_write: None })
    }

    pub fn set_variable(&self, name: &str, value: &str) -> Result<(), Error> {
        // SAFETY: the channel is live and locked, and each string comes with its own length.
        self.checked(|channel| unsafe {
            let (name_length, value_length) = (name.len() as c_uint, value.len() as c_uint);
            raw::libssh2_channel_setenv_ex(
                channel,
                name.as_ptr().cast(),
                name_length,
                value.as_ptr().cast(),
                value_length,
            )
        })
    }

    pub fn exec(&self, command: &str) -> Result<(), Error> {
        // SAFETY: the channel is live and locked, and each string comes with its own length.
        self.checked(|channel| unsafe {
            raw::libssh2_channel_process_startup(
                channel,
                c"exec".as_ptr(),
                4,
                command.as_ptr().cast(),
                command.len() as c_uint,
            )
        })
    }

    pub fn read(&self, pipe: Pipe, into: &mut [u8]) -> Result<usize, Error> {
        // SAFETY: the channel is live and locked, and at most `into.len()` bytes are written.
        count(self.locked(|channel| unsafe {
            raw::libssh2_channel_read_ex(channel, pipe as c_int, into.as_mut_ptr().cast(), into.len())
        }))
    }

    /// After a write that would block, the next must start with the same bytes.
    pub fn write(&mut self, bytes: &[u8]) -> Result<usize, Error> {
        let bytes = &bytes[..self.unfinished_write.take().unwrap_or(bytes.len())];
        // SAFETY: the channel is live and locked. A resumed write reads as much as its first try was given, which
        // is what `bytes` has just been cut to.
        let written = count(self.locked(|channel| unsafe {
            raw::libssh2_channel_write_ex(channel, 0, bytes.as_ptr().cast(), bytes.len())
        }));
        self.unfinished_write = written.as_ref().is_err_and(|error| error.code() == WOULD_BLOCK).then_some(bytes.len());
        written
    }

    pub fn send_eof(&self) -> Result<(), Error> {
        // SAFETY: the channel is live and locked.
        self.checked(|channel| unsafe { raw::libssh2_channel_send_eof(channel) })
    }

    /// Whether the output has ended and all of it has been read.
    pub fn is_at_eof(&self) -> bool {
        // SAFETY: the channel is live and locked.
        self.locked(|channel| unsafe { raw::libssh2_channel_eof(channel) }) != 0
    }

    pub fn await_close(&self) -> Result<(), Error> {
        // SAFETY: the channel is live and locked.
        self.checked(|channel| unsafe { raw::libssh2_channel_wait_closed(channel) })
    }

    /// Any call may move data from the socket into libssh2, where `poll` cannot see it.
    pub fn has_buffered(&self) -> bool {
        let mut available = 0;
        // SAFETY: the channel is live and locked, and outputs that are not wanted may be null.
        self.locked(|channel| unsafe { raw::libssh2_channel_window_read_ex(channel, &mut available, ptr::null_mut()) });
        available > 0
    }

    /// Whether the server has room for more input.
    pub fn can_send(&self) -> bool {
        // SAFETY: the channel is live and locked, and outputs that are not wanted may be null.
        self.locked(|channel| unsafe { raw::libssh2_channel_window_write_ex(channel, ptr::null_mut()) }) > 0
    }

    pub fn exit_status(&self) -> Option<i32> {
        // SAFETY: the channel is live and locked.
        self.locked(|channel| unsafe {
            (libssh2_channel_has_exit_status(channel) != 0).then(|| raw::libssh2_channel_get_exit_status(channel))
        })
    }

    /// The name of the signal that ended the command, without "SIG".
    pub fn exit_signal(&self) -> Option<String> {
        let (mut session, mut name) = (self.session.raw(), ptr::null_mut());
        let (no_text, no_length) = (ptr::null_mut(), ptr::null_mut());
        // SAFETY: the channel is live and locked, and outputs that are not wanted may be null. A name that is set
        // is a C string from the session's allocator, and is copied before it is freed.
        unsafe {
            raw::libssh2_channel_get_exit_signal(
                self.channel.as_ptr(),
                &mut name,
                no_length,
                no_text,
                no_length,
                no_text,
                no_length,
            );
            let copy = (!name.is_null()).then(|| CStr::from_ptr(name).to_string_lossy().into_owned())?;
            raw::libssh2_free(&mut *session, name.cast());
            Some(copy)
        }
    }

    fn locked<T>(&self, call: impl FnOnce(*mut raw::LIBSSH2_CHANNEL) -> T) -> T {
        let _lock = self.session.raw();
        call(self.channel.as_ptr())
    }

    fn checked(&self, call: impl FnOnce(*mut raw::LIBSSH2_CHANNEL) -> c_int) -> Result<(), Error> {
        count(self.locked(call) as isize).map(drop)
    }
}

fn count(returned: isize) -> Result<usize, Error> {
    usize::try_from(returned).map_err(|_| Error::from_errno(ErrorCode::Session(returned as c_int)))
}
