//! One flow's figure in a record.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::acceptance::judge::finding::Status;
use crate::acceptance::record::evidence::{Outcome, Reading, Score, TestName};
use crate::hosts::node::PortName;
use crate::units::{Bytes, Gbps};

/// Names are shared, since a large run has a million of these.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Measurement {
    pub test: TestName,
    pub from: Arc<str>,
    pub to: Arc<str>,
    /// `mlx5_0:1` for RDMA, and an interface for TCP.
    pub from_port: Arc<str>,
    pub to_port: Arc<str>,
    /// The PCI addresses of the GPUs that held the buffers: the sender's, then the receiver's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gpus: Option<Box<[Vec<String>; 2]>>,
    /// Left out for a flow that is on no one rail.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rail: Option<u32>,
    /// `skip` for a figure that nothing judged.
    pub status: Status,
    /// The figure that was judged: the best attempt's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gbps: Option<Gbps>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mark_gbps: Option<Gbps>,
    /// How long that attempt was timed for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub window_ms: Option<f32>,
    #[serde(flatten)]
    pub latency: Option<Box<Latency>>,
    /// Only in a sweep.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub size_bytes: Option<Bytes>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub corrupt: bool,
    /// Our own other flows held the figure down, so it is not what this pair can do.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub collided: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<Box<str>>,
    /// Every attempt in order, where there was more than one.
    #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
    pub attempts: Box<[AttemptRecord]>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Latency {
    pub median_us: f64,
    pub p99_us: f64,
    pub max_us: f64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mark_us: Option<f64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AttemptRecord {
    pub flows_at_once: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gbps: Option<Gbps>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub median_us: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<Box<str>>,
    /// Made with relaxed ordering off, and not judged.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub strict_ordering: bool,
}

impl Measurement {
    pub fn new(test: TestName, from: Arc<str>, to: Arc<str>, status: Status) -> Self {
        Self {
            test,
            from,
            to,
            from_port: Arc::default(),
            to_port: Arc::default(),
            gpus: None,
            rail: None,
            status,
            gbps: None,
            mark_gbps: None,
            window_ms: None,
            latency: None,
            size_bytes: None,
            corrupt: false,
            collided: false,
            error: None,
            attempts: Box::default(),
        }
    }

    pub fn set_outcome(&mut self, outcome: &Outcome) {
        self.corrupt = matches!(outcome, Outcome::Read { corrupt: true, .. });
        match outcome {
            Outcome::Read { reading: Reading::Rate { rate, window }, .. } => {
                (self.gbps, self.window_ms) = (Some(rounded(*rate)), Some(window.as_micros() as f32 / 1e3));
            }
            Outcome::Read { reading: Reading::Delay(delay), .. } => {
                let [median_us, p99_us, max_us] = [delay.median, delay.p99, delay.max].map(microseconds);
                self.latency = Some(Box::new(Latency { median_us, p99_us, max_us, mark_us: None }));
            }
            Outcome::Failed { fault, .. } => self.error = Some(fault.text.as_str().into()),
            Outcome::Void => self.error = Some("a node was lost".into()),
        }
    }

    pub fn set_mark(&mut self, mark: Score, is_delay: bool) {
        match &mut self.latency {
            Some(latency) => latency.mark_us = Some((1e3 / mark).round() / 1e3),
            None if is_delay => {}
            None => self.mark_gbps = Some(rounded(Gbps(mark))),
        }
    }
}

impl AttemptRecord {
    pub fn new(outcome: &Outcome, flows_at_once: u32) -> Self {
        let (gbps, median_us, error) = match outcome {
            Outcome::Read { reading: Reading::Rate { rate, .. }, .. } => (Some(rounded(*rate)), None, None),
            Outcome::Read { reading: Reading::Delay(delay), .. } => (None, Some(microseconds(delay.median)), None),
            Outcome::Failed { fault, .. } => (None, None, Some(fault.text.as_str().into())),
            Outcome::Void => (None, None, None),
        };
        Self { flows_at_once, gbps, median_us, error, strict_ordering: false }
    }

    pub fn strict(rate: Score) -> Self {
        Self { gbps: Some(rounded(Gbps(rate))), strict_ordering: true, ..Self::new(&Outcome::Void, 1) }
    }
}

/// Finds a measurement's two ports in a list.
pub struct PortPositions<'a>(HashMap<&'a str, Vec<(String, usize)>>);

impl<'a> PortPositions<'a> {
    pub fn among(ports: impl Iterator<Item = &'a PortName>) -> Self {
        Self(
            ports.zip(0..).map(|(port, position)| (&*port.node, (port.local().to_string(), position))).into_group_map(),
        )
    }

    /// The sender's, then the receiver's.
    pub fn of(&self, measurement: &Measurement) -> Option<[usize; 2]> {
        let find = |node: &str, port: &str| Some(self.0.get(node)?.iter().find(|(label, _)| label == port)?.1);
        Some([find(&measurement.from, &measurement.from_port)?, find(&measurement.to, &measurement.to_port)?])
    }
}

/// To a kilobit per second. More digits would be noise, and would double the size of the file.
fn rounded(rate: Gbps) -> Gbps {
    Gbps((rate.0 * 1e6).round() / 1e6)
}

fn microseconds(time: Duration) -> f64 {
    time.as_nanos() as f64 / 1e3
}
