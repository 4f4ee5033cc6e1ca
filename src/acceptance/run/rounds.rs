//! Runs the campaign's rounds back to back. While one batch is measured, the last is verified, the next connects and the
//! one after that opens. So a node hears of all three in one frame, and answers in one.

use std::collections::{HashSet, VecDeque};
use std::time::Duration;

use itertools::Itertools;

use super::Run;
use super::batch::Batch;
use super::clocks::Clocks;
use super::pace::Pace;
use super::session::{PATIENCE, STOPPED_ANSWERING, Session};
use super::transfer::{Live, Phase};
use crate::acceptance::judge::traffic::Terminals;
use crate::acceptance::protocol::{Progress, Reply, Request, TransferId};
use crate::acceptance::record::Observation;
use crate::acceptance::run::event::{Event, Rounds};
use crate::acceptance::schedule::{Campaign, Order, Step};
use crate::hosts::node::NodeId;
use crate::os::interrupt;

/// The work for other rounds waits this long after a cue to start, so that it holds up neither
/// the cue nor the senders' warm-up.
const HEAD_START: Duration = Duration::from_millis(3);
/// An agent that takes longer over a request holds the others up, unless more than one node in `FEW_NODES` does.
const PROMPT: Duration = Duration::from_millis(250);
const FEW_NODES: usize = 8;
/// After so long a wait every node is asked for a sign of life, so that all that hang are found within one deadline.
const SUSPICIOUS: Duration = Duration::from_secs(5);

#[derive(PartialEq)]
pub enum Pause {
    ReadCounters,
    CheckRouting,
    /// The campaign is over, or the run was interrupted.
    Ended,
}

#[derive(Default)]
struct Pipeline {
    batches: VecDeque<Batch>,
    next_id: u64,
    last_recorded: Duration,
    quiet_until: Duration,
    /// Only where rounds may go by a timetable.
    clocks: Option<Clocks>,
    pace: Pace,
    /// When the last one was, and who has yet to answer it.
    roll_call: Option<(Duration, HashSet<NodeId>)>,
}

pub(super) fn run(run: &mut Run<'_>, campaign: &mut Campaign<'_>) -> Pause {
    // Ids do not repeat after a pause, so that a late reply cannot be taken for a newer transfer's.
    let mut pipeline =
        Pipeline { next_id: fastrand::u64(..1 << 48), last_recorded: run.session.now(), ..Default::default() };
    if campaign.bookable().is_some_and(|order| Pace::could_gain(campaign.rounds_left(), order.flows.len())) {
        pipeline.clocks = Some(Clocks::new(campaign.inquiry.cluster.nodes.len()));
        while pipeline.tend_clocks(&mut run.session) && !interrupt::requested() {
            pipeline.listen(HEAD_START, &mut run.session);
        }
    }
    let terminals = campaign.inquiry.terminals(run.recorder.record().latest());
    while !interrupt::requested() {
        pipeline.forget_the_lost(campaign, &mut run.session);
        pipeline.advance(&mut run.session);
        let quiet_for = pipeline.quiet_until.saturating_sub(run.session.now());
        let is_quiet = !quiet_for.is_zero();
        pipeline.close_finished(is_quiet, &mut run.session);
        pipeline.record_finished(run, campaign, &terminals);
        if !is_quiet {
            pipeline.waiting().take(1).for_each(|batch| batch.connect(&mut run.session));
        }
        if !is_quiet && pipeline.has_room() {
            match campaign.next(pipeline.batches.is_empty()) {
                Some(Step::Round(order)) => {
                    pipeline.open(order, campaign, &mut run.session);
                    pipeline.announce(run, campaign);
                    continue;
                }
                Some(Step::ReadCounters) => return Pause::ReadCounters,
                Some(Step::CheckRouting) => return Pause::CheckRouting,
                None if pipeline.batches.is_empty() => break,
                None => {}
            }
        }
        if !is_quiet && campaign.bookable().is_some() {
            pipeline.tend_clocks(&mut run.session);
        }
        pipeline.listen(if is_quiet { quiet_for } else { interrupt::CHECK_EVERY }, &mut run.session);
    }
    Pause::Ended
}

