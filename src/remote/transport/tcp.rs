//! Name lookup and TCP connections, within a deadline.

use std::io;
use std::net::{SocketAddr, TcpStream, ToSocketAddrs};
use std::os::fd::AsFd;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags};
use rustix::io::Errno;
use rustix::net::{self, AddressFamily, SocketFlags, SocketType};

use super::deadline::Deadline;
use super::{Failure, Stage};
use crate::os::fd::poll;

/// A node that crashes closes nothing, so an idle connection is probed, and given up after three probes.
pub const PROBE_EVERY: Duration = Duration::from_secs(30);

pub fn look_up(name: &str, port: u16, deadline: Deadline) -> Result<Vec<SocketAddr>, Failure> {
    if let Ok(address) = name.parse() {
        return Ok(vec![SocketAddr::new(address, port)]);
    }
    let name = name.to_owned();
    let found = deadline.bound(Stage::NameLookup, move || (name, port).to_socket_addrs())?;
    found.map(Iterator::collect).map_err(|error| {
        // The resolver reports a lack of descriptors as an unknown name.
        let mut failure = Failure::from_io(Stage::NameLookup, &io::pipe().err().unwrap_or(error));
        failure.message = failure.message.replace("failed to lookup address information: ", "");
        failure
    })
}

/// Tries each address in turn. The socket is non-blocking.
pub fn connect(addresses: &[SocketAddr], deadline: Deadline) -> Result<TcpStream, Failure> {
    let mut outcome = Err(Failure::new(Stage::NameLookup, "the name has no usable address"));
    for address in addresses {
        outcome = connect_to(address, deadline.renewed(1));
        if outcome.is_ok() {
            break;
        }
    }
    outcome
}

fn connect_to(address: &SocketAddr, deadline: Deadline) -> Result<TcpStream, Failure> {
    let failed = |errno: Errno| Failure::from_io(Stage::Connect, &errno.into());
    let local = |errno: Errno| Failure::from_io(Stage::Local, &errno.into());
    let family = if address.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
    let flags = SocketFlags::NONBLOCK | SocketFlags::CLOEXEC;
    let socket = net::socket_with(family, SocketType::STREAM, flags, None).map_err(local)?;
    net::sockopt::set_tcp_nodelay(&socket, true).map_err(failed)?;
    net::sockopt::set_socket_keepalive(&socket, true).map_err(failed)?;
    net::sockopt::set_tcp_keepidle(&socket, PROBE_EVERY).map_err(failed)?;
    net::sockopt::set_tcp_keepintvl(&socket, PROBE_EVERY).map_err(failed)?;
    net::sockopt::set_tcp_keepcnt(&socket, 3).map_err(failed)?;
    match net::connect(&socket, address) {
        Ok(()) | Err(Errno::INPROGRESS) => {}
        // These come from this machine's routes, firewall and ports, before any packet has left.
        Err(errno @ (Errno::NETUNREACH | Errno::ADDRNOTAVAIL | Errno::ACCESS | Errno::PERM)) => {
            return Err(local(errno));
        }
        Err(errno) => return Err(failed(errno)),
    }
    wait(&socket, PollFlags::OUT, deadline, Stage::Connect)?;
    net::sockopt::socket_error(&socket).and_then(|pending| pending).map_err(failed)?;
    Ok(socket.into())
}

pub fn wait(socket: &impl AsFd, events: PollFlags, deadline: Deadline, stage: Stage) -> Result<(), Failure> {
    while !poll(&mut [PollFd::new(socket, events)], deadline.slice(stage)?) {}
    Ok(())
}
