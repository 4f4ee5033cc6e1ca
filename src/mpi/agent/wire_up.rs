//! The node's PMI-1 and PMIx servers, and their exchanges with other nodes.

use std::collections::{HashMap, VecDeque};
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::mpsc;

use super::Reporter;
use crate::hosts::node::NodeId;
use crate::mpi::placement::Rank;
use crate::mpi::pmi;
use crate::mpi::pmix::{self, Fence, PmixError, Request, World};
use crate::mpi::protocol::{Job, JobNews, Party, Piece, Variables};

pub struct WireUp {
    pub pmi: pmi::Server,
    pmix: Option<(pmix::Server, mpsc::Receiver<Request>)>,
    /// Oldest first, which is the order that the launcher answers in.
    fences: HashMap<Party, VecDeque<Fence>>,
    /// The blobs of an exchange, as far as they have come.
    incoming: Vec<u8>,
    alarm: UnixStream,
    bell: UnixStream,
}

impl WireUp {
    pub fn new(name: &str, job: &Job, here: NodeId) -> io::Result<Self> {
        let (alarm, bell) = UnixStream::pair()?;
        alarm.set_nonblocking(true)?;
        bell.set_nonblocking(true)?;
        let pmi = pmi::Server::new(name, &job.placement.node_of, here);
        Ok(Self { pmi, pmix: None, fences: HashMap::new(), incoming: Vec::new(), alarm, bell })
    }

    pub fn offer_pmix(&mut self, libraries: &[PathBuf], world: &World) -> io::Result<()> {
        let ((sender, requests), bell) = (mpsc::channel(), self.bell()?);
        let listener = move |request| {
            let _ = sender.send(request);
            // A full socket is ringing already.
            let _ = (&bell).write(&[0]);
        };
        self.pmix = Some((pmix::Server::start(libraries, world, listener).map_err(io::Error::other)?, requests));
        Ok(())
    }

    /// Readable once a bell was rung, as it is for each PMIx request.
    pub fn alarm(&self) -> BorrowedFd<'_> {
        self.alarm.as_fd()
    }

    pub fn bell(&self) -> io::Result<UnixStream> {
        self.bell.try_clone()
    }

    pub fn silence_alarm(&mut self) {
        while let Ok(1..) = self.alarm.read(&mut [0; 256]) {}
    }

    pub fn pmix_variables(&self, rank: Rank) -> Result<Variables, PmixError> {
        self.pmix.as_ref().map_or(Ok(Vec::new()), |(server, _)| server.admit(rank))
    }

    pub fn next_pmix_request(&self) -> Option<Request> {
        self.pmix.as_ref()?.1.try_recv().ok()
    }

    pub fn begin_fence(&mut self, ranks: Vec<Rank>, blob: &[u8], waiting: Fence, reporter: &Reporter) {
        let party = Party::PmixFence(ranks);
        contribute(&party, blob, reporter);
        self.fences.entry(party).or_default().push_back(waiting);
    }

    /// Takes a piece of an exchange's result. If that ends a PMI-1 barrier, returns the line for every rank.
    pub fn receive(&mut self, piece: Piece) -> Option<&'static str> {
        self.incoming.extend(piece.bytes);
        let blobs = piece.last.then(|| std::mem::take(&mut self.incoming))?;
        if piece.party == Party::PmiBarrier {
            return Some(self.pmi.leave_barrier(&blobs));
        }
        self.fences.get_mut(&piece.party)?.pop_front()?.complete(blobs);
        None
    }
}

pub fn contribute(party: &Party, blob: &[u8], reporter: &Reporter) {
    Piece::all_of(party, blob).for_each(|piece| reporter.send(&JobNews::Exchange(piece)));
}
