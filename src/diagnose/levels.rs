//! What each end has shown that it can do, and what it has to.

use super::End;
use crate::evidence::{EndId, Flow, Ledger, Role, Score};
use crate::tally::{grouped, median};

/// Even where nothing sets a mark, a flow that fails is not good.
const ANY_READING: Score = f64::MIN_POSITIVE;

#[derive(Clone, Copy, Default)]
struct Level {
    /// Its best with any partner.
    proven: Score,
    /// Its best with a partner that is at least as capable.
    figure: Score,
    peers: Option<Score>,
    bar: Score,
}

pub struct Levels(Vec<[Level; 2]>);

impl Levels {
    pub fn new(ends: &[End], ledger: &Ledger) -> Self {
        let mut levels = vec![[Level::default(); 2]; ends.len()];
        let ceiling = |end: EndId| ends[end].ceiling.unwrap_or(f64::INFINITY);
        for entry in &ledger.entries {
            for role in Role::BOTH {
                let (end, partner) = (entry.flow.end(role), entry.flow.end(role.other()));
                let level = &mut levels[end][role as usize];
                level.proven = level.proven.max(entry.best);
                if ceiling(partner) >= ceiling(end) {
                    level.figure = level.figure.max(entry.best);
                }
            }
        }
        for (likeness, members) in grouped(ends.iter().map(|end| end.likeness).zip(0..)) {
            for role in Role::BOTH.map(|role| role as usize) {
                let figures =
                    members.iter().map(|&end: &EndId| levels[end][role].figure).filter(|&figure| figure > 0.0);
                let peers = likeness.and_then(|_| median(figures));
                for &end in &members {
                    let mark = ends[end].mark.as_ref().map_or(ANY_READING, |mark| mark.fail_below);
                    let bar = mark.max(peers.unwrap_or(0.0) * (1.0 - ends[end].below_peers.fraction()));
                    levels[end][role] = Level { peers, bar, ..levels[end][role] };
                }
            }
        }
        Self(levels)
    }

    pub fn proven(&self, end: EndId, role: Role) -> Score {
        self.0[end][role as usize].proven
    }

    /// The median figure of like ends.
    pub fn peers(&self, end: EndId, role: Role) -> Option<Score> {
        self.0[end][role as usize].peers
    }

    pub fn bar(&self, end: EndId, role: Role) -> Score {
        self.0[end][role as usize].bar
    }

    /// The weaker end's bar. But an end that has yet to meet its own is held to it with a partner that has done as much.
    pub fn flow_bar(&self, flow: Flow) -> Score {
        let [from, to] = Role::BOTH.map(|role| &self.0[flow.end(role)][role as usize]);
        let (weaker, stronger) = if from.bar < to.bar { (from, to) } else { (to, from) };
        if stronger.proven < stronger.bar && stronger.bar <= weaker.proven { stronger.bar } else { weaker.bar }
    }

    pub fn has_met_bar(&self, end: EndId, role: Role) -> bool {
        self.proven(end, role) >= self.bar(end, role)
    }
}
