//! Lists of identical work requests, built once so that posting allocates nothing and rings one doorbell.

use std::ops::Range;
use std::{mem, ptr};

use rdma_sys::{ibv_recv_wr, ibv_send_flags, ibv_send_wr, ibv_sge, ibv_wr_opcode, rdma_t};

use super::{QueuePair, VerbsError};
use crate::acceptance::record::evidence::Operation;

/// A place in the peer's registered memory.
#[derive(Clone, Copy)]
pub struct Remote {
    pub address: u64,
    pub rkey: u32,
}

/// A vector, since requests point at it and moving a `Box` would invalidate those pointers.
fn segment(pair: &QueuePair, bytes: Range<usize>) -> Vec<ibv_sge> {
    let start = pair.region().range(bytes.start, bytes.len());
    vec![ibv_sge { addr: start as u64, length: bytes.len() as u32, lkey: pair.region().lkey() }]
}

pub struct SendList<'pair> {
    pair: &'pair QueuePair,
    requests: Vec<ibv_send_wr>,
    _segment: Vec<ibv_sge>,
}

impl<'pair> SendList<'pair> {
    /// Each request moves `bytes` of the queue pair's region.
    pub fn new(pair: &'pair QueuePair, operation: Operation, bytes: Range<usize>, remote: Remote, length: u32) -> Self {
        let is_inline = operation != Operation::Read && bytes.len() <= pair.inline_bytes as usize;
        let mut segment = segment(pair, bytes);
        // SAFETY: the structure is plain data, for which all zeros is valid.
        let mut requests: Vec<ibv_send_wr> = (0..length).map(|_| unsafe { mem::zeroed() }).collect();
        let mut next = ptr::null_mut();
        for request in requests.iter_mut().rev() {
            (request.next, request.sg_list, request.num_sge) = (next, segment.as_mut_ptr(), 1);
            request.opcode = match operation {
                Operation::Write => ibv_wr_opcode::IBV_WR_RDMA_WRITE,
                Operation::Read => ibv_wr_opcode::IBV_WR_RDMA_READ,
                Operation::Send => ibv_wr_opcode::IBV_WR_SEND,
            };
            request.send_flags = if is_inline { ibv_send_flags::IBV_SEND_INLINE.0 } else { 0 };
            request.wr.rdma = rdma_t { remote_addr: remote.address, rkey: remote.rkey };
            next = request;
        }
        if let Some(last) = requests.last_mut() {
            last.send_flags |= ibv_send_flags::IBV_SEND_SIGNALED.0;
        }
        Self { pair, requests, _segment: segment }
    }

    /// Posts `count` requests, of which only the last completes, with `id`.
    pub fn post(&mut self, count: u32, id: u64) -> Result<(), VerbsError> {
        let (length, first) = (self.requests.len(), self.requests.as_mut_ptr());
        assert!((1..=length).contains(&(count as usize)), "a batch longer than its list");
        // SAFETY: both indexes are inside the list, whose links and segment are unchanged since `new`. The segment
        // lies in the region that the queue pair keeps pinned.
        let code = unsafe {
            (*first.add(length - 1)).wr_id = id;
            rdma_sys::ibv_post_send(self.pair.raw.as_ptr(), first.add(length - count as usize), &mut ptr::null_mut())
        };
        VerbsError::check("post a request", code)
    }
}

pub struct ReceiveList<'pair> {
    pair: &'pair QueuePair,
    requests: Vec<ibv_recv_wr>,
    _segment: Vec<ibv_sge>,
}

impl<'pair> ReceiveList<'pair> {
    /// Each request receives into `bytes` of the queue pair's region, and completes with `id`.
    pub fn new(pair: &'pair QueuePair, bytes: Range<usize>, id: u64, length: u32) -> Self {
        let mut segment = segment(pair, bytes);
        let request = |_| ibv_recv_wr { wr_id: id, next: ptr::null_mut(), sg_list: segment.as_mut_ptr(), num_sge: 1 };
        let mut requests: Vec<ibv_recv_wr> = (0..length).map(request).collect();
        let mut next = ptr::null_mut();
        for request in requests.iter_mut().rev() {
            request.next = mem::replace(&mut next, request);
        }
        Self { pair, requests, _segment: segment }
    }

    pub fn post(&mut self, count: u32) -> Result<(), VerbsError> {
        let length = self.requests.len();
        assert!((1..=length).contains(&(count as usize)), "a batch longer than its list");
        // SAFETY: as in `SendList::post`.
        let code = unsafe {
            let first = self.requests.as_mut_ptr().add(length - count as usize);
            rdma_sys::ibv_post_recv(self.pair.raw.as_ptr(), first, &mut ptr::null_mut())
        };
        VerbsError::check("post a receive", code)
    }
}
