//! Reliably connected queue pairs.

use std::mem;
use std::ptr::NonNull;
use std::sync::Arc;

use rdma_sys::{
    ibv_access_flags, ibv_qp, ibv_qp_attr, ibv_qp_attr_mask as Mask, ibv_qp_init_attr, ibv_qp_state, ibv_qp_type,
};

use super::completion::RawQueue;
use super::library::Ece;
use super::{CompletionQueue, MemoryRegion, VerbsError};
use crate::acceptance::model::Label;
use crate::acceptance::protocol::{Endpoint, Enhancements, RdmaPath};

/// 4.096 us times two to this power, or 268 ms: ConnectX cards wait at least that long whatever is asked.
const ACK_TIMEOUT: u8 = 16;
const RETRIES: u8 = 7;
/// For "receiver not ready", 7 means without end. The engine has its own deadline.
const NOT_READY_RETRIES: u8 = 7;
/// 0.64 ms.
const NOT_READY_DELAY: u8 = 12;
const HOP_LIMIT: u8 = 64;

#[derive(Clone, Copy)]
pub struct Capacity {
    pub sends: u32,
    pub receives: u32,
    pub inline_bytes: u32,
}

pub struct QueuePair {
    pub(super) raw: NonNull<ibv_qp>,
    /// All requests point into this region, so it stays pinned while any can be in flight. `None` in a `ResetPair`.
    region: Option<Arc<MemoryRegion>>,
    completions: Arc<RawQueue>,
    pub(super) inline_bytes: u32,
}

// SAFETY: libibverbs allows a queue pair to be used from any thread.
unsafe impl Send for QueuePair {}

/// A queue pair that has no peer and no memory.
pub struct ResetPair(QueuePair);

impl ResetPair {
    /// Goes to INIT: receives can be posted, and nothing arrives yet.
    pub fn initialise(self, region: &Arc<MemoryRegion>, path: &RdmaPath) -> Result<QueuePair, VerbsError> {
        let Self(mut pair) = self;
        pair.region = Some(region.clone());
        let mask = Mask::IBV_QP_PKEY_INDEX | Mask::IBV_QP_PORT | Mask::IBV_QP_ACCESS_FLAGS;
        pair.modify("initialise a queue pair", ibv_qp_state::IBV_QPS_INIT, mask, |attributes| {
            let access = ibv_access_flags::IBV_ACCESS_REMOTE_WRITE | ibv_access_flags::IBV_ACCESS_REMOTE_READ;
            (attributes.pkey_index, attributes.port_num) = (path.pkey_index, path.port.port);
            attributes.qp_access_flags = access.0;
        })?;
        Ok(pair)
    }
}

impl QueuePair {
    /// A queue pair in INIT.
    pub fn new(
        completions: &CompletionQueue,
        region: &Arc<MemoryRegion>,
        capacity: Capacity,
        path: &RdmaPath,
    ) -> Result<Self, VerbsError> {
        let completions = completions.shared.clone();
        // SAFETY: the structure is plain data, for which all zeros is valid.
        let mut wanted: ibv_qp_init_attr = unsafe { mem::zeroed() };
        wanted.qp_type = ibv_qp_type::IBV_QPT_RC;
        (wanted.send_cq, wanted.recv_cq) = (completions.raw.as_ptr(), completions.raw.as_ptr());
        (wanted.cap.max_send_wr, wanted.cap.max_recv_wr) = (capacity.sends.max(1), capacity.receives.max(1));
        (wanted.cap.max_send_sge, wanted.cap.max_recv_sge) = (1, 1);
        wanted.cap.max_inline_data = capacity.inline_bytes;
        let context = &completions.context;
        // SAFETY: the domain and the completion queue are live, and are held for as long as the queue pair is.
        let raw = unsafe { (context.library.ibv_create_qp)(context.domain, &mut wanted) };
        let raw = NonNull::new(raw).ok_or_else(|| VerbsError::last("create a queue pair"))?;
        ResetPair(Self { raw, region: None, completions, inline_bytes: capacity.inline_bytes }).initialise(region, path)
    }

    pub fn reset(mut self) -> Result<ResetPair, VerbsError> {
        self.modify("reset a queue pair", ibv_qp_state::IBV_QPS_RESET, Mask::IBV_QP_STATE, |_| {})?;
        self.region = None;
        Ok(ResetPair(self))
    }

    pub(super) fn region(&self) -> &MemoryRegion {
        self.region.as_ref().expect("only a reset queue pair has none")
    }

    pub fn number(&self) -> u32 {
        // SAFETY: the handle is live, and its number never changes.
        unsafe { (*self.raw.as_ptr()).qp_num }
    }

