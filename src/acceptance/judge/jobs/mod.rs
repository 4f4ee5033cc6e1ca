//! The search for the nodes to blame when one of the plan's jobs fails. The live run asks it which groups to try.

mod search;
mod standing;

use std::collections::HashMap;

use itertools::Itertools;
use search::{Culprit, Search, Trial};

use crate::acceptance::judge::check;
use crate::acceptance::judge::finding::{Bound, Code, Finding, Observed, Status};
use crate::acceptance::model::Cluster;
use crate::acceptance::plan::Job;
use crate::acceptance::record::{JobEnding, JobGroup, Observation};
use crate::hosts::hostset;
use crate::hosts::node::NodeId;
use crate::stats::median;
use crate::text::{counted, printable};

/// What went wrong with the whole job, and so what its groups are compared by.
#[derive(Clone, Copy, PartialEq)]
enum Miss {
    TooLow,
    TooHigh,
    Failure,
}

/// Nodes that are meant to perform alike, and their search.
struct Kind {
    nodes: Vec<String>,
    search: Search,
    /// One for each of the search's trials.
    endings: Vec<JobEnding>,
}

pub struct Hunt<'a> {
    job: &'a Job,
    miss: Miss,
    kinds: Vec<Kind>,
}

impl<'a> Hunt<'a> {
    /// `None` unless the job on `nodes` failed, and for no node that is named already.
    pub fn open(job: &'a Job, ending: &JobEnding, nodes: &[String], cluster: &Cluster) -> Option<Self> {
        let (whole, _) = check::job::judge(job, ending);
        let miss = match whole.expected.map(|expected| expected.bound) {
            _ if whole.status != Status::Fail || !whole.parts.is_empty() => return None,
            Some(Bound::AtLeast(_)) => Miss::TooLow,
            Some(Bound::AtMost(_)) => Miss::TooHigh,
            _ => Miss::Failure,
        };
        let kind = |nodes: Vec<String>| Kind { search: Search::new(nodes.len()), nodes, endings: Vec::new() };
        Some(Self { job, miss, kinds: kinds(nodes, cluster).into_iter().map(kind).collect() })
    }

    /// For each kind of node, the groups of the next step. With none at all, the search is over.
    pub fn next_groups(&self) -> Vec<Vec<Vec<String>>> {
        let named = |kind: &Kind| {
            let groups = kind.search.next_groups().into_iter();
            groups.map(|group| group.into_iter().map(|node| kind.nodes[node].clone()).collect()).collect_vec()
        };
        self.kinds.iter().map(named).filter(|groups| !groups.is_empty()).collect()
    }

    pub fn learn(&mut self, groups: &[JobGroup]) {
        let scores = groups.iter().map(|group| self.score(&group.ending)).collect_vec();
        for kind in &mut self.kinds {
            let numbers: HashMap<&String, usize> = kind.nodes.iter().zip(0..).collect();
            let own = groups.iter().zip(&scores).filter(|(group, _)| !group.nodes.is_empty()).filter_map(
                |(group, &score)| {
                    let members = group.nodes.iter().map(|node| numbers.get(node).copied()).collect::<Option<_>>()?;
                    Some((Trial { members, score }, group.ending.clone()))
                },
            );
            let (trials, endings): (Vec<_>, Vec<_>) = own.unzip();
            kind.search.steps.extend(Some(trials).filter(|trials| !trials.is_empty()));
            kind.endings.extend(endings);
        }
    }

    fn score(&self, ending: &JobEnding) -> Option<f64> {
        let figures = match ending {
            JobEnding::Inconclusive(_) => return None,
            JobEnding::Succeeded { figures, .. } if !figures.has_wrong_values() => figures,
            _ => return Some(0.0),
        };
        let extremes = || figures.extremes(self.job).filter(|_| figures.not_a_number.is_none());
        Some(match self.miss {
            Miss::Failure => 1.0,
            Miss::TooLow => extremes()?.0.max(f64::MIN_POSITIVE),
            Miss::TooHigh => 1.0 / extremes()?.1.max(f64::EPSILON),
        })
    }

    pub fn culprits(&self) -> Vec<&String> {
        self.kinds.iter().flat_map(|kind| kind.search.culprits().into_iter().map(|it| &kind.nodes[it.node])).collect()
    }

    /// `whole` is the finding about the job on all its nodes. It goes once the job passes without the culprits.
    fn conclude(&self, mut whole: Finding, without: Option<&JobEnding>) -> Vec<Finding> {
        let (culprits, mut findings) = (hostset::fold(self.culprits()), Vec::new());
        let without = without.map(|ending| check::job::judge(self.job, ending).0).filter(|_| !culprits.is_empty());
        let rest =
            without.as_ref().map(|it| format!("; without {culprits}: {}", self.after_name(it))).unwrap_or_default();
        for kind in &self.kinds {
            findings.extend(kind.search.culprits().iter().map(|culprit| self.blame(kind, culprit, &whole, &rest)));
        }
        let sizes = self.kinds.iter().flat_map(|kind| &kind.search.steps).map(|step| step[0].members.len());
        let sizes = sizes.sorted().dedup().join(", ");
        let works = |ending: &JobEnding| self.score(ending) > Some(0.0);
        whole.message += &match () {
            _ if without.is_some_and(|it| it.status == Status::Pass) => return findings,
            _ if !findings.is_empty() || sizes.is_empty() => rest,
            _ if self.kinds.iter().flat_map(|kind| &kind.endings).any(works) => {
                format!("; in groups of {sizes}, no node stood out")
            }
            _ => format!("; it fails in every group of {sizes} too"),
        };
        [vec![whole], findings].concat()
    }

