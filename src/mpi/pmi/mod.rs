//! One node's PMI-1 server, which MPICH, Intel MPI and MVAPICH start through. It has no sockets: lines in, actions out.

mod mapping;

use std::collections::HashMap;
use std::mem;

use crate::hosts::node::NodeId;

/// MPICH sizes its buffers by this, and splits longer data over several keys.
const MAX_VALUE: usize = 1024;
/// No request comes near this.
pub const MAX_LINE: usize = 64 * 1024;

/// What the agent must do about a request.
#[derive(Debug, PartialEq)]
pub enum Action {
    /// Send this line to the rank that asked.
    Answer(String),
    /// The rank has begun `MPI_Init`.
    Joined,
    Finalized,
    /// Every local rank is in the barrier. Pass all nodes' blobs, end to end, to [`Server::leave_barrier`].
    Exchange(Vec<u8>),
    /// End the job. The rank does not exit by itself.
    Abort {
        code: i32,
        message: String,
    },
    /// End the job, because the rank would wait for ever for an answer to this.
    Unsupported(String),
}

pub struct Server {
    job_name: String,
    size: usize,
    local_ranks: usize,
    values: HashMap<String, String>,
    /// `KEY VALUE` lines that were put since the last barrier.
    unshared: String,
    in_barrier: usize,
}

impl Server {
    /// `job_name` must be new for each job: MPICH 5 names shared memory after it.
    pub fn new(job_name: &str, node_of: &[NodeId], here: NodeId) -> Self {
        let mapping = Some(mapping::process_mapping(node_of)).filter(|mapping| mapping.len() < MAX_VALUE);
        Self {
            job_name: job_name.to_owned(),
            size: node_of.len(),
            local_ranks: node_of.iter().filter(|&&node| node == here).count(),
            values: mapping.map(|mapping| ("PMI_process_mapping".to_owned(), mapping)).into_iter().collect(),
            unshared: String::new(),
            in_barrier: 0,
        }
    }

    /// Serves one line from a rank that runs the job's `program`th program.
    pub fn serve(&mut self, line: &str, program: usize) -> Vec<Action> {
        let answer = |text: &str| Action::Answer(format!("cmd={text}\n"));
        let key = field(line, "key");
        vec![match field(line, "cmd") {
            "init" if field(line, "pmi_version") == "1" => {
                return vec![Action::Joined, answer("response_to_init pmi_version=1 pmi_subversion=1 rc=0")];
            }
            "init" => Action::Unsupported(format!("PMI version {}", field(line, "pmi_version"))),
            "finalize" => return vec![Action::Finalized, answer("finalize_ack")],
            "get_maxes" => answer(&format!("maxes kvsname_max=256 keylen_max=64 vallen_max={MAX_VALUE}")),
            "get_appnum" => answer(&format!("appnum appnum={program}")),
            "get_my_kvsname" => answer(&format!("my_kvsname kvsname={}", self.job_name)),
            "get_universe_size" => answer(&format!("universe_size size={}", self.size)),
            "put" => {
                let value = last_field(line, "value");
                self.unshared.extend([key, " ", value, "\n"]);
                self.values.insert(key.to_owned(), value.to_owned());
                answer("put_result rc=0 msg=success")
            }
            "get" => match self.values.get(key) {
                Some(value) => answer(&format!("get_result rc=0 msg=success value={value}")),
                None => answer("get_result rc=-1 msg=key_not_found value=unknown"),
            },
            "barrier_in" => return self.enter_barrier().into_iter().collect(),
            "abort" => Action::Abort {
                code: field(line, "exitcode").parse().unwrap_or(1),
                message: last_field(line, "message").to_owned(),
            },
            "publish_name" => answer("publish_result rc=1 msg=not_supported"),
            "unpublish_name" => answer("unpublish_result rc=1 msg=not_supported"),
            "lookup_name" => answer("lookup_result rc=1 msg=not_supported"),
            _ if field(line, "mcmd") == "spawn" => Action::Unsupported("MPI_Comm_spawn".into()),
            _ => Action::Unsupported(format!("the PMI request `{line:.80}`")),
        }]
    }

