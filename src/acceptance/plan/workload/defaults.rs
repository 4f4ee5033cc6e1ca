//! The plan's tests, with every default filled in.

use std::time::Duration;

use super::{Between, Collective, LANES_BY_LINK, Scoring, Shape, Test};
use crate::acceptance::plan::{self, Expect, Pairs, Plan, Stream, Switch, Tests, Window};
use crate::acceptance::protocol::{Pattern, Traffic};
use crate::acceptance::record::evidence::{Memory, Operation, TestName};
use crate::text::counted;
use crate::units::{Bytes, RateMark};

/// Below this size the card's or the CPU's message rate is the limit, which no ceiling predicts.
pub const SMALLEST_JUDGED: Bytes = Bytes::kib(16);
/// Both directions carry acknowledgements and PCIe requests for the other, so they give less than double.
pub const BOTH_WAYS: f64 = 1.8;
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

/// In the order in which they run. The bandwidth matrix leads, since it finds the parts that others must leave out.
pub fn planned_tests(plan: &Plan) -> Vec<Test> {
    let only_bandwidth = Tests { bandwidth: Switch::On(Stream::default()), ..Tests::default() };
    let tests = plan.tests.as_ref().unwrap_or(&only_bandwidth);
    let expects = |has: fn(&Expect) -> bool| has(&plan.expect) || plan.groups.iter().any(|group| has(&group.expect));
    let measures_rates = tests.read.settings().or(tests.send.settings()).is_some();
    let bandwidth = implied(&tests.bandwidth, !measures_rates && expects(|expect| expect.bandwidth.is_some()));
    let extra = |test: Test| plan.tests.is_none().then_some(Test { is_extra: true, ..test });

    let latency = implied(&tests.latency, expects(|expect| expect.latency.is_some()));
    let bisection = implied(&tests.bisection, expects(|expect| expect.bisection.is_some()));
    let gpu = implied(&tests.gpu, expects(|expect| expect.gpu_bandwidth.is_some()));
    let tests = [
        bandwidth.map(|settings| stream_test(TestName::Bandwidth, Operation::Write, &settings, Pairs::All)),
        tests.read.settings().map(|settings| stream_test(TestName::Read, Operation::Read, settings, Pairs::Ring)),
        tests.send.settings().map(|settings| stream_test(TestName::Send, Operation::Send, settings, Pairs::Ring)),
        tests.bidirectional.settings().map(bidirectional_test),
        gpu.as_ref().map(gpu_test).or_else(|| extra(gpu_test(&Default::default()))),
        latency.as_ref().map(latency_test).or_else(|| extra(latency_test(&Default::default()))),
        tests.sweep.settings().map(sweep_test),
        tests.all_rails.settings().map(all_rails_test).or_else(|| extra(all_rails_test(&Default::default()))),
        gpu.as_ref().map(all_gpus_test).or_else(|| extra(all_gpus_test(&Default::default()))),
        tests.incast.settings().map(incast_test),
        bisection.as_ref().map(bisection_test).or_else(|| extra(bisection_test(&Default::default()))),
        tests.ring.settings().map(|settings| collective_test(Collective::Ring, settings)),
        tests.all_to_all.settings().map(|settings| collective_test(Collective::AllToAll, settings)),
        tests.soak.settings().map(soak_test),
        tests.tcp.settings().map(tcp_test),
    ];
    let mut tests: Vec<Test> = tests.into_iter().flatten().collect();
    if !tests.iter().any(|test| test.is_one_way_rate() && test.scoring == Scoring::Rate && test.name != TestName::Gpu)
        && let Some(first) = tests.iter_mut().find(|test| test.is_one_way_rate() && test.name != TestName::Gpu)
    {
        first.scoring = Scoring::MessageRate { takes_planned_rate: true };
    }
    tests
}

/// Whether the probe calls the GPUs' driver: for a test that needs it, and where looking is all that the plan does.
pub fn tries_gpus(plan: &Plan) -> bool {
    plan.tests == Some(Tests::default()) || planned_tests(plan).iter().any(|test| !test.traffic.memory.is_host())
}