impl Pipeline {
    fn transfers(&mut self) -> impl Iterator<Item = &mut Live> {
        self.batches.iter_mut().flat_map(|batch| &mut batch.transfers)
    }

    fn waiting(&mut self) -> impl Iterator<Item = &mut Batch> {
        self.batches.iter_mut().filter(|batch| batch.start.is_none())
    }

    fn has_room(&mut self) -> bool {
        let booked = self.batches.iter().filter(|batch| batch.slot.is_some() && batch.phase() < Phase::Done).count();
        // The first round is not kept waiting by work for later ones.
        let is_starting = self.batches.front().is_some_and(|first| first.start.is_none());
        !is_starting
            && booked < 2
            && self.waiting().at_most_one().is_ok_and(|next| next.is_none_or(|batch| batch.is_light))
    }

    fn tend_clocks(&mut self, session: &mut Session) -> bool {
        self.clocks.as_mut().is_some_and(|clocks| clocks.tend(session))
    }

    fn announce(&self, run: &Run<'_>, campaign: &Campaign<'_>) {
        let left = campaign.rounds_left() + self.batches.iter().map(Batch::rounds).sum::<usize>();
        let inquiry = &campaign.inquiry;
        (run.listener)(Event::Rounds(Rounds {
            test: inquiry.test.name,
            done: inquiry.rounds,
            left,
            took: inquiry.took,
        }));
    }

    fn open(&mut self, first: Order, campaign: &mut Campaign<'_>, session: &mut Session) {
        let clocks = self.clocks.as_ref().filter(|_| campaign.can_book(&first));
        let (rounds, slot) = clocks.and_then(|clocks| self.pace.next(clocks.error(session), first.flows.len())).unzip();
        let more = std::iter::from_fn(|| campaign.next_bookable());
        let orders = [first].into_iter().chain(more).take(rounds.unwrap_or(1).max(1)).collect_vec();
        let batch = Batch::open(self.next_id, &orders, slot, campaign, session);
        self.next_id += batch.transfers.len() as u64;
        self.batches.push_back(batch);
    }

    fn forget_the_lost(&mut self, campaign: &mut Campaign<'_>, session: &mut Session) {
        let lost = session.take_newly_lost();
        if !lost.is_empty() {
            campaign.inquiry.lose(lost);
            self.transfers().for_each(|transfer| transfer.abandon_if_orphaned(session));
        }
    }

    /// No two rounds ever share the fabric. One is cued when all before it are done, and booked when all have their slots.
    fn advance(&mut self, session: &mut Session) {
        let is_ready = |batch: &&mut Batch| batch.slot.is_some() && batch.phase() >= Phase::Ready;
        self.waiting().filter(is_ready).for_each(|batch| batch.note_connected(session.now()));
        let mut booked_until = None;
        for batch in &mut self.batches {
            let phase = batch.phase();
            match batch.slot.zip(self.clocks.as_ref()) {
                Some((slot, clocks)) if phase >= Phase::Ready && batch.start.is_none() => {
                    batch.book(slot, booked_until.unwrap_or_default(), clocks, session);
                    self.quiet_until = session.now() + HEAD_START;
                }
                None if phase >= Phase::Ready && booked_until.is_none() => {
                    batch.start.get_or_insert(session.now());
                    if phase == Phase::Ready {
                        self.quiet_until = session.now() + HEAD_START;
                    }
                    if matches!(phase, Phase::Ready | Phase::Warm | Phase::Timed) {
                        batch.transfers.iter_mut().for_each(|transfer| transfer.proceed(session));
                    }
                }
                _ => {}
            }
            match batch.end() {
                _ if phase >= Phase::Done => {}
                None => break,
                end => booked_until = end,
            }
        }
    }

