//! Works out from what the system's `ssh` printed why it did not get in.

use itertools::Itertools;

use super::ssh::Setback;
use super::{Failure, Stage};
use crate::text::printable;

/// The reasons for a failed TCP connection that come from the far end, or from its silence.
const HOST_IS_DOWN: [&str; 5] =
    ["Connection refused", "Connection timed out", "Connection reset by peer", "No route to host", "Host is down"];
/// How ssh's own remarks begin. They name the host, which would keep like failures from folding.
const REMARKS: [&str; 6] = [
    "Connection closed by ",
    "Connection reset by ",
    "Disconnected from ",
    "Received disconnect from ",
    "Warning: Permanently added ",
    "Authentication failed.",
];
/// The reason for a refusal comes last, after any legal notice.
const QUOTED_LINES: usize = 3;
const LONGEST_QUOTE: usize = 400;

/// A banner may say anything, so ssh's messages are known by phrases that no notice would hold.
pub fn explain(stderr: &str, user: &str, has_proxy: bool) -> Setback {
    let lines = || stderr.lines().map(str::trim).filter(|line| !line.is_empty());
    let line_with = |phrases: &[&str]| lines().rfind(|line| phrases.iter().any(|phrase| line.contains(phrase)));
    let reason = |line: &str| printable(line.rsplit(": ").next().unwrap_or(line)).into_owned();
    let quote_except = |own: &str| quote(lines().filter(|line| *line != own));
    let has_timed_out = |line: &&str| {
        *line == "Connection timed out during banner exchange"
            || line.starts_with("Connection to ") && line.contains(" port ") && line.ends_with(" timed out")
            || line.starts_with("Timeout, server ")
    };
    let failure = if line_with(&["REVOKED HOST KEY", "revoked by file"]).is_some() {
        Failure::revoked_host_key()
    } else if line_with(&["Host key verification failed"]).is_some() {
        match (line_with(&["IDENTIFICATION HAS CHANGED"]), line_with(&["Certificate invalid"])) {
            (Some(_), _) => Failure::changed_host_key(),
            (None, Some(line)) => Failure::new(Stage::HostKey, printable(line)),
            (None, None) => Failure::unknown_host_key(),
        }
    } else if let Some(line) = line_with(&["Bad server host key"]) {
        Failure::new(Stage::HostKey, printable(line))
    } else if let Some(line) = line_with(&["Could not resolve hostname"]) {
        if has_proxy {
            Failure::new(Stage::Proxy, printable(line))
        } else {
            Failure::new(Stage::NameLookup, reason(line))
        }
    } else if let Some(line) = line_with(&["Permission denied (", "Too many authentication failures"]) {
        let refusal = format!("{} for {user}", reason(line).trim_end_matches('.'));
        Failure::new(Stage::Login, followed_by(refusal, quote_except(line)))
    } else if let Some(line) = line_with(&["ssh: connect to host "]) {
        match reason(line) {
            // Behind a proxy, the only host that an ssh here connects to is the jump host.
            _ if has_proxy => Failure::new(Stage::Proxy, printable(line)),
            reason if HOST_IS_DOWN.contains(&reason.as_str()) => Failure::new(Stage::Connect, reason),
            reason => Failure::new(Stage::Local, followed_by(reason, quote_except(line))),
        }
    } else if let Some(line) = line_with(&[": open failed: "]) {
        match reason(line) {
            reason if HOST_IS_DOWN.contains(&reason.as_str()) => Failure::new(Stage::Connect, reason),
            _ if has_proxy => Failure::new(Stage::Proxy, printable(line)),
            reason => Failure::turned_away(format!("the server refused: {reason}")),
        }
    } else if lines().any(|line| has_timed_out(&line)) {
        Failure::new(if has_proxy { Stage::Proxy } else { Stage::Connect }, "SSH timed out")
    } else if let Some(line) = line_with(&["Unable to negotiate with "]) {
        Failure::new(Stage::Handshake, printable(line.split_once(": ").map_or(line, |(_, reason)| reason)))
    } else if let Some(line) = line_with(&["_exchange_identification"]) {
        // A proxy command that fails looks the same, apart from what it printed.
        let stage = if has_proxy { Stage::Proxy } else { Stage::Handshake };
        return Setback::Dropped(Failure::dropped(stage, quote_except(line)));
    } else {
        // PAM's refusals end so: with a banner, and then a closed connection.
        Failure::turned_away(followed_by(format!("the connection for {user} was closed"), quote(lines())))
    };
    Setback::Final(failure)
}

fn quote<'a>(lines: impl Iterator<Item = &'a str>) -> Option<String> {
    let is_remark = |line: &str| REMARKS.iter().any(|start| line.starts_with(start));
    let worded = lines.filter(|line| line.contains(char::is_alphanumeric) && !is_remark(line));
    let text = worded.tail(QUOTED_LINES).join(" | ").chars().tail(LONGEST_QUOTE).collect::<String>();
    (!text.is_empty()).then(|| printable(&text).into_owned())
}

fn followed_by(message: String, quote: Option<String>) -> String {
    std::iter::once(message).chain(quote).join(": ")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn failure(stderr: &str, has_proxy: bool) -> Failure {
        let (Setback::Final(failure) | Setback::NeedsOpenSsh(failure) | Setback::Dropped(failure)) =
            explain(stderr, "ann", has_proxy);
        failure
    }

    #[test]
    fn only_a_host_that_does_not_answer_is_blamed() {
        let dropped = "kex_exchange_identification: Connection closed by remote host";
        for (stderr, has_proxy, is_blamed) in [
            ("ssh: connect to host n1 port 22: No route to host", false, true),
            ("Connection timed out during banner exchange", false, true),
            (&format!("channel 0: open failed: connect failed: Connection refused\n{dropped}"), true, true),
            (&format!("channel 0: open failed: administratively prohibited: open failed\n{dropped}"), true, false),
            (&format!("ssh: connect to host gate port 22: No route to host\n{dropped}"), true, false),
            ("ssh: connect to host n1 port 22: Network is unreachable", false, false),
            ("Unable to negotiate with 10.0.0.1 port 22: no matching cipher found.", false, false),
            ("Idle sessions are timed out\nConnection closed by 10.0.0.1 port 22", false, false),
            (dropped, false, false),
            ("", false, false),
        ] {
            assert_eq!(failure(stderr, has_proxy).blames_host(), is_blamed, "{stderr}");
        }
    }

    #[test]
    fn a_banner_is_quoted_as_text_and_without_the_address() {
        let stderr = "*****\nNo \x1b[2Jjobs here\n\nConnection closed by 10.0.0.1 port 22\r\n";
        assert_eq!(failure(stderr, false).message, r"the connection for ann was closed: No \u{1b}[2Jjobs here");
    }
}
