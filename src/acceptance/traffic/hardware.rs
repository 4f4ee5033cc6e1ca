//! The node that the agent really runs on.

use std::collections::HashMap;
use std::net::IpAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::claim::Claim;
use super::gpu::{self, Gpu, Helpers};
use super::rdma::{Adapter, RdmaEnd};
use super::spares::Spares;
use super::tcp::TcpEnd;
use super::walk::Walker;
use super::worker::{Cpus, Report, Worker};
use super::{Connection, Device, command, trace};
use crate::acceptance::collect::lossless;
use crate::acceptance::collect::signal;
use crate::acceptance::collect::sysfs;
use crate::acceptance::model::facts::{CommandResult, DeviceFacts, NodeFacts};
use crate::acceptance::protocol::{
    Address, Endpoint, LinkQuery, Request, Route, RunId, Side, TransferId, WalkStep, Walked,
};
use crate::acceptance::record::evidence::{Fault, FaultKind};
use crate::acceptance::record::signal::PlugAnswer;
use crate::acceptance::traffic::verbs::{Context, VerbsError};
use crate::units::Bytes;

const RECENT: Duration = Duration::from_secs(1);

pub struct Hardware {
    report: Report,
    /// As of the last probe.
    facts: NodeFacts,
    /// When that was, unless another run has measured since.
    probed: Option<Instant>,
    claim: Option<Claim>,
    /// Kept open for the whole run.
    adapters: HashMap<String, Adapter>,
    spares: Spares,
    gpus: Helpers,
    walker: Option<(Walker, Cpus)>,
}

impl Hardware {
    pub fn new(report: Report) -> Self {
        // Read first, since it reports the login's limit on locked memory and not the one raised below.
        let facts = sysfs::host(Path::new("/"));
        let most = getrlimit(Resource::Memlock).maximum;
        setrlimit(Resource::Memlock, Rlimit { current: most, maximum: most }).ok();
        let mut hardware = Self {
            gpus: Helpers::new(report.clone()),
            report,
            facts,
            probed: None,
            claim: None,
            adapters: HashMap::new(),
            spares: Spares::default(),
            walker: None,
        };
        // Opening the adapters is slow, and this way it overlaps with the logins to other nodes.
        hardware.probe();
        hardware.facts = sysfs::gpu::with_gpus(hardware.facts, Path::new("/"));
        hardware
    }

    /// Keeps all of its buffers in the GPU's memory.
    pub fn on_gpu(report: Report, gpu: &Arc<Gpu>) -> Self {
        let mut hardware = Self::new(report);
        hardware.adapters.values_mut().for_each(|adapter| adapter.gpu = Some(gpu.clone()));
        hardware
    }

    /// The devices that could be opened, in the order of the facts.
    pub fn contexts(&self) -> impl Iterator<Item = (&str, &Arc<Context>)> {
        self.facts.devices.iter().filter_map(|device| Some((&*device.name, &self.adapters.get(&device.name)?.context)))
    }

    fn add_verbs_facts(&mut self, device: &mut DeviceFacts) -> Result<(), VerbsError> {
        if !self.adapters.contains_key(&device.name) {
            let adapter = Adapter::new(Context::open(&device.name)?, Cpus::among(&device.local_cpus));
            self.adapters.insert(device.name.clone(), adapter);
        }
        for port in &mut device.ports {
            self.adapters[&device.name].context.describe(port);
        }
        Ok(())
    }
}

impl Device for Hardware {
    fn claim(&mut self, run: RunId) -> bool {
        self.claim = Claim::take(&self.facts.host_name, run);
        self.claim.is_some()
    }

    fn give_up_claim(&mut self) {
        // The other run's errors are not to count as this one's.
        (self.claim, self.probed) = (None, None);
    }