/// `expect.bandwidth` is for host memory, which gives a little more, unless the plan measures none.
pub fn gpu_mark<'p>(plan: &Plan, expect: &'p Expect) -> Option<&'p RateMark> {
    let is_for_host = || planned_tests(plan).iter().any(|test| test.is_one_way_rate() && test.traffic.memory.is_host());
    expect.gpu_bandwidth.as_ref().or_else(|| expect.bandwidth.as_ref().filter(|_| !is_for_host()))
}

/// An expectation turns on the test that judges it, unless the plan says `false`.
fn implied<T: Clone + Default>(switch: &Switch<T>, is_expected: bool) -> Option<T> {
    switch.settings().cloned().or_else(|| (is_expected && switch.is_unset()).then(T::default))
}

fn writes(name: TestName, title: &str, shape: Shape, window: Option<Duration>, in_step: bool) -> Test {
    let pattern = Pattern::Stream { window, in_step };
    Test {
        name,
        title: title.to_owned(),
        between: Between::Ports { across_rails: false },
        shape,
        traffic: Traffic {
            operation: Operation::Write,
            size: MESSAGE,
            lanes: LANES_BY_LINK,
            relaxed_ordering: true,
            pattern,
            memory: Memory::Host,
        },
        both_ways: false,
        scoring: Scoring::Rate,
        is_extra: false,
    }
}

fn in_memory(memory: Memory, test: Test) -> Test {
    let title = if memory.is_host() { test.title } else { format!("{} in GPU memory", test.title) };
    Test { title, traffic: Traffic { memory, ..test.traffic }, ..test }
}

fn load(name: TestName, title: &str, shape: Shape, duration: Option<Window>) -> Test {
    writes(name, title, shape, Some(duration.map_or(LOAD_WINDOW, |window| window.0)), true)
}

fn stream_test(name: TestName, operation: Operation, settings: &Stream, usual: Pairs) -> Test {
    let shape = Shape::Pairs(settings.pairs.clone().unwrap_or(usual));
    let test = writes(name, &format!("RDMA {operation}"), shape, settings.duration.map(|window| window.0), false);
    let test = in_memory(settings.memory, test);
    let size = settings.size.map_or(MESSAGE, |size| size.0);
    let lanes = settings.queue_pairs.map_or(LANES_BY_LINK, |count| count.0);
    Test {
        between: Between::Ports { across_rails: settings.across_rails },
        traffic: Traffic { operation, size, lanes, ..test.traffic },
        scoring: if size < SMALLEST_JUDGED {
            Scoring::MessageRate { takes_planned_rate: false }
        } else {
            Scoring::Rate
        },
        ..test
    }
}

fn bidirectional_test(settings: &Stream) -> Test {
    let test = stream_test(TestName::Bidirectional, Operation::Write, settings, Pairs::Ring);
    let window = Some(settings.duration.map_or(LOAD_WINDOW, |window| window.0));
    let traffic = Traffic { pattern: Pattern::Stream { window, in_step: true }, ..test.traffic };
    in_memory(settings.memory, Test { title: "RDMA write both ways".to_owned(), traffic, both_ways: true, ..test })
}

fn latency_test(settings: &plan::Latency) -> Test {
    let operation = settings.operation.unwrap_or(Operation::Send);
    let traffic = Traffic {
        operation,
        size: settings.size.map_or(SMALL_MESSAGE, |size| size.0),
        lanes: 1,
        // A write is seen to arrive by its last byte, which has to land last.
        relaxed_ordering: false,
        pattern: Pattern::PingPong { iterations: settings.iterations.map_or(LATENCY_ITERATIONS, |count| count.0) },
        memory: Memory::Host,
    };
    let shape = Shape::Pairs(settings.pairs.clone().unwrap_or(Pairs::Ring));
    let test = writes(TestName::Latency, &format!("RDMA {operation} latency"), shape, None, false);
    Test { traffic, scoring: Scoring::Delay, ..test }
}

