//! Runs the campaign's rounds back to back. While one is measured, the last is verified, the next connects and the one
//! after that opens. So a node hears of all three in one frame, and answers in one.

use std::collections::VecDeque;
use std::time::Duration;

use itertools::{Itertools, izip};

use super::resume::{Key, Memory};
use super::session::{STOPPED_ANSWERING, Session};
use super::transfer::{Live, Phase};
use crate::campaign::{Campaign, Step, Transfer};
use crate::event::{Event, Listener};
use crate::evidence::{Fault, Outcome, Role};
use crate::node::NodeId;
use crate::protocol::measure::{Progress, Reply, TransferId};
use crate::sys::interrupt;
use crate::units::Bytes;

/// The work for other rounds waits this long after a cue to start, so that it holds up neither
/// the cue nor the senders' warm-up.
const HEAD_START: Duration = Duration::from_millis(3);

const LARGEST_LIGHT_MESSAGE: Bytes = Bytes::kib(64);

#[derive(PartialEq)]
pub enum Pause {
    ReadCounters,
    /// The campaign is over, or the run was interrupted.
    Ended,
}

struct Round {
    first_id: u64,
    transfers: Vec<Live>,
    /// What to file each outcome under.
    keys: Vec<Option<Key>>,
    is_started: bool,
    /// Its buffers and queues are so small that a node can lock those of three such rounds.
    is_light: bool,
}

impl Round {
    /// That of its slowest transfer.
    fn phase(&self) -> Phase {
        self.transfers.iter().map(|transfer| transfer.phase).min().unwrap_or(Phase::Closed)
    }
}

struct Pipeline {
    rounds: VecDeque<Round>,
    next_id: u64,
    last_recorded: Duration,
    quiet_until: Duration,
}

pub fn run(campaign: &mut Campaign<'_>, session: &mut Session, memory: &mut Memory, listener: Listener<'_>) -> Pause {
    // Ids do not repeat after a pause, so that a late reply cannot be taken for a newer transfer's.
    let mut pipeline = Pipeline {
        rounds: VecDeque::new(),
        next_id: fastrand::u64(..1 << 48),
        last_recorded: session.now(),
        quiet_until: Duration::ZERO,
    };
    let announce =
        |campaign: &Campaign<'_>| campaign.progress().into_iter().for_each(|now| listener(Event::Rounds(now)));
    while !interrupt::requested() {
        pipeline.forget_the_lost(campaign, session);
        pipeline.advance(session);
        let quiet_for = pipeline.quiet_until.saturating_sub(session.now());
        pipeline.close_finished(!quiet_for.is_zero(), session);
        if pipeline.record_finished(campaign, session, memory) {
            announce(campaign);
        }
        if quiet_for.is_zero() {
            pipeline.connect_next(session);
        }
        if quiet_for.is_zero() && pipeline.has_room() {
            match campaign.next() {
                Some(Step::Round(transfers)) => {
                    pipeline.open(transfers, session, memory);
                    announce(campaign);
                    continue;
                }
                Some(Step::ReadCounters) => return Pause::ReadCounters,
                None if pipeline.rounds.is_empty() => break,
                None => {}
            }
        }
        pipeline.listen(if quiet_for.is_zero() { interrupt::CHECK_EVERY } else { quiet_for }, session);
    }
    Pause::Ended
}

impl Pipeline {
    fn transfers(&mut self) -> impl Iterator<Item = &mut Live> {
        self.rounds.iter_mut().flat_map(|round| &mut round.transfers)
    }

    fn waiting(&mut self) -> impl Iterator<Item = &mut Round> {
        self.rounds.iter_mut().filter(|round| !round.is_started)
    }

    fn has_room(&mut self) -> bool {
        self.waiting().at_most_one().is_ok_and(|next| next.is_none_or(|round| round.is_light))
    }

    fn connect_next(&mut self, session: &mut Session) {
        let transfers = self.waiting().take(1).flat_map(|round| &mut round.transfers);
        transfers.for_each(|transfer| transfer.connect_if_open(session));
    }

