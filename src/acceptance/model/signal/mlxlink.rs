//! Reads what mlxlink or mstlink printed, as JSON or as text. What a version does not print is left unknown.

use std::collections::HashMap;
use std::time::Duration;

use itertools::Itertools;
use serde_json::Value;

use super::{Diagnosis, Gauge, Label, Module, Quantity, Signal, Totals, Trouble};
use crate::units::{Gbps, PcieLink, Speed};

const GAUGES: [(&str, Quantity); 5] = [
    ("Rx Power Current [dBm]", Quantity::ReceivedLight),
    ("Tx Power Current [dBm]", Quantity::SentLight),
    ("Bias Current [mA]", Quantity::LaserCurrent),
    ("Temperature [C]", Quantity::Temperature),
    ("Voltage [mV]", Quantity::Voltage),
];

impl Signal {
    /// `None` when the text shows neither a link nor a PCIe slot. An error beside good sections does no harm.
    pub fn from_mlxlink(printed: &str) -> Option<Self> {
        let printed = console::strip_ansi_codes(printed);
        let fields = Fields::of_json(&printed).unwrap_or_else(|| Fields::of_text(&printed));
        let lanes = fields.text("Width").and_then(lanes).filter(|&lanes| lanes > 0);
        let speed = fields.text("Speed");
        let signal = Self {
            // `Physical state` reads the same on live links and dead ones.
            is_up: fields.text("State").map(|state| state.eq_ignore_ascii_case("Active")),
            rate: speed.and_then(|speed| rate(speed, lanes)),
            speed: speed.map(str::to_owned),
            lanes,
            retransmits: fields.text("FEC").is_some_and(|name| name.contains("PLR")),
            diagnosis: fields.diagnosis(),
            totals: fields.totals(),
            module: fields.module(),
            pcie: fields.pcie(),
        };
        (signal.is_up.is_some() || signal.pcie.is_some()).then_some(signal)
    }
}

/// Each value by its key. The keys that are used are in one section each, and a list is joined by commas.
struct Fields(HashMap<String, String>);

/// Versions differ in the spaces inside a key.
fn squeezed(key: &str) -> String {
    key.replace(char::is_whitespace, "").to_lowercase()
}

impl Fields {
    /// Warnings may come before and after the document.
    fn of_json(printed: &str) -> Option<Self> {
        let output = printed.match_indices('{').take(16).find_map(|(start, _)| {
            let mut document: Value = serde_json::Deserializer::from_str(&printed[start..]).into_iter().next()?.ok()?;
            document.pointer_mut("/result/output").map(Value::take)
        })?;
        let plain = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let field = |(key, value): (&String, &Value)| match value.get("values").unwrap_or(value) {
            Value::Array(values) => (squeezed(key), values.iter().map(plain).join(",")),
            value => (squeezed(key), plain(value)),
        };
        Some(Self(output.as_object()?.values().filter_map(Value::as_object).flatten().map(field).collect()))
    }

    fn of_text(printed: &str) -> Self {
        let fields = printed.trim_start_matches('\u{feff}').split(['\n', '\r']).filter_map(|line| line.split_once(':'));
        Self(fields.map(|(key, value)| (squeezed(key), value.to_owned())).collect())
    }

    fn text(&self, key: &str) -> Option<&str> {
        Some(self.0.get(&squeezed(key))?.trim()).filter(|text| !["", "N/A", "null"].contains(text))
    }

    fn count(&self, key: &str) -> Option<u64> {
        self.text(key)?.parse().ok()
    }

    fn diagnosis(&self) -> Option<Diagnosis> {
        let opcode = self.count("Status Opcode")?;
        let words = self.text("Recommendation").map(|words| format!(": {}", words.trim_end_matches('.')));
        let quote = format!("opcode {opcode}{}", words.unwrap_or_default());
        Some(Diagnosis { trouble: Trouble::of_opcode(opcode)?, quote })
    }

    fn totals(&self) -> Totals {
        let minutes = self.text("Time Since Last Clear [Min]").and_then(number);
        let raw = self.text("Raw Physical Errors Per Lane").into_iter().flat_map(|counts| counts.split(','));
        let raw = raw.map(str::trim).filter(|&count| count != "N/A").map(str::parse);
        Totals {
            since_clear: minutes.and_then(|minutes| Duration::try_from_secs_f64(minutes * 60.0).ok()),
            raw: raw.try_collect().unwrap_or_default(),
            effective: self.count("Effective Physical Errors"),
            symbol: self.count("Symbol Errors"),
            link_downs: self.count("Link Down Counter"),
            recoveries: self.count("Link Error Recovery Counter"),
        }
    }

