//! A GPU, the PCIe path that leads to it, and what its driver could do with it.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::PciHop;
use crate::units::PcieLink;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum GpuVendor {
    #[default]
    Nvidia,
    Amd,
}

impl GpuVendor {
    pub fn module(self) -> &'static str {
        match self {
            Self::Nvidia => "nvidia",
            Self::Amd => "amdgpu",
        }
    }
}

/// A driver numbers GPUs in an order of its own, so one is named by its PCI address.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub struct GpuName {
    pub vendor: GpuVendor,
    pub address: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct GpuFacts {
    pub vendor: GpuVendor,
    pub address: String,
    /// Vendor and device, such as `10de:2330`.
    pub id: String,
    /// The GPU, then each bridge up to the root port.
    pub path: Vec<PciHop>,
    pub numa_node: Option<u32>,
    /// The version of the vendor's kernel module, if that is loaded. One that came with the kernel has an empty one.
    pub driver: Option<String>,
    /// `None` where the run had no use for the GPU.
    pub trial: Option<GpuTrial>,
}

/// What came of using a GPU.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum GpuTrial {
    /// The vendor's library could not be loaded.
    NoLibrary(String),
    /// The job or container that the agent runs in was not given it.
    NotGranted,
    /// Another process is using it.
    Busy,
    /// A model that has no GPUDirect RDMA, such as one for desktops.
    Unsupported,
    /// A call failed, crashed or hung.
    Failed(String),
    Worked(WorkingGpu),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct WorkingGpu {
    pub model: String,
    /// The path again, read while data was being copied.
    pub path: Vec<PciHop>,
    /// How the first device that could reach its memory did so.
    pub gpudirect: Option<GpuDirect>,
    /// The devices that could not, each with why.
    pub refusals: BTreeMap<String, String>,
}

/// How a card reaches a GPU's memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum GpuDirect {
    #[serde(rename = "dma-buf")]
    DmaBuf,
    #[serde(rename = "peermem")]
    PeerMemory,
}

impl fmt::Display for GpuDirect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl GpuFacts {
    pub fn name(&self) -> GpuName {
        GpuName { vendor: self.vendor, address: self.address.clone() }
    }

    pub fn working(&self) -> Option<&WorkingGpu> {
        if let Some(GpuTrial::Worked(working)) = &self.trial { Some(working) } else { None }
    }

    /// An idle GPU lowers its link's speed and keeps its width. So one that was not put to work is taken at full speed.
    pub fn path_under_load(&self) -> Vec<PciHop> {
        let woken = |hop: &PciHop| {
            let current = hop.current.zip(hop.max).and_then(|(now, max)| PcieLink::new(max.generation(), now.lanes()));
            PciHop { current, ..hop.clone() }
        };
        self.working().map_or_else(|| self.path.iter().map(woken).collect(), |working| working.path.clone())
    }
}