    fn enter_barrier(&mut self) -> Option<Action> {
        self.in_barrier = (self.in_barrier + 1) % self.local_ranks;
        (self.in_barrier == 0).then(|| Action::Exchange(mem::take(&mut self.unshared).into_bytes()))
    }

    /// Takes in what every node put, and returns the line for every local rank.
    pub fn leave_barrier(&mut self, blobs: &[u8]) -> &'static str {
        let text = String::from_utf8_lossy(blobs);
        let pairs = text.lines().filter_map(|line| line.split_once(' '));
        self.values.extend(pairs.map(|(key, value)| (key.to_owned(), value.to_owned())));
        "cmd=barrier_out\n"
    }
}

fn field<'a>(line: &'a str, name: &str) -> &'a str {
    line.split(' ').find_map(|word| word.strip_prefix(name)?.strip_prefix('=')).unwrap_or_default()
}

/// A field that may hold spaces, and so runs to the end of the line.
fn last_field<'a>(line: &'a str, name: &str) -> &'a str {
    line.split_once(&format!(" {name}=")).unwrap_or_default().1
}

#[cfg(test)]
mod tests {
    use super::*;

    fn server(here: u32) -> Server {
        Server::new("job", &[0, 0, 1].map(NodeId), NodeId(here))
    }

    fn answer(server: &mut Server, line: &str) -> String {
        match server.serve(line, 1).pop() {
            Some(Action::Answer(answer)) => answer,
            other => panic!("{line} gave {other:?}"),
        }
    }

    #[test]
    fn a_rank_learns_about_its_job() {
        let mut server = server(0);
        assert_eq!(server.serve("cmd=init pmi_version=1 pmi_subversion=2", 0)[0], Action::Joined);
        assert_eq!(answer(&mut server, "cmd=get_appnum"), "cmd=appnum appnum=1\n");
        assert_eq!(answer(&mut server, "cmd=get_universe_size"), "cmd=universe_size size=3\n");
        assert!(
            answer(&mut server, "cmd=get kvsname=job key=PMI_process_mapping").ends_with("=(vector,(0,1,2),(1,1,1))\n")
        );
        assert!(answer(&mut server, "cmd=get kvsname=job key=PMI_hwloc_xmlfile").contains(" rc=-1 "));
    }

    #[test]
    fn a_barrier_waits_for_every_local_rank_and_shares_each_put_once() {
        let (mut first, mut second) = (server(0), server(1));
        answer(&mut first, "cmd=put kvsname=job key=-card value=a b key=c");
        assert_eq!(first.serve("cmd=barrier_in", 0), []);
        let [Action::Exchange(blob)] = &first.serve("cmd=barrier_in", 0)[..] else { panic!() };
        second.leave_barrier(blob);
        assert_eq!(
            answer(&mut second, "cmd=get kvsname=job key=-card"),
            "cmd=get_result rc=0 msg=success value=a b key=c\n"
        );
        assert_eq!(first.serve("cmd=barrier_in", 0), []);
        assert_eq!(first.serve("cmd=barrier_in", 0), [Action::Exchange(Vec::new())]);
    }

    #[test]
    fn a_mapping_too_long_for_a_value_is_left_out() {
        let uneven: Vec<_> = (0..400).flat_map(|node| vec![NodeId(node); 1 + node as usize % 2]).collect();
        assert!(
            answer(&mut Server::new("job", &uneven, NodeId(0)), "cmd=get key=PMI_process_mapping").contains("rc=-1")
        );
    }

    #[test]
    fn what_gets_no_answer_ends_the_job() {
        let action = |line| server(0).serve(line, 0).remove(0);
        assert_eq!(
            action("cmd=abort exitcode=7 message=no more"),
            Action::Abort { code: 7, message: "no more".into() }
        );
        assert_eq!(action("mcmd=spawn"), Action::Unsupported("MPI_Comm_spawn".into()));
        assert_eq!(action("cmd=init pmi_version=2"), Action::Unsupported("PMI version 2".into()));
        assert_eq!(action("hello"), Action::Unsupported("the PMI request `hello`".into()));
    }
}
