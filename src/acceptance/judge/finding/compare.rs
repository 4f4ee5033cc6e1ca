//! How the findings of different runs, and their parts, relate to each other.

use std::collections::HashSet;

use super::{Code, Finding, Part, PartKind, Status};
use crate::hosts::hostset;

impl Code {
    pub(crate) fn named(name: &str) -> Option<Self> {
        serde_json::from_value(name.into()).ok()
    }

    /// What follows the dot, such as `slow`.
    pub(crate) fn symptom(self) -> String {
        self.to_string().rsplit('.').next().unwrap_or_default().to_owned()
    }

    pub(crate) fn is_change(self) -> bool {
        matches!(self, Self::NodeChanged | Self::PortFlapped)
    }

    pub(crate) fn is_gone(self) -> bool {
        matches!(self, Self::NodeGone | Self::PortGone | Self::TestGone)
    }
}

impl Finding {
    /// A failure, whether or not it was waived.
    pub(crate) fn is_fault(&self) -> bool {
        self.status == Status::Fail || self.waived
    }
}

impl Part {
    /// The nodes behind an uplink.
    pub(crate) fn group(&self) -> Option<HashSet<String>> {
        (self.kind == PartKind::Uplink).then(|| Some(hostset::expand(&self.id).ok()?.into_iter().collect()))?
    }

    /// The two ends of a path or a cable.
    pub(crate) fn ends(&self) -> Option<[&str; 2]> {
        let separator = match self.kind {
            PartKind::Path => '>',
            PartKind::Cable => '~',
            _ => return None,
        };
        self.id.split_once(separator).map(Into::into)
    }

    /// Whether a fault of this part takes in one of `other`, as a node's does its port's.
    pub(crate) fn includes(&self, other: &Self) -> bool {
        let ends = |kind| other.ends().filter(|_| other.kind == kind).into_iter().flatten();
        let path_nodes = || ends(PartKind::Path).filter_map(|end| end.split('/').next());
        match (self.kind, self.group()) {
            _ if self == other => true,
            (PartKind::Node, _) => other.owner().into_iter().chain(path_nodes()).any(|node| node == self.id),
            (PartKind::Port, _) => ends(PartKind::Path).any(|end| end == self.id),
            (PartKind::Switch, _) => ends(PartKind::Cable).any(|end| end.rsplit_once(':').unzip().0 == Some(&self.id)),
            (_, Some(group)) => match other.group() {
                Some(other) => is_same_group(&group, &other),
                None => path_nodes().filter(|&node| group.contains(node)).count() == 1,
            },
            _ => false,
        }
    }
}

/// Whether both are the nodes of one switch, of which a few may have been down when either list was made.
pub(crate) fn is_same_group(a: &HashSet<String>, b: &HashSet<String>) -> bool {
    let (common, all) = (a.intersection(b).count(), a.union(b).count());
    common > 0 && (2 * common > all || all == common + 1)
}
