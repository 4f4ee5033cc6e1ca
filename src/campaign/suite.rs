//! The plan's tests, with every default filled in.

use std::time::Duration;

use crate::evidence::{Operation, TestName};
use crate::finding::{Check, Finding, Status};
use crate::judgement::TestRecord;
use crate::meter::SHORTEST_WINDOW;
use crate::plan::{Expect, Pairs, Plan, Stream, Switch, Tests, Window};
use crate::protocol::measure::{Pattern, Traffic};
use crate::units::{Bytes, Span};

const MESSAGE: Bytes = Bytes::kib(64);
const SMALL_MESSAGE: Bytes = Bytes(8);
const LARGEST_SWEPT: Bytes = Bytes::mib(1);
const LATENCY_ITERATIONS: u32 = 1000;
const LOAD_WINDOW: Duration = Duration::from_millis(200);
const INCAST_SENDERS: u32 = 8;
const SOAK: Duration = Duration::from_secs(60);
const SOAK_INTERVAL: Duration = Duration::from_secs(10);
const TCP_STREAMS: u32 = 8;
const TCP_BLOCK: Bytes = Bytes::kib(128);
const TCP_WINDOW: Duration = Duration::from_millis(500);
/// Stands for "as many queue pairs as the link needs".
pub const LANES_BY_LINK: u32 = 0;

#[derive(Clone, Debug)]
pub struct Test {
    pub name: TestName,
    pub traffic: Traffic,
    pub kind: Kind,
}

#[derive(Clone, Debug)]
pub enum Kind {
    /// Pairs in rounds, with reruns and diagnosis.
    Matrix {
        pairs: Pairs,
        across_rails: bool,
    },
    Soak {
        intervals: u32,
    },
    /// Without `pairs`, one pair on each rail.
    Sweep {
        pairs: Option<Pairs>,
        sizes: Vec<Bytes>,
    },
    Incast {
        to: Option<String>,
        senders: usize,
    },
    Bisection,
}

pub struct Size {
    pub pairs: usize,
    pub windows: usize,
}

/// In the order in which they run. The bandwidth matrix leads, since it finds the ports that others must leave out.
pub fn planned_tests(plan: &Plan) -> Vec<Test> {
    let default = default_tests();
    let tests = plan.tests.as_ref().unwrap_or(&default);
    let expects = |has: fn(&Expect) -> bool| has(&plan.expect) || plan.groups.iter().any(|group| has(&group.expect));
    let measures_rates = tests.read.settings().or(tests.send.settings()).is_some();

    let streams = [
        (
            TestName::Bandwidth,
            Operation::Write,
            implied(&tests.bandwidth, !measures_rates && expects(|e| e.bandwidth.is_some())),
        ),
        (TestName::Read, Operation::Read, implied(&tests.read, false)),
        (TestName::Send, Operation::Send, implied(&tests.send, false)),
        (TestName::Bidirectional, Operation::Write, implied(&tests.bidirectional, false)),
    ];
    let streams =
        streams.into_iter().filter_map(|(name, operation, stream)| Some(stream_test(name, operation, stream?)));
    let others = [
        implied(&tests.latency, expects(|expect| expect.latency.is_some())).map(latency_test),
        tests.sweep.settings().map(sweep_test),
        tests.all_rails.settings().map(|load| load_test(TestName::AllRails, load.duration, matrix(None, Pairs::Ring))),
        tests.incast.settings().map(|incast| {
            let senders = incast.senders.map_or(INCAST_SENDERS, |count| count.0) as usize;
            load_test(TestName::Incast, incast.duration, Kind::Incast { to: incast.to.clone(), senders })
        }),
        implied(&tests.bisection, expects(|expect| expect.bisection.is_some()))
            .map(|load| load_test(TestName::Bisection, load.duration, Kind::Bisection)),
        tests.soak.settings().map(soak_test),
        tests.tcp.settings().map(tcp_test),
    ];
    streams.chain(others.into_iter().flatten()).collect()
}

/// What a plan without `tests` stands for.
pub(super) fn default_tests() -> Tests {
    Tests { bandwidth: Switch::On(Stream::default()), ..Tests::default() }
}

/// An expectation turns on the test that judges it, unless the plan says `false`.
fn implied<T: Clone + Default>(switch: &Switch<T>, is_expected: bool) -> Option<T> {
    switch.settings().cloned().or_else(|| (is_expected && switch.is_unset()).then(T::default))
}

fn matrix(pairs: Option<Pairs>, default: Pairs) -> Kind {
    Kind::Matrix { pairs: pairs.unwrap_or(default), across_rails: false }
}

fn stream(window: Option<Duration>, in_step: bool) -> Traffic {
    let pattern = Pattern::Stream { window, in_step };
    Traffic { operation: Operation::Write, size: MESSAGE, lanes: LANES_BY_LINK, relaxed_ordering: true, pattern }
}

fn stream_test(name: TestName, operation: Operation, settings: Stream) -> Test {
    let is_both_ways = name == TestName::Bidirectional;
    let window = settings.duration.map(|window| window.0).or(is_both_ways.then_some(LOAD_WINDOW));
    let traffic = Traffic {
        operation,
        size: settings.size.map_or(MESSAGE, |size| size.0),
        lanes: settings.queue_pairs.map_or(LANES_BY_LINK, |count| count.0),
        ..stream(window, is_both_ways)
    };
    let pairs = settings.pairs.unwrap_or(if name == TestName::Bandwidth { Pairs::All } else { Pairs::Ring });
    Test { name, traffic, kind: Kind::Matrix { pairs, across_rails: settings.across_rails } }
}

