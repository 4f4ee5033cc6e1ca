//! What mlxlink prints for a healthy 400 Gb/s optic, for tests to change.

use proptest::test_runner::{Config, RngSeed};
use serde_json::json;

use super::Signal;

const OPERATION: &str = "Operational Info";
const COUNTERS: &str = "Physical Counters and BER Info";
const MODULE: &str = "Module Info";

/// Each is a section, a key and a value.
pub fn fields<'a>(changes: &[(&str, &'a str)]) -> Vec<(&'static str, &'static str, &'a str)> {
    let mut fields = vec![
        (OPERATION, "State", "Active"),
        (OPERATION, "Physical state", "LinkUp"),
        (OPERATION, "Speed", "IB-NDR"),
        (OPERATION, "Width", "4x"),
        (OPERATION, "FEC", "Standard_RS-FEC - (544,514)"),
        ("Troubleshooting Info", "Status Opcode", "0"),
        ("Troubleshooting Info", "Recommendation", "No issue was observed"),
        (COUNTERS, "Time Since Last Clear [Min]", "600.0"),
        (COUNTERS, "Raw Physical Errors Per Lane", "100,200,300,400"),
        (COUNTERS, "Effective Physical Errors", "7"),
        (COUNTERS, "Symbol Errors", "7"),
        (COUNTERS, "Link Down Counter", "2"),
        (COUNTERS, "Link Error Recovery Counter", "0"),
        (MODULE, "Cable Type", "Optical Module (separated)"),
        (MODULE, "Vendor Name", "ACME"),
        (MODULE, "Vendor Part Number", "OSFP-400"),
        (MODULE, "Vendor Serial Number", "SN001"),
        (MODULE, "Transfer Distance [m]", "0.0"),
        (MODULE, "Temperature [C]", "55 [-10..80]"),
        (MODULE, "Voltage [mV]", "3250.5 [2970..3630]"),
        (MODULE, "Bias Current [mA]", "8.1,8.2,8.1,8.3 [6.5..9.5]"),
        (MODULE, "Rx Power Current [dBm]", "1.5,1.6,1.4,1.7 [-8..5]"),
        (MODULE, "Tx Power Current [dBm]", "2,2,2,2 [-6..5]"),
    ];
    for (key, value) in changes {
        fields.iter_mut().find(|field| field.1 == *key).expect("the sample has this key").2 = value;
    }
    fields
}

pub fn json(changes: &[(&str, &str)]) -> String {
    let mut output = json!({});
    for (section, key, value) in fields(changes) {
        let listed = json!({"values": value.split(',').collect::<Vec<_>>()});
        output[section][key] = if key.ends_with("Per Lane") { listed } else { value.into() };
    }
    format!("{:#}", json!({"result": {"output": output}, "status": {"code": 0, "message": "success"}}))
}

pub fn signal(changes: &[(&str, &str)]) -> Signal {
    Signal::from_mlxlink(&json(changes)).unwrap()
}

pub fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