fn sweep_test(settings: &plan::Sweep) -> Test {
    let from = settings.from.map_or(SMALL_MESSAGE, |size| size.0);
    let to = settings.to.map_or(LARGEST_SWEPT.max(from), |size| size.0);
    let (smallest, largest) = (from.min(to), from.max(to));
    let doubled = (0..).map(|doublings| Bytes(smallest.0 << doublings)).take_while(|&size| size < largest);
    let shape = Shape::Sweep { pairs: settings.pairs.clone(), sizes: doubled.chain([largest]).collect() };
    let test = writes(TestName::Sweep, "RDMA write in the sweep", shape, settings.duration.map(|time| time.0), false);
    in_memory(
        settings.memory,
        Test { traffic: Traffic { size: largest, ..test.traffic }, scoring: Scoring::Delivery, ..test },
    )
}

fn all_rails_test(settings: &plan::Load) -> Test {
    let test =
        load(TestName::AllRails, "RDMA write on all rails at once", Shape::Pairs(Pairs::Ring), settings.duration);
    in_memory(settings.memory, Test { between: Between::Nodes, ..test })
}

fn gpu_test(plan::Gpu { pairs, duration }: &plan::Gpu) -> Test {
    let settings = Stream { pairs: pairs.clone(), duration: *duration, memory: Memory::Gpu, ..Stream::default() };
    stream_test(TestName::Gpu, Operation::Write, &settings, Pairs::Ring)
}

/// It is never asked for by name, since a node with one GPU, or with one that is busy, cannot take part.
fn all_gpus_test(settings: &plan::Gpu) -> Test {
    let test = all_rails_test(&plan::Load { duration: settings.duration, memory: Memory::Gpu });
    Test { name: TestName::AllGpus, title: "RDMA write on all GPUs at once".to_owned(), is_extra: true, ..test }
}

fn incast_test(settings: &plan::Incast) -> Test {
    let senders = settings.senders.map_or(INCAST_SENDERS, |count| count.0) as usize;
    let shape = Shape::Incast { to: settings.to.clone(), senders };
    let test = load(TestName::Incast, "RDMA write in incast", shape, settings.duration);
    in_memory(settings.memory, Test { scoring: Scoring::Delivery, ..test })
}

fn bisection_test(settings: &plan::Load) -> Test {
    let test = load(TestName::Bisection, "RDMA write under full load", Shape::Bisection, settings.duration);
    in_memory(settings.memory, Test { scoring: Scoring::Delivery, ..test })
}

fn collective_test(collective: Collective, settings: &plan::CollectivePattern) -> Test {
    let (name, title) = match collective {
        Collective::Ring => (TestName::Ring, "ring pattern"),
        Collective::AllToAll => (TestName::AllToAll, "all-to-all pattern"),
    };
    let test = load(name, title, Shape::Collective(collective), settings.duration);
    in_memory(settings.memory, Test { scoring: Scoring::Delivery, ..test })
}

fn soak_test(settings: &plan::Soak) -> Test {
    let duration = settings.duration.map_or(SOAK, |window| window.0);
    let interval = settings.interval.map_or(SOAK_INTERVAL, |window| window.0);
    let intervals = duration.div_duration_f64(interval).ceil() as u32;
    let (shape, window) = (Shape::Soak { intervals }, Some(duration / intervals));
    in_memory(settings.memory, writes(TestName::Soak, "RDMA write in the soak", shape, window, true))
}

fn tcp_test(settings: &plan::Tcp) -> Test {
    let lanes = settings.streams.map_or(TCP_STREAMS, |count| count.0);
    let (title, window) = (format!("TCP with {}", counted(lanes as usize, "stream")), settings.duration);
    let shape = Shape::Pairs(settings.pairs.clone().unwrap_or(Pairs::Ring));
    let test = writes(TestName::Tcp, &title, shape, Some(window.map_or(TCP_WINDOW, |window| window.0)), false);
    Test {
        between: Between::Addresses { interface: settings.interface.clone() },
        traffic: Traffic {
            operation: Operation::Send,
            size: TCP_BLOCK,
            lanes,
            relaxed_ordering: false,
            ..test.traffic
        },
        scoring: Scoring::HostRate,
        ..test
    }
}
