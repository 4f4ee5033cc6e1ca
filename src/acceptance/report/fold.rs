//! A judgement has one finding for each part. People read like ones as one.

use itertools::Itertools;

use crate::acceptance::judge::finding::{Finding, PartKind};
use crate::hosts::hostset::natural_cmp;
use crate::stats::grouped;

/// Joins the like ports of each node, and then the findings that differ only in their parts. The worst come first.
pub fn alike<'a>(findings: impl IntoIterator<Item = &'a Finding>) -> Vec<Finding> {
    let kind = |finding: &Finding| (finding.status, finding.check, finding.code, finding.waived);
    // Alternatives would no longer be alternatives among other parts.
    let (apart, rest): (Vec<_>, Vec<_>) = findings.into_iter().partition(|finding| finding.one_of);
    let by_node = grouped(rest.into_iter().map(|finding| {
        let (label, trouble) = without_label(finding);
        ((kind(finding), label.and(finding.nodes.first()), trouble), (label, finding))
    }));
    let of_nodes = by_node.into_iter().map(|((.., trouble), ports)| {
        let labels =
            ports.iter().filter_map(|(label, _)| *label).sorted_by(|a, b| natural_cmp(a, b)).dedup().join(", ");
        let mut joined = Finding::joined(&ports.iter().map(|(_, finding)| *finding).collect_vec());
        joined.message = if labels.is_empty() { trouble.to_owned() } else { format!("{labels}: {trouble}") };
        joined
    });
    let of_nodes = of_nodes.collect_vec();
    let by_message = grouped(of_nodes.iter().map(|finding| ((kind(finding), &finding.message), finding)));
    let mut folded =
        by_message.values().map(|same| Finding::joined(same)).chain(apart.into_iter().cloned()).collect_vec();
    folded.sort_by(|a, b| {
        let by_part = || natural_cmp(first_name(a), first_name(b));
        (a.status, is_about_pairs(a), a.check).cmp(&(b.status, is_about_pairs(b), b.check)).then_with(by_part)
    });
    folded
}

/// It names nothing to mend, and so comes after those that do.
fn is_about_pairs(finding: &Finding) -> bool {
    finding.nodes.is_empty() && finding.parts.iter().all(|part| part.kind == PartKind::Path)
}

fn first_name(finding: &Finding) -> &str {
    finding.parts.first().map(|part| &part.id).or(finding.nodes.first()).map_or("", String::as_str)
}

/// The label of the port that a message starts with, as in `mlx5_0: no link`, and the rest of it.
fn without_label(finding: &Finding) -> (Option<&str>, &str) {
    match (&finding.ports[..], finding.message.split_once(": ")) {
        ([port], Some((label, rest))) if label == port.device || label == port.local().to_string() => {
            (Some(label), rest)
        }
        _ => (None, &finding.message),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;
    use crate::acceptance::judge::finding::Part;
    use crate::acceptance::report::parts;
    use crate::hosts::node::PortName;

    fn shown(findings: &[Finding]) -> Vec<String> {
        alike(findings).iter().map(|f| format!("{} | {} | {}", parts::of(f).join(", "), f.message, f.advice)).collect()
    }

    fn down(node: &str, device: &str, advice: &str) -> Finding {
        let port = PortName { node: node.into(), device: device.into(), port: 1 };
        let finding = json!({
            "check": "device", "status": "fail", "nodes": [node], "parts": [Part::port(&port)], "ports": [port],
            "message": format!("{device}: no link"), "advice": advice,
        });
        from_value(finding).unwrap()
    }

    #[test]
    fn like_ports_fold_within_a_node_and_then_across_nodes() {
        let all = [("n1", "mlx5_0"), ("n1", "mlx5_1"), ("n2", "mlx5_1"), ("n2", "mlx5_0"), ("n10", "mlx5_1")];
        assert_eq!(
            shown(&all.map(|(node, device)| down(node, device, "reseat it"))),
            [
                "port n[1-2]/mlx5_[0-1]:1 | mlx5_0, mlx5_1: no link | reseat it",
                "port n10/mlx5_1:1 | mlx5_1: no link | reseat it"
            ]
        );
    }

    #[test]
    fn where_each_cable_goes_does_not_keep_ports_apart() {
        let all = ["n1", "n2"].map(|node| down(node, "mlx5_0", &format!("reseat it; {node} is on leaf1")));
        assert_eq!(shown(&all), ["port n[1-2]/mlx5_0:1 | mlx5_0: no link | reseat it; n1 is on leaf1; n2 is on leaf1"]);
    }

    #[test]
    fn alternatives_are_never_folded() {
        let either = |names: [&str; 2]| {
            let finding = json!({
                "check": "path", "status": "fail", "nodes": [], "parts": names.map(Part::switch), "one_of": true,
                "message": "slow",
            });
            from_value(finding).unwrap()
        };
        let all = [either(["a", "b"]), either(["c", "d"])];
        assert_eq!(shown(&all), ["switch a, or switch b | slow | ", "switch c, or switch d | slow | "]);
    }
}
