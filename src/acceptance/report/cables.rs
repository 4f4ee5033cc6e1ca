//! Cable health, in words.

use itertools::Itertools;

use crate::acceptance::judge::judgement::{Judgement, PlugRecord};
use crate::acceptance::model::signal::Label;
use crate::acceptance::plan::{Expect, Plan};
use crate::hosts::hostset;
use crate::stats::Tally;
use crate::text::{counted, printable};
use crate::units::{Gbps, LinkSpec, Span};

/// For a plan that does not say what its links are.
const USUAL_RATES: [Gbps; 2] = [Gbps(200.0), Gbps(400.0)];

/// How long a soak each of the plan's limits needs.
pub fn soaks_needed(plan: &Plan) -> Vec<String> {
    let simulated = plan.simulate.as_ref().map(|simulation| LinkSpec::InfiniBand(simulation.usual_link()));
    let needed = |expect: Expect| {
        let rates = match expect.link.or(simulated) {
            Some(LinkSpec::InfiniBand(link)) => vec![link.nominal_rate()],
            Some(LinkSpec::Ethernet(rate)) => vec![rate],
            None => USUAL_RATES.to_vec(),
        };
        let limit = expect.ber?.0;
        let mut times = rates.iter().map(|&rate| format!("{} at {} Gb/s", Span(limit.time_to_rule_out(rate)), rate.0));
        Some(format!("to show {limit}, soak for {}", times.join(", or ")))
    };
    plan.expectations().filter_map(|expect| needed(expect.over(&plan.expect))).unique().collect()
}

/// Each kind of cable or module, with the ports that have it. Serials would keep them from folding.
pub fn kinds(record: &Judgement) -> String {
    let kind = |end: &'_ PlugRecord| Some(Label { serial: String::new(), ..end.cable.clone()? }.to_string());
    let Tally(kinds) = record.cables.iter().filter_map(|end| Some((kind(end)?, &end.port.as_ref()?.node))).collect();
    let line = |(kind, nodes): &(String, Vec<&String>)| {
        format!("  {}\n", printable(&format!("{kind}: {} of {}", counted(nodes.len(), "port"), hostset::fold(nodes))))
    };
    if kinds.is_empty() { String::new() } else { format!("Cables:\n{}\n", kinds.iter().map(line).join("")) }
}
