//! Slurm's `topology.conf`, which says which switch each node is under and nothing about cables.

use std::collections::BTreeMap;

use super::{ReadError, numbered_lines};
use crate::hosts::hostset::{self, MAX_NAMES, Steps};

const LONGEST_SWITCH_NAME: usize = 255;

/// The leaf switch or block of each node. A node under several keeps the first.
pub fn leaves(text: &str) -> Result<BTreeMap<String, String>, ReadError> {
    let mut leaves = BTreeMap::new();
    let (mut entry, mut room) = (String::new(), MAX_NAMES);
    for (number, line) in numbered_lines(text) {
        let line = line.split('#').next().unwrap_or_default().trim_end();
        entry += line.trim_end_matches('\\');
        if line.ends_with('\\') {
            continue;
        }
        let problem = |problem: String| ReadError(format!("line {number}: {problem}"));
        let words = std::mem::take(&mut entry).split('=').map(str::trim).collect::<Vec<_>>().join("=");
        let value = |key: &str| {
            let mut settings = words.split_whitespace().filter_map(|word| word.split_once('='));
            settings.find(|(name, _)| name.eq_ignore_ascii_case(key)).map(|(_, value)| value.trim_matches('"'))
        };
        let Some(nodes) = value("Nodes") else { continue };
        if let Some(stray) = words.split_whitespace().find(|word| !word.contains('=')) {
            return Err(problem(format!("\"{stray}\" belongs to no key; write names and lists without spaces")));
        }
        let leaf = value("SwitchName").or(value("BlockName"));
        let leaf = leaf.ok_or_else(|| problem("Nodes needs a SwitchName or a BlockName".to_owned()))?;
        if leaf.len() > LONGEST_SWITCH_NAME {
            return Err(problem(format!("a switch's name may be at most {LONGEST_SWITCH_NAME} bytes")));
        }
        let nodes = hostset::expand_with(nodes, Steps::Allowed, room).map_err(|error| problem(error.to_string()))?;
        room -= nodes.len();
        for node in nodes {
            leaves.entry(node).or_insert_with(|| leaf.to_owned());
        }
    }
    if leaves.is_empty() {
        return Err(ReadError("names no nodes; expected lines such as SwitchName=leaf1 Nodes=node[01-16]".to_owned()));
    }
    Ok(leaves)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_trees_and_blocks() {
        let text = "# hall 1\rSwitchName=top Switches=s[1-2]\r\nswitchname = s1 \\\r\n nodes=n[1-2] LinkSpeed=1 # rack\r\n\
                    BlockName=b1 Nodes=\"n3,n1\"\nBlockSizes=8,16\n";
        let found: Vec<_> = leaves(text).unwrap().iter().map(|(node, leaf)| format!("{node}:{leaf}")).collect();
        assert_eq!(found, ["n1:s1", "n2:s1", "n3:b1"]);
    }

    #[test]
    fn mistakes_are_refused_with_their_line() {
        assert!(leaves("\nSwitchName=s1 Nodes=n[1-\n").unwrap_err().0.starts_with("line 2: "));
        assert!(leaves("SwitchName=s1 Nodes=n1, n2").unwrap_err().0.starts_with("line 1: \"n2\" belongs to no key"));
        let too_many = format!("SwitchName=a Nodes=a[1-2]\nSwitchName=b Nodes=b[2-{MAX_NAMES}]\n");
        assert!(leaves(&too_many).unwrap_err().0.starts_with("line 2: "));
        assert!(leaves(&format!("SwitchName={} Nodes=n1", "s".repeat(256))).unwrap_err().0.contains("255 bytes"));
        assert!(leaves("NodeName=n1 CPUs=4\n").unwrap_err().0.starts_with("names no nodes"));
    }
}