    /// `None` where the library or the card has no ECE. As in NCCL, it is for RoCE only.
    pub fn enhancements(&self, path: &RdmaPath) -> Option<Enhancements> {
        let query = self.completions.context.library.ibv_query_ece.filter(|_| path.label.is_some())?;
        let mut offer = Ece::default();
        // SAFETY: the handle is live, and `offer` is there to be filled.
        let code = unsafe { query(self.raw.as_ptr(), &mut offer) };
        (code == 0).then_some(Enhancements { vendor: offer.vendor_id, options: offer.options })
    }

    fn enhance(&self, Enhancements { vendor, options }: Enhancements) -> Result<(), VerbsError> {
        let Some(set) = self.completions.context.library.ibv_set_ece else { return Ok(()) };
        let mut wanted = Ece { vendor_id: vendor, options, comp_mask: 0 };
        // SAFETY: the handle is live, and the call may overwrite `wanted`.
        VerbsError::check("set ECE options", unsafe { set(self.raw.as_ptr(), &mut wanted) })
    }

    /// Goes through ready-to-receive to ready-to-send. On RoCE this resolves the route, and fails if there is none.
    ///
    /// It is joined to the peer's queue pair `number`.
    pub fn connect(
        &self,
        path: &RdmaPath,
        [own, peer]: [&Endpoint; 2],
        number: u32,
        label: Option<Label>,
    ) -> Result<(), VerbsError> {
        // Both ends connect at once, so they are sure to agree only where they made the same offer.
        if let Some(agreed) = own.enhancements.filter(|&offer| peer.enhancements == Some(offer)) {
            self.enhance(agreed)?;
        }
        let reads = own.reads.min(peer.reads);
        let mask = Mask::IBV_QP_AV
            | Mask::IBV_QP_PATH_MTU
            | Mask::IBV_QP_DEST_QPN
            | Mask::IBV_QP_RQ_PSN
            | Mask::IBV_QP_MAX_DEST_RD_ATOMIC
            | Mask::IBV_QP_MIN_RNR_TIMER;
        self.modify("find a route", ibv_qp_state::IBV_QPS_RTR, mask, |attributes| {
            attributes.path_mtu = path.mtu.code();
            (attributes.dest_qp_num, attributes.rq_psn) = (number, peer.first_psn);
            (attributes.max_dest_rd_atomic, attributes.min_rnr_timer) = (reads, NOT_READY_DELAY);
            let address = &mut attributes.ah_attr;
            (address.dlid, address.sl, address.port_num) = (path.peer_lid, path.service_level, path.port.port);
            if let Some((own_index, peer_gid)) = path.global {
                address.is_global = 1;
                address.grh.dgid.raw = peer_gid.octets();
                (address.grh.sgid_index, address.grh.hop_limit) = (own_index, HOP_LIMIT);
                address.grh.traffic_class = path.traffic_class;
                address.grh.flow_label = label.map_or(0, Label::number);
            }
        })?;

        let mask = Mask::IBV_QP_SQ_PSN
            | Mask::IBV_QP_TIMEOUT
            | Mask::IBV_QP_RETRY_CNT
            | Mask::IBV_QP_RNR_RETRY
            | Mask::IBV_QP_MAX_QP_RD_ATOMIC;
        self.modify("make a queue pair ready to send", ibv_qp_state::IBV_QPS_RTS, mask, |attributes| {
            (attributes.sq_psn, attributes.max_rd_atomic) = (own.first_psn, reads);
            (attributes.timeout, attributes.retry_cnt, attributes.rnr_retry) =
                (ACK_TIMEOUT, RETRIES, NOT_READY_RETRIES);
        })
    }

    fn modify(
        &self,
        action: &'static str,
        state: ibv_qp_state::Type,
        mask: Mask,
        set: impl FnOnce(&mut ibv_qp_attr),
    ) -> Result<(), VerbsError> {
        // SAFETY: the structure is plain data, for which all zeros is valid.
        let mut attributes: ibv_qp_attr = unsafe { mem::zeroed() };
        attributes.qp_state = state;
        set(&mut attributes);
        let (modify, mask) = (self.completions.context.library.ibv_modify_qp, (mask | Mask::IBV_QP_STATE).0 as i32);
        // SAFETY: the handle is live, and the attributes hold no pointers.
        VerbsError::check(action, unsafe { modify(self.raw.as_ptr(), &mut attributes, mask) })
    }
}

impl Drop for QueuePair {
    fn drop(&mut self) {
        // SAFETY: the handle is released only here, before the region and the completion queue that it uses.
        if unsafe { (self.completions.context.library.ibv_destroy_qp)(self.raw.as_ptr()) } != 0 {
            // Still alive, so the adapter can still reach both.
            mem::forget((self.region.clone(), self.completions.clone()));
        }
    }
}
