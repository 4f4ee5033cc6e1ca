//! Runs the campaign's rounds back to back. While one is measured, the last is verified, the next connects and the one
//! after that opens. So a node hears of all three in one frame, and answers in one.

use std::collections::VecDeque;
use std::time::Duration;

use itertools::Itertools;

use super::Run;
use super::session::{STOPPED_ANSWERING, Session};
use super::transfer::{Live, Phase};
use crate::acceptance::judge::traffic::Terminals;
use crate::acceptance::protocol::{Progress, Reply, TransferId};
use crate::acceptance::record::evidence::{Outcome, Role};
use crate::acceptance::record::{self, Observation};
use crate::acceptance::run::event::{Event, Rounds};
use crate::acceptance::schedule::{self, Campaign, Order, Step};
use crate::hosts::node::NodeId;
use crate::os::interrupt;
use crate::units::{Bytes, Percent};

/// The work for other rounds waits this long after a cue to start, so that it holds up neither
/// the cue nor the senders' warm-up.
const HEAD_START: Duration = Duration::from_millis(3);

const LARGEST_LIGHT_MESSAGE: Bytes = Bytes::kib(64);

#[derive(PartialEq)]
pub enum Pause {
    ReadCounters,
    CheckRouting,
    /// The campaign is over, or the run was interrupted.
    Ended,
}

struct Round {
    first_id: u64,
    transfers: Vec<Live>,
    /// What the record files each transfer under.
    terminals: Vec<[usize; 2]>,
    /// Its entry in the record, which is filled in as it ends.
    entry: record::Round,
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

pub(super) fn run(run: &mut Run<'_>, campaign: &mut Campaign<'_>) -> Pause {
    // Ids do not repeat after a pause, so that a late reply cannot be taken for a newer transfer's.
    let mut pipeline = Pipeline {
        rounds: VecDeque::new(),
        next_id: fastrand::u64(..1 << 48),
        last_recorded: run.session.now(),
        quiet_until: Duration::ZERO,
    };
    let terminals = campaign.inquiry.terminals(run.recorder.record().latest());
    while !interrupt::requested() {
        pipeline.forget_the_lost(campaign, &mut run.session);
        pipeline.advance(&mut run.session);
        let quiet_for = pipeline.quiet_until.saturating_sub(run.session.now());
        let is_quiet = !quiet_for.is_zero();
        pipeline.close_finished(is_quiet, &mut run.session);
        pipeline.record_finished(run, campaign, &terminals);
        if !is_quiet {
            pipeline.connect_next(&mut run.session);
        }
        if !is_quiet && pipeline.has_room() {
            match campaign.next(pipeline.rounds.is_empty()) {
                Some(Step::Round(order)) => {
                    pipeline.open(&order, campaign, &mut run.session);
                    pipeline.announce(run, campaign);
                    continue;
                }
                Some(Step::ReadCounters) => return Pause::ReadCounters,
                Some(Step::CheckRouting) => return Pause::CheckRouting,
                None if pipeline.rounds.is_empty() => break,
                None => {}
            }
        }
        pipeline.listen(if is_quiet { quiet_for } else { interrupt::CHECK_EVERY }, &mut run.session);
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

    fn announce(&self, run: &Run<'_>, campaign: &Campaign<'_>) {
        let (inquiry, left) = (&campaign.inquiry, campaign.rounds_left() + self.rounds.len());
        (run.listener)(Event::Rounds(Rounds {
            test: inquiry.test.name,
            done: inquiry.rounds,
            left,
            took: inquiry.took,
        }));
    }

    fn open(&mut self, Order { flows, traffic, purpose }: &Order, campaign: &Campaign<'_>, session: &mut Session) {
        let (inquiry, first_id) = (&campaign.inquiry, self.next_id);
        let transfers =
            flows.iter().flat_map(|&flow| schedule::transfers(inquiry.cluster, &inquiry.field, flow, *traffic));
        let open = |((terminals, transfer), id)| match transfer {
            Ok(transfer) => (terminals, Live::open(id, transfer, campaign.audit(*purpose), session)),
            Err(fault) => (terminals, Live::ended(id, Outcome::Failed { at: Role::Source, fault })),
        };
        let (terminals, mut transfers): (_, Vec<Live>) = transfers.zip((first_id..).map(TransferId)).map(open).unzip();
        transfers.iter_mut().for_each(|transfer| transfer.abandon_if_orphaned(session));
        self.next_id += transfers.len() as u64;
        let entry = record::Round::new(inquiry.test.name, *purpose, traffic.size);
        let is_light = traffic.size <= LARGEST_LIGHT_MESSAGE && !traffic.is_load();
        self.rounds.push_back(Round { first_id, transfers, terminals, entry, is_started: false, is_light });
    }

    fn forget_the_lost(&mut self, campaign: &mut Campaign<'_>, session: &mut Session) {
        let lost = session.take_newly_lost();
        if !lost.is_empty() {
            lost.into_iter().for_each(|node| campaign.inquiry.lose(node));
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

    fn record_finished(&mut self, run: &mut Run<'_>, campaign: &mut Campaign<'_>, endpoints: &Terminals) {
        while self.rounds.front().is_some_and(|round| round.phase() == Phase::Closed) {
            let Some(Round { transfers, terminals, mut entry, .. }) = self.rounds.pop_front() else { return };
            entry.at = run.session.now();
            entry.took = entry.at - std::mem::replace(&mut self.last_recorded, entry.at);
            let checked = transfers.iter().filter_map(|transfer| Some(transfer.checked?.0)).collect_vec();
            entry.checked = (!checked.is_empty()).then(|| Percent(checked.iter().sum::<f64>() / checked.len() as f64));
            terminals
                .into_iter()
                .zip(transfers)
                .for_each(|(terminals, transfer)| entry.push(terminals, transfer.outcome));
            campaign.inquiry.add(&entry, endpoints);
            campaign.account(&entry);
            run.note(Observation::Round(entry));
            self.announce(run, campaign);
        }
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
