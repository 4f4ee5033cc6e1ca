//! What libpmix asks of its host. It calls on a thread of its own, so each call is passed on as a [`Request`].

use std::ffi::{CStr, c_char, c_int, c_void};
use std::slice;
use std::sync::OnceLock;

use super::library::{Callbacks, FenceDone, OPERATION_SUCCEEDED, Proc, RANK_WILDCARD, SUCCESS, Status};
use crate::mpi::placement::Rank;

pub enum Request {
    /// The rank has begun `MPI_Init`.
    Joined(Rank),
    Finalized(Rank),
    /// The rank stays blocked until it is killed.
    Abort {
        rank: Rank,
        code: i32,
        message: String,
    },
    /// The local ones of `ranks`, or of the whole job if it is empty, wait for the blobs of all their nodes.
    Fence {
        ranks: Vec<Rank>,
        blob: Vec<u8>,
        waiting: Fence,
    },
}

pub struct Fence {
    done: FenceDone,
    context: *mut c_void,
}

// SAFETY: libpmix lets any thread complete a fence, and `context` is only handed back to it.
unsafe impl Send for Fence {}

impl Fence {
    /// Releases the ranks, given every node's blob end to end.
    pub fn complete(self, blobs: Vec<u8>) {
        unsafe extern "C" fn release(blobs: *mut c_void) {
            // SAFETY: this is the box made below, which the library releases once.
            drop(unsafe { Box::from_raw(blobs.cast::<Vec<u8>>()) });
        }
        let (data, length) = (if blobs.is_empty() { std::ptr::null() } else { blobs.as_ptr() }, blobs.len());
        let owner = Box::into_raw(Box::new(blobs));
        // SAFETY: `done` and `context` came as a pair and are used once. `data` lives until `release` is called.
        unsafe { (self.done)(SUCCESS, data, length, self.context, Some(release), owner.cast()) }
    }
}

/// A process can host only one server, and most callbacks carry no context.
pub static LISTENER: OnceLock<Box<dyn Fn(Request) + Send + Sync>> = OnceLock::new();

pub static CALLBACKS: Callbacks = Callbacks { client_connected, client_finalized, abort, fence, others: [0; 60] };

type Unused = *const c_void;

fn pass_on(request: Request) {
    if let Some(listener) = LISTENER.get() {
        listener(request);
    }
}

unsafe extern "C" fn client_connected(client: *const Proc, _: Unused, _: Unused, _: Unused) -> Status {
    // SAFETY: the library passes a valid process.
    pass_on(Request::Joined(unsafe { (*client).rank }));
    OPERATION_SUCCEEDED
}

unsafe extern "C" fn client_finalized(client: *const Proc, _: Unused, _: Unused, _: Unused) -> Status {
    // SAFETY: the library passes a valid process.
    pass_on(Request::Finalized(unsafe { (*client).rank }));
    OPERATION_SUCCEEDED
}

unsafe extern "C" fn abort(
    client: *const Proc,
    _: Unused,
    code: c_int,
    message: *const c_char,
    _: Unused,
    _: usize,
    _: Unused,
    _: Unused,
) -> Status {
    // SAFETY: the library passes a valid process, and a C string or null.
    let (rank, message) = unsafe { ((*client).rank, if message.is_null() { c"" } else { CStr::from_ptr(message) }) };
    pass_on(Request::Abort { rank, code, message: message.to_string_lossy().into_owned() });
    SUCCESS
}

unsafe extern "C" fn fence(
    members: *const Proc,
    count: usize,
    _: Unused,
    _: usize,
    data: *const u8,
    length: usize,
    done: FenceDone,
    context: *mut c_void,
) -> Status {
    // SAFETY: each pointer is null or leads to as many elements as the library says, for the length of this call.
    let (members, blob) = unsafe { (elements(members, count), elements(data, length)) };
    let mut ranks: Vec<Rank> = members.iter().map(|member| member.rank).collect();
    if ranks.contains(&RANK_WILDCARD) {
        ranks.clear();
    }
    ranks.sort_unstable();
    pass_on(Request::Fence { ranks, blob: blob.to_vec(), waiting: Fence { done, context } });
    SUCCESS
}

unsafe fn elements<'a, T>(first: *const T, count: usize) -> &'a [T] {
    // SAFETY: the caller vouches for a pointer that is not null.
    if first.is_null() { &[] } else { unsafe { slice::from_raw_parts(first, count) } }
}
