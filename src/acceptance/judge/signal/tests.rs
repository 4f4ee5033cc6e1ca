use std::time::Duration;

use super::*;
use crate::acceptance::model::signal::samples::signal;
use crate::acceptance::plan::PlannedBer;
use crate::acceptance::record::signal::DriverStatistics;
use crate::units::Ber;

const RAW: &str = "Raw Physical Errors Per Lane";
const EFFECTIVE: &str = "Effective Physical Errors";
const SYMBOL: &str = "Symbol Errors";
const MINUTES: &str = "Time Since Last Clear [Min]";
const LIGHT: &str = "Rx Power Current [dBm]";

type Changes<'a> = &'a [(&'a str, &'a str)];

fn kinds(findings: impl IntoIterator<Item = Finding>) -> String {
    findings.into_iter().map(|finding| format!("{} {}", finding.status, finding.code)).join(", ")
}

/// The findings when a link of `kind` has the sample's counts, and so many seconds `later` these.
fn judged(kind: Changes<'_>, seconds: u64, later: Changes<'_>, expect: &Expect) -> String {
    let after = signal(&[kind, later].concat());
    let interval = Interval::between(&signal(kind), &after, Some(Duration::from_secs(seconds))).unwrap();
    kinds(rules::errors(&after, &interval, expect).into_iter().chain(rules::flaps(&interval)))
}

#[test]
fn only_the_intervals_own_errors_count() {
    let ndr = |seconds, later| judged(&[], seconds, later, &Expect::default());
    assert_eq!(ndr(10, &[]), "");
    assert_eq!(ndr(10, &[(SYMBOL, "8")]), "fail signal.uncorrected");
    assert_eq!(ndr(10, &[(EFFECTIVE, "8")]), "fail signal.uncorrected");
    assert_eq!(ndr(600, &[(SYMBOL, "8")]), "warn signal.uncorrected");
    assert_eq!(ndr(86_400, &[(SYMBOL, "8")]), "");
    assert_eq!(ndr(10, &[(RAW, "400000,200,300,400")]), "");
    assert_eq!(ndr(10, &[(RAW, "500000,200,300,400")]), "warn signal.raw");
    assert_eq!(ndr(10, &[(RAW, "50000000,200,300,400")]), "fail signal.raw");
    assert_eq!(ndr(10, &[("Link Down Counter", "3")]), "fail link.flapped");
    assert_eq!(ndr(10, &[("Link Error Recovery Counter", "1")]), "fail link.errors");
}

#[test]
fn each_kind_of_link_has_its_own_limits_and_the_plan_overrides_them() {
    let (usual, resending, edr) =
        (&Expect::default(), &[("FEC", "LL_RS_FEC_PLR -(272,257+1)")], &[("Speed", "IB-EDR")]);
    assert_eq!(judged(resending, 10, &[(EFFECTIVE, "20")], usual), "");
    assert_eq!(judged(resending, 10, &[(EFFECTIVE, "100")], usual), "fail signal.resent");
    assert_eq!(judged(resending, 10, &[(SYMBOL, "8")], usual), "fail signal.uncorrected");
    assert_eq!(judged(edr, 2, &[(EFFECTIVE, "8")], usual), "warn signal.uncorrected");
    assert_eq!(judged(edr, 2, &[(EFFECTIVE, "30")], usual), "fail signal.uncorrected");
    assert_eq!(judged(&[("Speed", "IB-GDR")], 2, &[(SYMBOL, "30")], usual), "warn signal.uncorrected");

    let strict = Expect { ber: Some(PlannedBer(Ber(1e-15))), raw_ber: Some(PlannedBer(Ber(1e-8))), ..usual.clone() };
    let later = [(SYMBOL, "8"), (RAW, "9000000,200,300,400")];
    assert_eq!(judged(&[], 600, &later, &strict), "fail signal.uncorrected, fail signal.raw");
}

#[test]
fn the_tools_own_minutes_serve_where_there_is_no_other_clock() {
    let after = signal(&[(MINUTES, "610.0"), (RAW, "100,200,300,255400")]);
    assert_eq!(Interval::between(&signal(&[]), &after, None).unwrap().raw_ber().unwrap().to_string(), "1e-9");
    assert_eq!(Interval::since_clear(&signal(&[])).unwrap().rules_out().unwrap().to_string(), "8.6e-16");
    assert_eq!(Interval::between(&signal(&[("Vendor Serial Number", "SN002")]), &after, None), None);
}

