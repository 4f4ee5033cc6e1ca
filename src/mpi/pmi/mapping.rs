//! `PMI_process_mapping`, which tells a library which ranks share a node.

use itertools::Itertools;

use crate::hosts::node::NodeId;

/// `(vector,(first node,node count,ranks per node),...)`. Libraries repeat a pattern that is shorter than the job.
pub fn process_mapping(node_of: &[NodeId]) -> String {
    let mut blocks: Vec<(u32, u32, usize)> = Vec::new();
    for (ranks, node) in shortest_pattern(node_of).iter().dedup_with_count() {
        match blocks.last_mut() {
            Some((first, nodes, each)) if *first + *nodes == node.0 && *each == ranks => *nodes += 1,
            _ => blocks.push((node.0, 1, ranks)),
        }
    }
    format!("(vector,{})", blocks.iter().map(|(first, nodes, each)| format!("({first},{nodes},{each})")).join(","))
}

/// The ranks up to the first return to the first node, if the rest only repeat them.
fn shortest_pattern(node_of: &[NodeId]) -> &[NodeId] {
    let returns = (1..node_of.len()).find(|&rank| node_of[rank] == node_of[0] && node_of[rank - 1] != node_of[0]);
    match returns {
        Some(period) if node_of.starts_with(&node_of[period..]) => &node_of[..period],
        _ => node_of,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_join_and_cycles_are_given_once() {
        let mapping = |nodes: &[u32]| process_mapping(&nodes.iter().copied().map(NodeId).collect_vec());
        assert_eq!(mapping(&[0, 0, 1, 1]), "(vector,(0,2,2))");
        assert_eq!(mapping(&[0, 0, 0, 1]), "(vector,(0,1,3),(1,1,1))");
        assert_eq!(mapping(&[0, 1, 2, 0, 1, 2, 0]), "(vector,(0,3,1))");
        assert_eq!(mapping(&[0, 1, 2, 0, 2, 0]), "(vector,(0,3,1),(0,1,1),(2,1,1),(0,1,1))");
    }
}