fn latency_test(settings: crate::plan::Latency) -> Test {
    let traffic = Traffic {
        operation: settings.operation.unwrap_or(Operation::Send),
        size: settings.size.map_or(SMALL_MESSAGE, |size| size.0),
        lanes: 1,
        // A write is seen to arrive by its last byte, which has to land last.
        relaxed_ordering: false,
        pattern: Pattern::PingPong { iterations: settings.iterations.map_or(LATENCY_ITERATIONS, |count| count.0) },
    };
    Test { name: TestName::Latency, traffic, kind: matrix(settings.pairs, Pairs::Ring) }
}

fn sweep_test(settings: &crate::plan::Sweep) -> Test {
    let from = settings.from.map_or(SMALL_MESSAGE, |size| size.0);
    let to = settings.to.map_or(LARGEST_SWEPT.max(from), |size| size.0);
    let (smallest, largest) = (from.min(to), from.max(to));
    let doubled = (0..).map(|doublings| Bytes(smallest.0 << doublings)).take_while(|&size| size < largest);
    let kind = Kind::Sweep { pairs: settings.pairs.clone(), sizes: doubled.chain([largest]).collect() };
    Test { name: TestName::Sweep, traffic: stream(settings.duration.map(|window| window.0), false), kind }
}

fn load_test(name: TestName, duration: Option<Window>, kind: Kind) -> Test {
    Test { name, traffic: stream(Some(duration.map_or(LOAD_WINDOW, |window| window.0)), true), kind }
}

fn soak_test(settings: &crate::plan::Soak) -> Test {
    let duration = settings.duration.map_or(SOAK, |window| window.0);
    let interval = settings.interval.map_or(SOAK_INTERVAL, |window| window.0);
    let intervals = duration.div_duration_f64(interval).ceil() as u32;
    Test { name: TestName::Soak, traffic: stream(Some(duration / intervals), true), kind: Kind::Soak { intervals } }
}

fn tcp_test(settings: &crate::plan::Tcp) -> Test {
    let traffic = Traffic {
        operation: Operation::Send,
        size: TCP_BLOCK,
        lanes: settings.streams.map_or(TCP_STREAMS, |count| count.0),
        relaxed_ordering: false,
        ..stream(Some(settings.duration.map_or(TCP_WINDOW, |window| window.0)), false)
    };
    Test { name: TestName::Tcp, traffic, kind: matrix(settings.pairs.clone(), Pairs::Ring) }
}

impl Test {
    pub fn check(&self) -> Check {
        match self.name {
            TestName::Latency => Check::Latency,
            TestName::Incast | TestName::Bisection => Check::Congestion,
            _ => Check::Bandwidth,
        }
    }

    pub(super) fn finding(&self, status: Status, what: &str) -> Finding {
        Finding::new(self.check(), status, format!("the {} test {what}", self.name))
    }

    pub fn pairs(&self) -> Option<&Pairs> {
        match &self.kind {
            Kind::Matrix { pairs, .. } => Some(pairs),
            Kind::Sweep { pairs, .. } => pairs.as_ref(),
            Kind::Soak { .. } | Kind::Incast { .. } | Kind::Bisection => None,
        }
    }

    /// On one rail, before any reruns.
    pub fn size(&self, nodes: usize) -> Size {
        let among = |pairs: &Pairs| {
            let all = nodes * (nodes - 1);
            let pairs = match pairs {
                Pairs::All if self.name == TestName::Bidirectional => all / 2,
                Pairs::All => all,
                // The routes decide how many more a cover needs.
                Pairs::Ring | Pairs::Cover => nodes.min(all),
                Pairs::Sample(sample) => all.min(sample.sample.0 as usize),
                Pairs::Rotation(rotation) => all.min(nodes * (rotation.rings.0 as usize + 2)),
                Pairs::List(listed) => listed.len(),
            };
            Size { pairs, windows: pairs.div_ceil((nodes / 2).max(1)) }
        };
        match &self.kind {
            Kind::Matrix { pairs, .. } => among(pairs),
            Kind::Soak { intervals } => Size { pairs: nodes, windows: *intervals as usize },
            Kind::Sweep { pairs, sizes } => {
                let once = pairs.as_ref().map_or(Size { pairs: 1, windows: 1 }, among);
                Size { windows: once.windows * sizes.len(), ..once }
            }
            Kind::Incast { senders, .. } => Size { pairs: (nodes - 1).min(*senders), windows: 1 },
            Kind::Bisection => Size { pairs: nodes, windows: 2 },
        }
    }

    /// How long one window takes on a fast link.
    pub fn window(&self) -> Duration {
        match self.traffic.pattern {
            Pattern::Stream { window, .. } => window.unwrap_or(SHORTEST_WINDOW),
            Pattern::PingPong { iterations } => Duration::from_micros(4) * iterations,
        }
    }

    pub fn record(&self, windows: usize, took: Duration) -> TestRecord {
        let Traffic { operation, size, lanes, pattern, .. } = self.traffic;
        let (duration, iterations) = match pattern {
            Pattern::Stream { window, .. } => (window.map(Span), None),
            Pattern::PingPong { iterations } => (None, Some(iterations)),
        };
        let is_tcp = self.name == TestName::Tcp;
        TestRecord {
            test: self.name,
            pairs: self.pairs().cloned(),
            operation: (!is_tcp).then_some(operation),
            size_bytes: (self.name != TestName::Sweep).then_some(size),
            duration,
            iterations,
            queue_pairs: (!is_tcp && lanes != LANES_BY_LINK).then_some(lanes),
            streams: is_tcp.then_some(lanes),
            rounds: windows,
            seconds: took.as_secs_f64(),
        }
    }
}