    /// An end that spins until it is closed goes at once, since it would take a CPU from the others.
    fn close_finished(&mut self, is_quiet: bool, session: &mut Session) {
        for batch in &mut self.batches {
            let is_time = !is_quiet && batch.phase() >= Phase::Done;
            let due = batch.transfers.iter_mut().filter(|transfer| is_time || transfer.needs_both_ends);
            due.for_each(|transfer| transfer.close_if_done(session));
        }
    }

    fn record_finished(&mut self, run: &mut Run<'_>, campaign: &mut Campaign<'_>, endpoints: &Terminals) {
        while self.batches.front().is_some_and(|batch| batch.phase() == Phase::Closed) {
            let (Some(batch), now) = (self.batches.pop_front(), run.session.now()) else { return };
            // From start to start, since closing goes on beside the next round and takes what time is left.
            let next_start = self.batches.front().and_then(|next| next.start).unwrap_or(now);
            let took = next_start.saturating_sub(batch.start.unwrap_or(self.last_recorded));
            match batch.slot {
                Some(_) => self.pace.account_booked(&batch.transfers),
                None if self.clocks.is_some() => self.pace.account_cued(&batch.transfers, took),
                None => {}
            }
            for round in batch.into_rounds(std::mem::replace(&mut self.last_recorded, now), now) {
                campaign.inquiry.add(&round, endpoints);
                campaign.account(&round);
                run.note(Observation::Round(round));
            }
            self.announce(run, campaign);
        }
    }

    fn listen(&mut self, wait: Duration, session: &mut Session) {
        // Taken first, and held against a node only if nothing was waiting to be read: the delay may have been ours.
        let before = session.now();
        let (replies, now) = (session.poll(wait), session.now());
        if replies.is_empty() {
            self.chase(before, now - before, session);
        }
        for (node, reply) in replies {
            self.roll_call.iter_mut().for_each(|(_, silent)| _ = silent.remove(&node));
            match reply {
                Reply::Transfer(id, progress) => self.deliver(node, id, progress, session),
                Reply::Transfers(all) => {
                    all.into_iter().for_each(|(id, progress)| self.deliver(node, id, progress, session))
                }
                Reply::Clock { asked, shown } => {
                    self.clocks.iter_mut().for_each(|clocks| clocks.hear(node, asked, shown, now))
                }
                _ => {}
            }
        }
    }

    /// Nothing came for `silence`, from `since` on.
    fn chase(&mut self, since: Duration, silence: Duration, session: &mut Session) {
        let overdue =
            self.transfers().flat_map(|transfer| transfer.overdue(since.saturating_sub(PATIENCE))).collect_vec();
        overdue.into_iter().for_each(|node| session.lose(node, STOPPED_ANSWERING));
        if let Some((_, silent)) = self.roll_call.take_if(|(at, _)| since > *at + PATIENCE) {
            silent.into_iter().sorted().for_each(|node| session.lose(node, STOPPED_ANSWERING));
        }
        let is_stuck = |transfer: &mut Live| transfer.overdue(since.saturating_sub(SUSPICIOUS)).next().is_some();
        if self.roll_call.is_none() && self.transfers().any(is_stuck) {
            let (_, all) = self.roll_call.insert((since, session.present().collect()));
            all.iter().for_each(|&node| session.send(node, Request::Clock(since)));
        }
        let slow = self.transfers().filter(|transfer| transfer.is_in_dialogue());
        let slow = slow.flat_map(|transfer| transfer.overdue(since.saturating_sub(PROMPT))).unique().collect_vec();
        if !slow.is_empty() && slow.len() * FEW_NODES <= session.present().count() {
            let is_silent = |node| self.roll_call.as_ref().is_some_and(|(_, silent)| silent.contains(&node));
            slow.into_iter().for_each(|node| session.charge_delay(node, silence, is_silent(node)));
        }
    }

    fn deliver(&mut self, node: NodeId, id: TransferId, progress: Progress, session: &mut Session) {
        let mut batches = self.batches.iter_mut();
        let transfer = batches.find_map(|batch| batch.transfers.get_mut(id.0.checked_sub(batch.first_id)? as usize));
        if let Some(transfer) = transfer {
            transfer.hear(node, progress, session);
        }
    }
}
