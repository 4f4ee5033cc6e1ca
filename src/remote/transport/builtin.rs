//! Starts a command through libssh2.

use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;

use libssh2_sys as raw;
use rustix::event::PollFlags;
use ssh2::{ErrorCode, Session};
use tracing::info;

use super::channel::{Connection, SshChannel};
use super::deadline::Deadline;
use super::host_key::Expectation;
use super::keys::{AgentKeys, open_agent};
use super::raw_channel::{RawChannel, WOULD_BLOCK};
use super::settings::Settings;
use super::ssh::{Attempt, Setback};
use super::{Failure, Stage, Stream, algorithms, tcp};

/// How a connection that the server closed shows during the handshake.
const CLOSED: [i32; 5] = [
    raw::LIBSSH2_ERROR_BANNER_RECV,
    raw::LIBSSH2_ERROR_BANNER_SEND,
    raw::LIBSSH2_ERROR_SOCKET_SEND,
    raw::LIBSSH2_ERROR_SOCKET_DISCONNECT,
    raw::LIBSSH2_ERROR_SOCKET_RECV,
];

pub fn start(attempt: &Attempt<'_>) -> Result<Stream, Setback> {
    let settings = &attempt.profile.settings;
    let expectation = Expectation::of(attempt.hostname, settings, &attempt.profile.trust);
    if expectation.has_authority() {
        return Err(Setback::NeedsOpenSsh(Failure::new(Stage::HostKey, "host certificates need OpenSSH's ssh")));
    }
    let session = Session::new().map_err(unsupported)?;
    algorithms::choose(&session, settings, &expectation).map_err(unsupported)?;
    let deadline = attempt.deadline.renewed(1);
    let node = attempt.host;
    info!(node, waiting = true, "looking up the name, for the built-in client");
    let mut addresses = tcp::look_up(attempt.hostname, settings.port, deadline)?;
    addresses.retain(|address| is_permitted(address, settings));
    info!(node, "{} is {addresses:?}", attempt.hostname);
    info!(node, waiting = true, "connecting");
    let socket = tcp::connect(&addresses, deadline)?;
    let address = socket.peer_addr();
    info!(node, waiting = true, "exchanging keys");
    let connection = handshake(session, socket, deadline.renewed(1))?;

    let key = connection.session.host_key().map(|(key, _)| key).unwrap_or_default();
    expectation.check(key)?;
    if address.is_ok_and(|address| expectation.address_disagrees(address.ip(), key)) {
        return Err(Setback::NeedsOpenSsh(Failure::changed_host_key()));
    }
    info!(node, waiting = true, "the host key is trusted; logging in as {}", attempt.user);
    let logged_in = log_in(connection, attempt, deadline.renewed(1)).map_err(|failure| hung("the login", failure))?;
    let Some(connection) = logged_in else {
        let refusal = Failure::new(Stage::Login, format!("no key was accepted for {}", attempt.user));
        return Err(Setback::NeedsOpenSsh(refusal));
    };
    info!(node, waiting = true, "logged in; opening a session");
    Ok(run(connection, attempt, deadline.renewed(1))?)
}

fn is_permitted(address: &SocketAddr, settings: &Settings) -> bool {
    match settings.get("addressfamily") {
        Some("inet") => address.is_ipv4(),
        Some("inet6") => address.is_ipv6(),
        _ => true,
    }
}

fn unsupported(error: ssh2::Error) -> Setback {
    Setback::NeedsOpenSsh(Failure::new(Stage::Handshake, error.message()))
}

fn handshake(mut session: Session, socket: TcpStream, deadline: Deadline) -> Result<Connection, Setback> {
    let socket = Arc::new(socket);
    session.set_blocking(false);
    session.set_tcp_stream(Arc::clone(&socket));
    let connection = Connection { session: session.clone(), socket };
    let outcome = complete(&connection, deadline, Stage::Connect, || session.handshake());
    match outcome.map_err(|failure| hung("SSH", failure))? {
        Ok(()) => Ok(connection),
        Err(error) if matches!(error.code(), ErrorCode::Session(code) if CLOSED.contains(&code)) => {
            Err(Setback::Dropped(Failure::dropped(Stage::Handshake, None)))
        }
        Err(error) => Err(unsupported(error)),
    }
}