    fn module(&self) -> Option<Module> {
        let text = |key| self.text(key).unwrap_or_default().to_owned();
        let label = Label {
            vendor: text("Vendor Name"),
            part_number: text("Vendor Part Number"),
            serial: text("Vendor Serial Number"),
            metres: self.text("Transfer Distance [m]").and_then(number).filter(|&metres| metres > 0.0),
        };
        // Passive copper claims to be monitored, and reads zero throughout.
        let is_passive = text("Cable Type").to_lowercase().contains("passive");
        let gauges = GAUGES.iter().filter(|_| !is_passive).filter_map(|&(key, what)| gauge(what, self.text(key)?));
        Some(Module { label, is_passive, gauges: gauges.collect() }).filter(|module| *module != Module::default())
    }

    /// From `32G-Gen 5 (32G-Gen 5)` and `8X (16X)`.
    fn pcie(&self) -> Option<[PcieLink; 2]> {
        let both = |key| self.text(key)?.trim_end_matches(')').split_once('(');
        let (speeds, widths) = (both("Link Speed Active (Enabled)")?, both("Link Width Active (Enabled)")?);
        let link = |speed: &str, width| PcieLink::new(speed.split_once("Gen")?.1.trim().parse().ok()?, lanes(width)?);
        Some([link(speeds.0, widths.0)?, link(speeds.1, widths.1)?])
    }
}

fn number(text: &str) -> Option<f64> {
    text.trim().parse().ok().filter(|number: &f64| number.is_finite())
}

fn lanes(width: &str) -> Option<u8> {
    width.trim().trim_end_matches(['x', 'X']).parse().ok()
}

/// `IB-HDR` names a lane's speed, and `100GbE` or `400G` the link's.
fn rate(speed: &str, lanes: Option<u8>) -> Option<Gbps> {
    match speed.strip_prefix("IB-") {
        Some(name) => Some(name.parse::<Speed>().ok()?.lane_nominal_rate() * f64::from(lanes?)),
        None => number(speed.split_once('G')?.0).filter(|&rate| rate > 0.0).map(Gbps),
    }
}

/// From `3.583,3.253 [-9.914..6.999]`. A module that does not measure it has no range.
fn gauge(quantity: Quantity, text: &str) -> Option<Gauge> {
    let (values, limits) = text.split_once('[').unwrap_or((text, ""));
    let limits = limits.trim_end_matches(']').split_once("..").and_then(|(low, high)| number(low).zip(number(high)));
    let values = values.split(',').map(number).collect::<Option<_>>()?;
    limits.is_none_or(|(low, high)| low < high).then_some(Gauge { quantity, values, limits: limits.map(Into::into) })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::super::samples;
    use super::*;

    #[test]
    fn json_and_coloured_text_give_the_same_signal() {
        let signal = samples::signal(&[]);
        assert_eq!((signal.is_up, signal.line_rate()), (Some(true), Some(Gbps(425.0))));
        assert_eq!((&signal.totals.raw[..], signal.totals.symbol), (&[100, 200, 300, 400][..], Some(7)));
        assert_eq!(signal.module.as_ref().unwrap().label.to_string(), "ACME OSFP-400, serial SN001");

        let lines =
            samples::fields(&[]).into_iter().map(|(_, key, value)| format!("{key:40}: \x1b[32m{value} \x1b[0m"));
        assert_eq!(Signal::from_mlxlink(&format!("\u{feff}{}", lines.format("\r\n"))).as_ref(), Some(&signal));
        let among_warnings = format!("-W- {{old}} firmware\n{}\n-E- no histogram\n", samples::json(&[]));
        assert_eq!(Signal::from_mlxlink(&among_warnings), Some(signal));
    }

    #[test]
    fn every_spelling_of_a_speed_gives_its_rate() {
        for (speed, width, rate) in [("IB-HDR", "2x", 106.25), ("100GbE", "4x", 103.125), ("800G", "8x", 850.0)] {
            assert_eq!(samples::signal(&[("Speed", speed), ("Width", width)]).line_rate(), Some(Gbps(rate)));
        }
        assert_eq!(samples::signal(&[("Speed", "IB-GDR")]).rate, None);
    }

    #[test]
    fn what_is_not_a_reading_gives_none() {
        let cut_short = &samples::json(&[])[..300];
        for text in ["", "-E- Failed to open device: No such device", r#"{"result": {"output": null}}"#, cut_short] {
            assert_eq!(Signal::from_mlxlink(text), None, "{text}");
        }
    }

    proptest! {
        #![proptest_config(samples::seeded())]

        #[test]
        fn an_odd_value_costs_only_itself(field in 1..samples::fields(&[]).len(), value in r"[-0-9eN/A.,\[\] xG]{0,24}") {
            let signal = samples::signal(&[(samples::fields(&[])[field].1, &value)]);
            prop_assert_eq!(signal.is_up, Some(true));
        }
    }
}
