//! Everything that describes a fabric. A form feed parts the input: a capture, then routes, a cable list, counters or
//! a topology.conf. The second part goes to each of those readers.
#![no_main]

use libfuzzer_sys::fuzz_target;
use shakedown::internals::hostset::{self, HostlistError, Steps};
use shakedown::internals::switches;
use shakedown::internals::topology::{CableList, Capture, Counters, Routes, Summary, Topology, slurm};

fuzz_target!(|bytes: &[u8]| {
    let text = String::from_utf8_lossy(bytes);
    let (first, second) = text.split_once('\x0c').unwrap_or(("", &text));
    topology_conf(second);
    let (list, counters) = (CableList::parse(second).ok(), Counters::parse(second).ok());
    let Ok(capture) = Capture::parse(first) else { return };
    let fabric = &capture.topology;

    every_cable_is_plugged_in_at_both_ends(fabric);
    assert!(capture.is_whole || !capture.flaws.is_empty(), "a partial capture must say so");
    let saved = Capture::parse(&first.replace('\n', "\r\n")).unwrap();
    assert_eq!((cables(&saved.topology), saved.is_whole), (cables(fabric), capture.is_whole));

    Summary::of(fabric, &[]);
    switches::cables::judge(&capture, switches::cables::Standard { list: list.as_ref(), ..Default::default() }, |_| {
        true
    });
    if let Ok(routes) = Routes::parse(fabric, second) {
        paths_are_unbroken(fabric, &routes);
    }
    if let Some(counters) = counters {
        switches::counters::judge(&Counters::default(), &counters, fabric, |_| true);
    }
});

fn cables(fabric: &Topology) -> Vec<String> {
    fabric.cables().map(|(id, cable)| format!("{} {:?}", fabric.name_cable(id), cable.link)).collect()
}

fn every_cable_is_plugged_in_at_both_ends(fabric: &Topology) {
    let exits = fabric.devices().flat_map(|(_, device)| device.exits());
    assert_eq!(exits.count(), fabric.hop_count());
    for (id, cable) in fabric.cables() {
        let [out, back] = cable.ends.map(|end| fabric[end.device].exit(end.port).unwrap());
        assert_eq!((out.cable(), out.reversed(), fabric.near(out)), (id, back, cable.ends[0]));
    }
}

fn paths_are_unbroken(fabric: &Topology, routes: &Routes) {
    let mut path = Vec::new();
    for (from, to) in fabric.host_exits().flat_map(|from| fabric.host_exits().map(move |to| (from, to))) {
        if routes.trace(fabric, from, to, &mut path) {
            assert_eq!((path[0], fabric.far(path[path.len() - 1])), (from, fabric.near(to)));
        }
        assert!(path.windows(2).all(|hops| fabric.far(hops[0]).device == fabric.near(hops[1]).device));
    }
}

fn topology_conf(text: &str) {
    let is_slow_to_expand = |list| hostset::expand_with(list, Steps::Allowed, 50) == Err(HostlistError::TooMany);
    if text.split(['=', '"', '#', '\\']).any(is_slow_to_expand) {
        return;
    }
    if let Ok(leaves) = slurm::leaves(text) {
        assert_eq!(slurm::leaves(&text.replace('\n', " \r\n")), Ok(leaves));
    }
}
