//! No request leaves a rank waiting, each answer is one line, and after a barrier two nodes hold the same values.
#![no_main]

use libfuzzer_sys::fuzz_target;
use shakedown::internals::pmi::{Action, NodeId, Server};

fuzz_target!(|bytes: &[u8]| {
    let requests = String::from_utf8_lossy(bytes);
    let placement = [0, 1].map(NodeId);
    let [mut here, mut there] = placement.map(|node| Server::new("job", &placement, node));
    for request in requests.split('\n').chain(["cmd=barrier_in"]) {
        match here.serve(request, 0).pop().expect("the rank would wait for ever") {
            Action::Answer(line) => assert!(line.starts_with("cmd=") && line.find('\n') == Some(line.len() - 1)),
            Action::Exchange(blob) => {
                there.leave_barrier(&blob);
            }
            _ => {}
        }
    }
    for key in requests.split([' ', '\n']).filter(|word| word.starts_with("key=")) {
        let get = format!("cmd=get {key}");
        assert_eq!(here.serve(&get, 0), there.serve(&get, 0));
    }
    there.leave_barrier(bytes);
});