/// Rewords the timeout of a step that follows the TCP connection.
fn hung(step: &str, failure: Failure) -> Failure {
    match failure.stage {
        Stage::Connect => Failure::new(Stage::Connect, format!("the port is open, but {step} {}", failure.message))
            .advise("the node may be hung or overloaded: check its console"),
        _ => failure,
    }
}

/// Gives the connection back if a key was accepted.
fn log_in(
    mut connection: Connection,
    attempt: &Attempt<'_>,
    deadline: Deadline,
) -> Result<Option<Connection>, Failure> {
    if let Some(keys) = attempt.agent().cloned() {
        let user = attempt.user.to_owned();
        let offer = move || (log_in_with_agent(&connection, &user, &keys, deadline), connection);
        // libssh2 waits for the agent without a limit. The host's own time runs out before this does.
        let accepted;
        (accepted, connection) = deadline.renewed(2).bound(Stage::Login, offer).map_err(blame_agent)?;
        if accepted? {
            return Ok(Some(connection));
        }
    }
    for key in &attempt.profile.keys.plain {
        let offer = || connection.session.userauth_pubkey_memory(attempt.user, None, key, None);
        if complete(&connection, deadline, Stage::Connect, offer)?.is_ok() {
            return Ok(Some(connection));
        }
    }
    Ok(None)
}

fn blame_agent(failure: Failure) -> Failure {
    match failure.stage {
        Stage::Login => Failure::new(Stage::Local, format!("the SSH agent {}", failure.message))
            .advise("it may be waiting for a touch or a confirmation; unset SSH_AUTH_SOCK to use key files"),
        _ => failure,
    }
}

fn log_in_with_agent(
    connection: &Connection,
    user: &str,
    keys: &AgentKeys,
    deadline: Deadline,
) -> Result<bool, Failure> {
    let Ok(agent) = open_agent(&connection.session, &keys.socket) else { return Ok(false) };
    let held = agent.identities().unwrap_or_default();
    for key in keys.blobs.iter().filter_map(|blob| held.iter().find(|key| key.blob() == blob)) {
        if complete(connection, deadline, Stage::Connect, || agent.userauth(user, key))?.is_ok() {
            return Ok(true);
        }
    }
    Ok(false)
}

fn run(connection: Connection, attempt: &Attempt<'_>, deadline: Deadline) -> Result<Stream, Failure> {
    let refused = |error: ssh2::Error| Failure::turned_away(format!("the server refused: {}", error.message()));
    let opened = complete(&connection, deadline, Stage::Start, || RawChannel::open(&connection.session))?;
    let channel = opened.map_err(refused)?;
    for (name, value) in &attempt.profile.environment {
        // Servers refuse the variables that they do not list.
        let _ = complete(&connection, deadline, Stage::Start, || channel.set_variable(name, value))?;
    }
    complete(&connection, deadline, Stage::Start, || channel.exec(attempt.command))?.map_err(refused)?;
    Ok(Stream::new(SshChannel::new(connection, channel)))
}

/// Repeats a call until it no longer would block. The outer error is the deadline's.
fn complete<T>(
    connection: &Connection,
    mut deadline: Deadline,
    stage: Stage,
    mut call: impl FnMut() -> Result<T, ssh2::Error>,
) -> Result<Result<T, ssh2::Error>, Failure> {
    loop {
        // A call is slow only for this machine's reasons, such as an agent that waits for a touch.
        match deadline.excusing(&mut call) {
            Err(error) if error.code() == WOULD_BLOCK => {
                let events = if connection.is_blocked_sending() { PollFlags::OUT } else { PollFlags::IN };
                tcp::wait(&connection.socket, events, deadline, stage)?;
            }
            outcome => return Ok(outcome),
        }
    }
}
