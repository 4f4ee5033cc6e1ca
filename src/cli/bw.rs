//! `bw`: one pair, now.

use std::error::Error;
use std::path::Path;
use std::process::ExitCode;

use super::formats::JsonArgs;
use super::{output, progress};
use crate::acceptance::judge::finding::Verdict;
use crate::acceptance::plan::{
    Count, DevicePattern, Expect, Latency, MessageSize, OneOrMany, Pairs, Plan, Stream, Switch, Tcp, Tests, Window,
};
use crate::acceptance::report;
use crate::acceptance::run::{self, Setup};
use crate::remote::flags::ConnectArgs;
use crate::units::RateMark;

#[derive(clap::Args)]
pub struct Args {
    /// One node's host name
    a: String,

    /// The other's. Each direction is measured by itself
    b: String,

    /// The rate to hold them to, such as '180 Gb/s' or 90% [default: 85% of the ceiling]
    #[arg(long, value_name = "RATE")]
    expect: Option<RateMark>,

    /// The message size [default: 64KiB]
    #[arg(long)]
    size: Option<MessageSize>,

    /// How long to time each direction, such as 2s [default: until the rate is stable]
    #[arg(long, value_name = "TIME")]
    duration: Option<Window>,

    /// How many queue pairs to use [default: 2, or 4 above 250 Gb/s]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=64))]
    queue_pairs: Option<u32>,

    /// Test only this device or port, such as mlx5_0 or mlx5_0:1; may be repeated
    #[arg(long)]
    device: Vec<DevicePattern>,

    /// Also measure TCP, with this many streams
    #[arg(long, value_name = "STREAMS", value_parser = clap::value_parser!(u32).range(1..=64))]
    tcp: Option<u32>,

    #[command(flatten)]
    output: JsonArgs,

    #[command(flatten)]
    connect: ConnectArgs,
}

pub fn main(args: &Args) -> ExitCode {
    output::exit(run(args))
}

fn run(args: &Args) -> Result<Verdict, Box<dyn Error>> {
    let mut setup = Setup::new(plan(args), Path::new(""), &[args.a.clone(), args.b.clone()], &[])?;
    match setup.names.len() {
        2 => {}
        1 => return Err("bw takes two different nodes; a node paired with itself says nothing about its cable".into()),
        count => return Err(format!("bw takes two nodes, and these are {count}; `shakedown run` tests more").into()),
    }
    setup.ssh = args.connect.apply(setup.ssh);
    args.output.check(&[])?;
    let record = progress::watch(|listener| run::once(&setup, listener));
    Ok(output::after_saving(record.verdict, args.output.show(&report::pair::text(&record, output::look()), &record)))
}

fn plan(args: &Args) -> Plan {
    let (size, duration, queue_pairs) = (args.size, args.duration, args.queue_pairs.map(Count));
    let tcp = |streams| Switch::On(Tcp { streams: Some(Count(streams)), ..Tcp::default() });
    let tests = Tests {
        bandwidth: Switch::On(Stream { size, duration, queue_pairs, ..Stream::default() }),
        latency: Switch::On(Latency { pairs: Some(Pairs::All), ..Latency::default() }),
        tcp: args.tcp.map(tcp).unwrap_or_default(),
        ..Tests::default()
    };
    let expect = Expect { bandwidth: args.expect.clone(), ..Expect::default() };
    Plan { expect, devices: OneOrMany(args.device.clone()), tests: Some(tests), ..Plan::default() }
}
