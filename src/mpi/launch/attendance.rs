//! Judges ranks as they end. An exit code of 0 is not enough.

use crate::mpi::placement::{Placement, Rank};
use crate::mpi::protocol::{RankEnd, Stage};

use super::JobFailure;

#[derive(Default)]
pub struct Attendance {
    any_joined: bool,
    any_linked: bool,
    /// The first rank that exited with 0 and never joined, which is fine unless another does join.
    absentee: Option<(Rank, RankEnd)>,
}

impl Attendance {
    pub fn joined(&mut self, placement: &Placement) -> Option<JobFailure> {
        self.any_joined = true;
        self.absentee.take().map(|(rank, end)| blame(placement, rank, end))
    }

    pub fn ended(&mut self, placement: &Placement, rank: Rank, end: RankEnd) -> Option<JobFailure> {
        match end {
            RankEnd::Exited { code: 0, stage: Stage::Finalized } => None,
            RankEnd::Exited { code: 0, stage: stage @ (Stage::Plain | Stage::Linked) } if !self.any_joined => {
                self.any_linked |= stage == Stage::Linked;
                self.absentee.get_or_insert((rank, end));
                None
            }
            _ => Some(blame(placement, rank, end)),
        }
    }

    /// For when every rank has ended without a failure.
    pub fn singletons(&self, placement: &Placement) -> Option<JobFailure> {
        let ranks = placement.size();
        (self.any_linked && ranks > 1).then_some(JobFailure::Singletons { ranks })
    }
}

fn blame(placement: &Placement, rank: Rank, end: RankEnd) -> JobFailure {
    JobFailure::Rank { rank, node: placement.host_of(rank).to_owned(), end }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::hosts::node::NodeId;

    fn two_ranks() -> Placement {
        Placement { nodes: vec!["a".into(), "b".into()], node_of: vec![NodeId(0), NodeId(1)] }
    }

    fn clean_exit(stage: Stage) -> RankEnd {
        RankEnd::Exited { code: 0, stage }
    }

    #[test]
    fn a_rank_that_never_joins_fails_the_job_whichever_report_comes_first() {
        let message = "rank 1 on b exited before calling MPI_Init, where other ranks wait for it";
        let mut early = Attendance::default();
        assert_eq!(early.ended(&two_ranks(), 1, clean_exit(Stage::Plain)), None);
        assert_eq!(early.joined(&two_ranks()).unwrap().to_string(), message);

        let mut late = Attendance::default();
        assert_eq!(late.joined(&two_ranks()), None);
        assert_eq!(late.ended(&two_ranks(), 0, clean_exit(Stage::Finalized)), None);
        assert_eq!(late.ended(&two_ranks(), 1, clean_exit(Stage::Linked)).unwrap().to_string(), message);
    }

    #[test]
    fn silence_is_a_failure_only_in_an_mpi_program() {
        let mut attendance = Attendance::default();
        attendance.ended(&two_ranks(), 0, clean_exit(Stage::Plain));
        assert_eq!(attendance.singletons(&two_ranks()), None);
        attendance.ended(&two_ranks(), 1, clean_exit(Stage::Linked));
        assert_eq!(attendance.singletons(&two_ranks()), Some(JobFailure::Singletons { ranks: 2 }));
    }
}