    fn open(&mut self, round: Vec<Result<Transfer, Fault>>, session: &mut Session, memory: &mut Memory) {
        let first_id = self.next_id;
        self.next_id += round.len() as u64;
        let is_light =
            |Transfer { traffic, .. }: &Transfer| traffic.size <= LARGEST_LIGHT_MESSAGE && !traffic.is_load();
        let is_light = round.iter().flatten().all(is_light);
        let recalled = memory.recall(&round);
        let open = |(transfer, recalled, id)| match (transfer, recalled) {
            (_, Ok(outcome)) => (Live::ended(id, outcome), None),
            (Ok(transfer), Err(key)) => (Live::open(id, transfer, session), key),
            (Err(fault), _) => (Live::ended(id, Outcome::Failed { at: Role::Source, fault }), None),
        };
        let (mut transfers, keys): (Vec<Live>, _) =
            izip!(round, recalled, (first_id..).map(TransferId)).map(open).unzip();
        transfers.iter_mut().for_each(|transfer| transfer.abandon_if_orphaned(session));
        self.rounds.push_back(Round { first_id, transfers, keys, is_started: false, is_light });
    }

    fn forget_the_lost(&mut self, campaign: &mut Campaign<'_>, session: &mut Session) {
        let lost = session.take_newly_lost();
        if !lost.is_empty() {
            lost.into_iter().for_each(|node| campaign.lose(node));
            self.transfers().for_each(|transfer| transfer.abandon_if_orphaned(session));
        }
    }

    /// Only the oldest round that still has traffic may go on, so no two rounds ever share the fabric.
    fn advance(&mut self, session: &mut Session) {
        for round in &mut self.rounds {
            let phase = round.phase();
            round.is_started |= phase >= Phase::Ready;
            if phase == Phase::Ready {
                self.quiet_until = session.now() + HEAD_START;
            }
            if matches!(phase, Phase::Ready | Phase::Warm | Phase::Timed) {
                round.transfers.iter_mut().for_each(|transfer| transfer.proceed(session));
            }
            if phase < Phase::Done {
                break;
            }
        }
    }

    /// An end that spins until it is closed goes at once, since it would take a CPU from the others.
    fn close_finished(&mut self, is_quiet: bool, session: &mut Session) {
        for round in &mut self.rounds {
            let is_time = !is_quiet && round.phase() >= Phase::Done;
            let due = round.transfers.iter_mut().filter(|transfer| is_time || transfer.needs_both_ends);
            due.for_each(|transfer| transfer.close_if_done(session));
        }
    }

    fn record_finished(&mut self, campaign: &mut Campaign<'_>, session: &Session, memory: &mut Memory) -> bool {
        let finished = self.rounds.iter().take_while(|round| round.phase() == Phase::Closed).count();
        for round in self.rounds.drain(..finished) {
            let now = session.now();
            let took = now - std::mem::replace(&mut self.last_recorded, now);
            let outcomes: Vec<Outcome> = round.transfers.into_iter().map(|transfer| transfer.outcome).collect();
            memory.remember(&round.keys, &outcomes);
            campaign.record(outcomes, took);
        }
        finished > 0
    }

    fn listen(&mut self, wait: Duration, session: &mut Session) {
        // Taken first, and held against a node only if nothing was waiting to be read: the delay may have been ours.
        let now = session.now();
        let replies = session.poll(wait);
        if replies.is_empty() {
            let overdue: Vec<NodeId> = self.transfers().flat_map(|transfer| transfer.overdue(now)).collect();
            overdue.into_iter().for_each(|node| session.lose(node, STOPPED_ANSWERING));
        }
        for (node, reply) in replies {
            if let Reply::Transfer(id, progress) = reply {
                self.deliver(node, id, progress, session);
            }
        }
    }

    fn deliver(&mut self, node: NodeId, id: TransferId, progress: Progress, session: &mut Session) {
        let mut rounds = self.rounds.iter_mut();
        let transfer = rounds.find_map(|round| round.transfers.get_mut(id.0.checked_sub(round.first_id)? as usize));
        if let Some(transfer) = transfer {
            transfer.hear(node, progress, session);
        }
    }
}