    fn after_name<'f>(&self, finding: &'f Finding) -> &'f str {
        let name = format!("{}: ", printable(self.job.name()));
        finding.message.strip_prefix(&name).unwrap_or(&finding.message)
    }

    fn blame(&self, kind: &Kind, culprit: &Culprit, whole: &Finding, rest: &str) -> Finding {
        let groups = match culprit.group_size {
            1 => format!("in {} by itself", counted(culprit.scores.len(), "run")),
            size => format!("in {} of {size} nodes", counted(culprit.scores.len(), "group")),
        };
        let scores = || culprit.scores.iter().map(|&(_, score)| score);
        let finding = match culprit.scores.iter().find(|(_, score)| *score == 0.0) {
            Some(&(at, _)) => {
                let own = check::job::judge(self.job, &kind.endings[at]).0;
                let message = format!(
                    "{}; this node spoils it {groups}, where others do not: {}",
                    whole.message,
                    self.after_name(&own)
                );
                Finding::of(Code::JobFailingNode, Status::Fail, message + rest)
            }
            None => {
                let unit = whole.observed.as_ref().and_then(|seen| seen.unit.as_deref()).unwrap_or_default();
                let figure =
                    |score: f64| Observed::number(if self.miss == Miss::TooHigh { 1.0 / score } else { score }, unit);
                let (own, usual) = (figure(median(scores()).unwrap_or_default()), figure(culprit.usual));
                let show = |seen: &Observed| format!("{} {unit}", serde_json::json!(seen.value)).trim_end().to_owned();
                let message = format!(
                    "{}; {groups} this node gave {}, where others give {}{rest}",
                    whole.message,
                    show(&own),
                    show(&usual)
                );
                let bound = if self.miss == Miss::TooHigh { Bound::AtMost } else { Bound::AtLeast };
                Finding::of(Code::JobSlowNode, Status::Fail, printable(&message))
                    .seeing(own)
                    .expecting(usual.bound(bound))
            }
        };
        finding.about(self.job.name()).on_node(&kind.nodes[culprit.node])
    }
}

/// The findings about one run of a job. `later` holds the observations that follow it.
pub(super) fn findings(
    job: &Job,
    ending: &JobEnding,
    whole: Finding,
    later: &[Observation],
    cluster: &Cluster,
) -> Vec<Finding> {
    let (mut hunt, mut without) = (None, None);
    for seen in later.iter().take_while(|seen| !matches!(seen, Observation::Job(..))) {
        match seen {
            Observation::JobSearch(nodes) => hunt = Hunt::open(job, ending, nodes, cluster),
            Observation::JobGroups(groups) => hunt.iter_mut().for_each(|hunt| hunt.learn(groups)),
            Observation::JobWithoutCulprits(ending) => without = Some(ending),
            _ => {}
        }
    }
    hunt.map_or_else(|| vec![whole.clone()], |hunt| hunt.conclude(whole.clone(), without))
}

/// Nodes with the same models of card and GPU, of which the plan expects the same. Those of one leaf switch are together.
fn kinds(nodes: &[String], cluster: &Cluster) -> Vec<Vec<String>> {
    let ids: HashMap<&String, NodeId> = cluster.nodes.iter().map(|node| &node.name).zip((0..).map(NodeId)).collect();
    let (mut kinds, ports): (Vec<(_, Vec<_>)>, _) = (Vec::new(), &cluster.inventory.ports);
    for (name, id) in nodes.iter().filter_map(|name| Some((name, *ids.get(name)?))) {
        let cards = cluster.inventory.ports_of(id).map(|port| port.facts(&cluster.nodes).0.chip());
        let gpus = cluster.nodes[id.index()].facts.iter().flat_map(|facts| &facts.gpus).map(|gpu| &*gpu.id);
        let kind = (cards.chain(gpus).sorted().dedup().collect_vec(), &cluster.wanted[id.index()].expect);
        let first_port = Some(ports.partition_point(|port| port.node < id))
            .filter(|&at| ports.get(at).is_some_and(|port| port.node == id));
        let placed = (first_port.and_then(|port| cluster.switches.leaf(port)), id, name);
        match kinds.iter_mut().find(|(other, _)| *other == kind) {
            Some((_, members)) => members.push(placed),
            None => kinds.push((kind, vec![placed])),
        }
    }
    kinds
        .into_iter()
        .map(|(_, members)| members.into_iter().sorted().map(|(.., name)| name.clone()).collect())
        .collect()
}