#[test]
fn clearing_the_counters_hides_neither_new_errors_nor_the_link_going_down() {
    let cleared =
        signal(&[(MINUTES, "0.1"), (RAW, "1,1,1,1"), (EFFECTIVE, "5"), (SYMBOL, "5"), ("Link Down Counter", "3")]);
    let signals = vec![(Duration::ZERO, signal(&[])), (Duration::from_secs(20), cleared.clone())];
    let Counted { interval, is_partial } = Watch { signals, fresh: 2, ..Watch::default() }.counted().unwrap();
    let findings = rules::errors(&cleared, &interval, &Expect::default()).into_iter().chain(rules::flaps(&interval));
    assert_eq!((kinds(findings).as_str(), is_partial), ("fail signal.uncorrected, fail link.flapped", true));
}

#[test]
fn errors_from_before_a_resume_still_count() {
    let later = || signal(&[(SYMBOL, "9")]);
    let signals =
        [(0, signal(&[])), (50, later()), (60, later())].map(|(at, signal)| (Duration::from_secs(at), signal));
    let counted = Watch { signals: signals.into(), fresh: 2, ..Watch::default() }.counted().unwrap();
    assert_eq!((counted.interval.lost(), counted.interval.length.as_secs()), (Some(2), 60));
}

#[test]
fn optics_are_held_to_their_own_limits_where_they_are_lit() {
    let optics = |changes| kinds(rules::hardware(&signal(changes)));
    let one_dark = (LIGHT, "1.5,1.6,-40,1.7 [-8..5]");
    assert_eq!(optics(&[]), "");
    assert_eq!(optics(&[(LIGHT, "1,1,1,6 [-8..5]")]), "fail optic.received-light");
    assert_eq!(optics(&[("Temperature [C]", "83 [-10..80]")]), "fail optic.temperature");
    assert_eq!(optics(&[("Bias Current [mA]", "0,0,0,0 [0..0]")]), "");
    let in_context = |other| kinds(rules::hardware(&signal(&[one_dark, other])));
    assert_eq!(in_context(("Width", "4x")), "fail optic.received-light");
    for innocent in [("Width", "2x"), ("State", "Polling"), ("Cable Type", "Passive copper cable")] {
        assert_eq!(in_context(innocent), "", "{innocent:?}");
    }
}

#[test]
fn an_opcode_is_put_in_plain_words_and_quoted() {
    let said = |state, opcode| {
        let changes = [("State", state), ("Status Opcode", opcode), ("Recommendation", "Its own words.")];
        rules::state(&signal(&changes)).map(|finding| finding.message)
    };
    let causes = [("1", "shut by command"), ("57", "no signal"), ("1024", "unplugged"), ("1025", "not supported")];
    for (opcode, cause) in causes {
        let said = said("Polling", opcode).unwrap();
        assert!(said.contains(cause) && said.ends_with(&format!("(opcode {opcode}: Its own words)")), "{said}");
    }
    assert!(said("Active", "25").unwrap().starts_with("the link is up at IB-NDR, but the cable does not suit"));
    assert_eq!((said("Active", "0"), said("Active", "1023")), (None, None));
}

#[test]
fn a_drivers_statistics_meet_the_same_rules() {
    let driver = |corrected, lost| DriverStatistics {
        has_link: Some(true),
        megabits: Some(200_000),
        corrected_bits: vec![corrected, 0, 0],
        uncorrectable_blocks: vec![lost],
        ..Default::default()
    };
    let [before, after] = [driver(5, 9), driver(42_500_005, 11)].each_ref().map(Signal::from);
    let interval = Interval::between(&before, &after, Some(Duration::from_secs(10))).unwrap();
    assert_eq!(interval.raw_ber(), Some(Ber(2e-5)));
    assert_eq!(kinds(rules::errors(&after, &interval, &Expect::default())), "fail signal.uncorrected, fail signal.raw");
    let down = DriverStatistics { has_link: Some(false), extended_state: Some(4), ..Default::default() };
    assert!(rules::state(&Signal::from(&down)).unwrap().message.contains("unplugged"));
}
