//! The cables' raw error rates as a chart, and their inventory as a table.

use itertools::Itertools;

use super::charts::Chart;
use crate::acceptance::judge::judgement::{Judgement, PlugRecord};
use crate::acceptance::judge::signal::rules::raw_limit;
use crate::stats::grouped;
use crate::text::{counted, printable, some_of};
use crate::units::Ber;

const BINS_PER_DECADE: f64 = 4.0;
const MOST_TICKS: usize = 6;

pub const HEADER: [&str; 8] =
    ["At", "Vendor", "Part number", "Serial", "Length", "Raw error rate", "Errors after correction", "Least light"];

/// Both scales are logarithmic, so that one bad link among thousands shows, and far from the rest.
pub fn chart(record: &Judgement) -> Option<Chart> {
    let rates = record.cables.iter().filter_map(|end| Some((end, end.raw_ber?))).collect_vec();
    let &(worst, highest) = rates.iter().max_by(|a, b| a.1.0.total_cmp(&b.1.0))?;
    let limit = raw_limit(&record.plan.expect);
    let powers = rates.iter().map(|(_, rate)| rate.0).filter(|&rate| rate > 0.0).chain([limit.0]).map(f64::log10);
    let (least, most) = powers.minmax().into_option()?;
    // The first decade is kept for links with no errors.
    let (low, high) = (least.floor() - 1.0, most.floor() + 1.0);
    let x = |power: f64| ((power - low) / (high - low) * 1e4).round() / 1e2;
    let bin = |rate: Ber| ((rate.0.log10().max(low) - low) * BINS_PER_DECADE) as usize;
    let bins = grouped(rates.iter().map(|&(end, rate)| (bin(rate), (end, rate))));

    let tallest = bins.values().map(Vec::len).max()?;
    let height = |count: usize| (count as f64).log10() + 0.3;
    let y = |count| 100.0 - (height(count) / height(tallest) * 95.0).round();
    let bar = |(&bin, ends): (&usize, &Vec<(&PlugRecord, Ber)>)| {
        let names = some_of(ends.iter().map(|(end, rate)| format!("{} ({rate})", printable(&end.at))));
        let (left, width) = (x(low + bin as f64 / BINS_PER_DECADE), x(low + 0.9 / BINS_PER_DECADE));
        (left, width, y(ends.len()), format!("{}: {names}", counted(ends.len(), "link end")))
    };
    let decades = (low as i32..=high as i32).step_by(((high - low) as usize).div_ceil(MOST_TICKS));
    let tick = |power: i32| (x(power.into()), if power == low as i32 { "0".to_owned() } else { format!("1e{power}") });
    let outlier = (highest.0 > 0.0).then(|| format!("; the highest is {highest}, at {}", printable(&worst.at)));
    let counts = (0..=tallest.ilog10()).map(|power| 10_usize.pow(power));
    Some(Chart {
        title: format!("Link ends at each raw bit error rate{}", outlier.unwrap_or_default()),
        x_ticks: decades.map(tick).collect(),
        y_ticks: counts.map(|count| (y(count), count.to_string())).collect(),
        bars: bins.iter().map(bar).collect(),
        rules: vec![(x(limit.0.log10()), "limit")],
        ..Chart::default()
    })
}

/// The two ends of each cable follow each other.
pub fn rows(record: &Judgement) -> Vec<[String; 8]> {
    let row = |end: &PlugRecord| {
        let label = end.cable.clone().unwrap_or_default();
        let light = end.received_dbm.iter().min_by(|a, b| a.0.total_cmp(&b.0));
        [
            Some(end.at.clone()),
            Some(label.vendor),
            Some(label.part_number),
            Some(label.serial),
            label.metres.map(|metres| format!("{metres} m")),
            end.raw_ber.map(|rate| rate.to_string()),
            end.errors.map(|errors| errors.to_string()),
            light.map(ToString::to_string),
        ]
        .map(|cell| printable(cell.as_deref().filter(|text| !text.is_empty()).unwrap_or("-")).into_owned())
    };
    let by_cable = |a: &&PlugRecord, b: &&PlugRecord| {
        a.part.kind.cmp(&b.part.kind).then_with(|| crate::hosts::hostset::natural_cmp(&a.part.id, &b.part.id))
    };
    record.cables.iter().sorted_by(by_cable).map(row).collect()
}
