//! A ceiling's arithmetic, one line at a time.

use serde::Serialize;

use super::{
    CAUTIOUS_PAYLOAD, Ceiling, Limit, data_rate, packet_overhead, pcie_data_rate, pcie_encoding, pcie_overhead,
};
use crate::units::{Gbps, Link, LinkSpec, PcieLink, Speed};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Step {
    pub part: Limit,
    pub what: String,
    /// What is left after this step.
    pub gbps: Gbps,
}

impl Ceiling {
    pub fn steps(&self) -> Vec<Step> {
        let mut link = match self.link {
            LinkSpec::InfiniBand(link) => infiniband_lanes(link).to_vec(),
            LinkSpec::Ethernet(_) => vec![(format!("{} carries", self.link), data_rate(self.link))],
        };
        let packets = format!("{} bytes around each packet of {}", packet_overhead(self.link), self.mtu);
        link.push((packets, self.link_rate()));
        let pcie = self.pcie.into_iter().flat_map(|pcie| self.pcie_steps(pcie));
        let step = |part| move |(what, gbps)| Step { part, what, gbps };
        link.into_iter().map(step(Limit::Link)).chain(pcie.map(step(Limit::Pcie))).collect()
    }

    fn pcie_steps(&self, link: PcieLink) -> [(String, Gbps); 3] {
        let (data, sent) = pcie_encoding(link);
        let payload = self.payload.map_or(format!("{CAUTIOUS_PAYLOAD} (assumed)"), |bytes| bytes.to_string());
        let signalled = Gbps(link.gigatransfers() * f64::from(link.lanes()));
        [
            (format!("{link} signals {} x {} GT/s", link.lanes(), link.gigatransfers()), signalled),
            (format!("{data}b/{sent}b encoding"), pcie_data_rate(link)),
            (format!("{} bytes around each payload of {payload}", pcie_overhead(link)), self.through(link)),
        ]
    }
}

fn infiniband_lanes(link: Link) -> [(String, Gbps); 2] {
    let (encoding, sent_per_data_bit) = match link.speed {
        Speed::Sdr | Speed::Ddr | Speed::Qdr => ("8b/10b encoding", 10.0 / 8.0),
        Speed::Fdr10 | Speed::Fdr | Speed::Edr => ("64b/66b encoding", 66.0 / 64.0),
        Speed::Hdr | Speed::Ndr | Speed::Xdr => ("encoding and error correction", 17.0 / 16.0),
    };
    let lane = (link.speed.lane_data_rate().0 * sent_per_data_bit * 1e5).round() / 1e5;
    [
        (format!("{link} signals {} x {lane} Gb/s", link.lanes.0), link.data_rate() * sent_per_data_bit),
        (encoding.to_owned(), link.data_rate()),
    ]
}