    fn probe(&mut self) -> NodeFacts {
        let mut facts = sysfs::with_devices(std::mem::take(&mut self.facts), Path::new("/"));
        lossless::add_to(&mut facts, Path::new("/"));
        facts.cpus = std::thread::available_parallelism().map_or(1, usize::from);
        facts.verbs_error = Context::load_library().err().map(|error| error.to_string());
        if facts.verbs_error.is_none() {
            for device in facts.devices.iter_mut().filter(|device| device.kind.can_be_tested()) {
                device.open_error = self.add_verbs_facts(device).err().map(|error| error.to_string());
            }
        }
        (self.facts, self.probed) = (facts.clone(), Some(Instant::now()));
        facts
    }

    fn first_probe(&mut self, tries_gpus: bool) -> NodeFacts {
        if tries_gpus {
            gpu::try_all(&mut self.facts.gpus);
        }
        if self.probed.is_some_and(|at| at.elapsed() < RECENT) { self.facts.clone() } else { self.probe() }
    }

    fn pass_to_gpu(&mut self, request: Request) -> Option<Request> {
        self.gpus.take(request)
    }

    fn addresses(&self) -> Vec<Address> {
        let connection = std::env::var("SSH_CONNECTION").unwrap_or_default();
        let login: Option<IpAddr> = connection.split(' ').nth(2).and_then(|server| server.parse().ok());
        let interfaces = if_addrs::get_if_addrs().unwrap_or_default().into_iter();
        let address = |found: if_addrs::Interface| Address {
            ip: found.ip(),
            is_login: Some(found.ip()) == login,
            interface: found.name,
        };
        interfaces.filter(|found| !found.is_link_local()).map(address).collect()
    }

    fn run(&mut self, command: &str, timeout: Duration, most_output: Bytes) -> CommandResult {
        command::run(command, timeout, most_output)
    }

    fn read_links(&mut self, queries: &[LinkQuery], sudo: bool) -> Vec<(Duration, PlugAnswer)> {
        signal::read(queries, sudo)
    }

    fn walk(&mut self, step: WalkStep) -> Result<Walked, Fault> {
        let not_open = || Fault::new(FaultKind::Setup, "the device is not open");
        Ok(match step {
            WalkStep::Open { role, path, labels, seed } => {
                let adapter = self.adapters.get_mut(&path.port.device).ok_or_else(not_open)?;
                let cpus = adapter.cpus;
                let walker = cpus.visit(|| Walker::open(adapter, role, path, &labels, seed))?;
                Walked::Opened(self.walker.insert((walker, cpus)).0.own.clone())
            }
            WalkStep::Connect(peer) => {
                self.walker.as_mut().ok_or_else(not_open)?.0.connect(peer).map(|()| Walked::Connected)?
            }
            WalkStep::Try { window } => {
                let (walker, cpus) = self.walker.as_mut().ok_or_else(not_open)?;
                Walked::Tried(cpus.visit(|| walker.try_all(window))?)
            }
            WalkStep::Close => Walked::Closed(self.walker.take().ok_or_else(not_open)?.0.verify()),
            WalkStep::Trace(probes) => Walked::Traced(trace::trace(&probes)),
        })
    }

    fn open(&mut self, id: TransferId, side: Side) -> Result<(Box<dyn Connection>, Endpoint), Fault> {
        let report = self.report.clone();
        match side.route.clone() {
            Route::Rdma(path) => {
                let not_open = || Fault::new(FaultKind::Setup, format!("{} is not open", path.port.device));
                let adapter = self.adapters.get_mut(&path.port.device).ok_or_else(not_open)?;
                let cpus = adapter.cpus;
                let (end, endpoint) = cpus.visit(|| RdmaEnd::open(adapter, &self.spares, path, side))?;
                Ok((Box::new(Worker::new(end, id, cpus, report)), endpoint))
            }
            Route::Tcp(host) => {
                let (end, endpoint) = TcpEnd::open(host, side)?;
                Ok((Box::new(Worker::new(end, id, Cpus::among(&[]), report)), endpoint))
            }
        }
    }
}
