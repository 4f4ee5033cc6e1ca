//! One page that holds the whole report, and loads nothing.

mod cables;
mod charts;
mod map;
mod wiring;

use std::io::{self, Write};
use std::time::Duration;

use itertools::Itertools;
use minijinja::Environment;
use minijinja::value::Serde;
use serde_json::{Value, json};

use super::run::{gist, rough};
use super::{Look, fabric, figures, fold, parts, preview, probe, provenance, worklist};
use crate::acceptance::judge::finding::{Finding, Status};
use crate::acceptance::judge::judgement::{Judgement, TestRecord, moment};
use crate::hosts::hostset;
use crate::stats::Tally;
use crate::text::{counted, printable};

const PLAIN: Look = Look { colour: false, width: 120 };

pub fn write(record: &Judgement, out: &mut dyn Write) -> io::Result<()> {
    let folded = fold::alike(&record.findings);
    let (troubles, notes): (Vec<_>, Vec<&Finding>) = folded.iter().partition(|finding| finding.status < Status::Skip);
    let (rows, heading) = (worklist::rows(record), provenance::heading(record));
    let shown = |(label, text): provenance::Line| (label, printable(&text).into_owned());
    let repair = |(found, mended): &(String, Finding)| (found.clone(), finding(mended));
    let (drawings, not_drawn) =
        record.fabric.as_ref().map(|fabric| wiring::drawings(fabric, &rows)).unwrap_or_default();
    let page = json!({
        "style": include_str!("page.css"),
        "script": include_str!("map.js"),
        "simulated": record.simulated,
        "verdict": record.verdict,
        "headline": gist(record),
        "started": moment(record.started),
        "version": printable(&record.version),
        "title": record.plan.title.as_deref().map(printable),
        "heading": heading.into_iter().map(shown).collect_vec(),
        "work_header": worklist::HEADER,
        "work": rows.iter().map(worklist::Row::cells).collect_vec(),
        "work_caveat": worklist::caveat(record),
        "retest": worklist::retest(record),
        "unplaced": provenance::unplaced(record).map(shown),
        "drawings": drawings,
        "not_drawn": not_drawn,
        "mended": provenance::mended(record).iter().map(repair).collect_vec(),
        "last_measured": provenance::last_measured(record),
        "troubles": troubles.into_iter().map(finding).collect_vec(),
        "notes": notes.chunk_by(|a, b| (a.status, a.check) == (b.status, b.check)).map(of_one_check).collect_vec(),
        "figures_header": figures::HEADER,
        "figures": figures::rows(record).map(|(_, cells)| cells).collect_vec(),
        "settings": record.tests.iter().map(settings).collect_vec(),
        "maps": map::all(record),
        "charts": charts::all(record),
        "fabric": record.fabric.as_ref().map(|summary| fabric::summary(summary, PLAIN)),
        "inventory_header": probe::HEADER,
        "inventory": inventory(record),
        "cables_header": cables::HEADER,
        "cables": cables::rows(record),
        "not_tested": record.not_tested.iter().map(|what| printable(what)).collect_vec(),
        "plan": record.plan.to_yaml().lines().map(printable).join("\n"),
    });
    // The name's ending turns on escaping.
    let html = Environment::new().render_named_str("page.html", include_str!("page.html"), Serde(&page));
    out.write_all(html.map_err(io::Error::other)?.as_bytes())
}

fn finding(finding: &Finding) -> Value {
    json!({
        "status": finding.status,
        "check": finding.check,
        "parts": parts::of(finding),
        "message": printable(&finding.message),
        "advice": printable(&finding.advice),
    })
}

fn of_one_check(findings: &[&Finding]) -> Vec<Value> {
    findings.iter().copied().map(finding).collect()
}

fn settings(test: &TestRecord) -> String {
    let (rounds, took) = (counted(test.rounds, "round"), Duration::try_from_secs_f64(test.seconds));
    format!("{}: {}; {rounds} in {}", test.test, preview::describe(test), rough(took.unwrap_or_default()))
}

/// Like nodes are shown once.
fn inventory(record: &Judgement) -> Vec<Value> {
    let views = record.nodes.iter().map(|node| {
        let view = node.facts.as_ref().map(|facts| {
            (printable(&facts.kernel), facts.ports().map(|(device, port)| probe::row(device, port)).collect_vec())
        });
        (view, &node.name)
    });
    let Tally(alike) = views.collect();
    let group = |(view, names): (Option<_>, Vec<&String>)| {
        let (kernel, rows): (Option<_>, Option<_>) = view.unzip();
        json!({"count": names.len(), "nodes": printable(&hostset::fold(names)), "kernel": kernel, "rows": rows})
    };
    alike.into_iter().map(group).collect()
}
