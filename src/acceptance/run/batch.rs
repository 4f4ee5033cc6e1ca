//! Rounds that are opened, connected and closed together. A round that waits for its cue is a batch of one.

use std::time::Duration;

use itertools::Itertools;

use super::clocks::Clocks;
use super::session::Session;
use super::transfer::{Live, Phase};
use crate::acceptance::plan::workload::Shape;
use crate::acceptance::protocol::{Request, SHORTEST_WINDOW, Slot, TransferId, WARM_UP};
use crate::acceptance::record::evidence::{Outcome, Role};
use crate::acceptance::record::{Purpose, Round};
use crate::acceptance::schedule::{self, Campaign, Order};
use crate::stats::grouped;
use crate::units::Percent;

/// The least time that a timetable gets to arrive in.
const LEAST_NOTICE: Duration = Duration::from_millis(2);

pub struct Batch {
    pub first_id: u64,
    pub transfers: Vec<Live>,
    /// What the record files each transfer under.
    terminals: Vec<[usize; 2]>,
    /// Each round's entry in the record, and how many of the transfers are its own.
    entries: Vec<(Round, usize)>,
    /// How far apart its rounds start, if they go by a timetable.
    pub slot: Option<Duration>,
    /// When its first round was cued, or is to start.
    pub start: Option<Duration>,
    connecting_since: Option<Duration>,
    connecting_took: Option<Duration>,
    /// Its buffers and queues are so small that a node can lock those of three such rounds.
    pub is_light: bool,
}

impl Batch {
    pub fn open(
        first_id: u64,
        orders: &[Order],
        slot: Option<Duration>,
        campaign: &Campaign<'_>,
        session: &mut Session,
    ) -> Self {
        let (inquiry, mut transfers, mut terminals, mut entries) =
            (&campaign.inquiry, Vec::new(), Vec::new(), Vec::new());
        for Order { flows, traffic, purpose } in orders {
            let before = transfers.len();
            let is_routine = *purpose == Purpose::Planned && matches!(inquiry.test.shape, Shape::Pairs(_));
            let planned =
                flows.iter().flat_map(|&flow| schedule::transfers(inquiry.cluster, &inquiry.field, flow, *traffic));
            for (ends, transfer) in planned {
                let id = TransferId(first_id + transfers.len() as u64);
                let mut live = match transfer {
                    Ok(transfer) => Live::open(id, transfer, campaign.audit(*purpose), is_routine, session),
                    Err(fault) => Live::ended(id, Outcome::Failed { at: Role::Source, fault }),
                };
                live.abandon_if_orphaned(session);
                transfers.push(live);
                terminals.push(ends);
            }
            entries.push((Round::new(inquiry.test.name, *purpose, traffic.size), transfers.len() - before));
        }
        let is_light = orders.iter().all(Order::is_light);
        Self {
            first_id,
            transfers,
            terminals,
            entries,
            slot,
            start: None,
            connecting_since: None,
            connecting_took: None,
            is_light,
        }
    }

    pub fn rounds(&self) -> usize {
        self.entries.len()
    }

    /// That of its slowest transfer.
    pub fn phase(&self) -> Phase {
        self.transfers.iter().map(|transfer| transfer.phase).min().unwrap_or(Phase::Closed)
    }

    pub fn connect(&mut self, session: &mut Session) {
        self.transfers.iter_mut().for_each(|transfer| transfer.connect_if_open(session));
        if self.connecting_since.is_none() && self.phase() >= Phase::Connecting {
            self.connecting_since = Some(session.now());
        }
    }

    /// For a batch that is ready. It may then wait for the round before it, which is no part of connecting.
    pub fn note_connected(&mut self, now: Duration) {
        self.connecting_took.get_or_insert(now - self.connecting_since.unwrap_or(now));
    }

    /// When its last slot is over, once it is booked.
    pub fn end(&self) -> Option<Duration> {
        Some(self.start? + self.slot? * self.rounds() as u32)
    }

    /// Sends each sender its slots. They begin no sooner than `earliest`.
    pub fn book(&mut self, slot: Duration, earliest: Duration, clocks: &Clocks, session: &mut Session) {
        // Connecting took a message to and from every node, which is more than a timetable takes.
        let now = session.now();
        let start = earliest.max(now + LEAST_NOTICE.max(self.connecting_took.unwrap_or_default()));
        let takes = start + slot * self.rounds() as u32 - now;
        let starts = self
            .entries
            .iter()
            .zip(0..)
            .flat_map(|((_, count), turn)| std::iter::repeat_n(start + slot * turn, *count));
        let slots = self.transfers.iter_mut().zip(starts).filter_map(|(transfer, ours)| {
            let (node, id) = transfer.book(takes, session)?;
            let from = clocks.on(node, ours);
            Some((node, (id, Slot { from, until: from + WARM_UP + SHORTEST_WINDOW })))
        });
        grouped(slots).into_iter().for_each(|(node, slots)| session.send(node, Request::Timetable(slots)));
        self.start = Some(start);
    }

    /// Its rounds for the record. The one before them ended at `previous`.
    pub fn into_rounds(self, mut previous: Duration, now: Duration) -> Vec<Round> {
        let (timetable, count) = (self.start.zip(self.slot), self.rounds() as u32);
        let mut transfers = self.terminals.into_iter().zip(self.transfers);
        let fill = |((mut entry, own), turn): ((Round, usize), u32)| {
            let own = transfers.by_ref().take(own).collect_vec();
            let by_slot = timetable.filter(|_| turn < count).map(|(start, slot)| start + slot * turn);
            entry.at = by_slot.unwrap_or(now).clamp(previous, now);
            entry.took = entry.at - std::mem::replace(&mut previous, entry.at);
            let checked = own.iter().filter_map(|(_, transfer)| Some(transfer.checked?.0)).collect_vec();
            entry.checked = (!checked.is_empty()).then(|| Percent(checked.iter().sum::<f64>() / checked.len() as f64));
            for (terminals, Live { outcome, missed, .. }) in own {
                // A flow that missed its slot is left to be measured again. Changed data always counts.
                let is_late =
                    timetable.and(missed).is_some() && matches!(outcome, Outcome::Read { corrupt: false, .. });
                entry.missed.extend(missed.filter(|_| timetable.is_none()).map(|share| (terminals, share)));
                entry.push(terminals, if is_late { Outcome::Void } else { outcome });
            }
            entry
        };
        self.entries.into_iter().zip(1..).map(fill).collect()
    }
}
