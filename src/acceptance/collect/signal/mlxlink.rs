//! Runs mlxlink or mstlink, which are one program. It can also take a link down, so its arguments are made only here.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::acceptance::protocol::LinkQuery;
use crate::acceptance::record::switches::{Answer, Cause, Printed, ToolError};
use crate::remote::transport::{Deadline, Output, Stream};
use crate::units::Bytes;

const NAMES: [&str; 2] = ["mlxlink", "mstlink"];
/// An ordinary user's PATH may leave these out.
const USUAL_FOLDERS: [&str; 3] = ["/usr/bin", "/usr/sbin", "/usr/local/bin"];
/// The module, the counters, and as JSON.
const READING: [&str; 3] = ["-m", "-c", "--json"];
/// A reading is about 6 KiB.
const MOST_OUTPUT: Bytes = Bytes::kib(64);
const LONGEST_COMPLAINT: usize = 160;

pub struct Mlxlink {
    programs: Vec<PathBuf>,
    sudo: bool,
}

impl Mlxlink {
    pub fn find(path: &OsStr, sudo: bool) -> Self {
        let folders = std::env::split_paths(path).chain(USUAL_FOLDERS.map(PathBuf::from));
        let folders: Vec<_> = folders.filter(|folder| folder.is_absolute()).collect();
        let find = |name| folders.iter().map(|folder| folder.join(name)).find(|program| program.is_file());
        Self { programs: NAMES.iter().filter_map(find).collect(), sudo }
    }

    /// Tries each program with each name of the device. `None` for a card that is not theirs to read.
    pub fn read(&self, sys: &Path, query: &LinkQuery, deadline: Deadline) -> Option<Answer> {
        let lists = Some(argument_lists(sys, query)).filter(|lists| !lists.is_empty())?;
        let mut first_error = None;
        for (program, arguments) in itertools::iproduct!(&self.programs, &lists) {
            match self.run(program, arguments, deadline) {
                Err(error) if error.cause != Cause::CutOff => first_error = first_error.or(Some(error)),
                answer => return Some(answer),
            }
        }
        let advice = "install NVIDIA's MFT, or an mstflint that has mstlink";
        Some(
            Err(first_error.unwrap_or_else(|| ToolError::new(Cause::NotInstalled, "mlxlink is not installed", advice))),
        )
    }

    fn run(&self, program: &Path, arguments: &[String], deadline: Deadline) -> Answer {
        let mut command = Command::new(if self.sudo { Path::new("sudo") } else { program });
        if self.sudo {
            command.arg("-n").arg(program);
        }
        let name = program.file_name().unwrap_or_default().display();
        let advice = "it needs root, or `cable_health: {sudo: true}`; a switch must also allow in-band access";
        let mut stream = Stream::local(command.args(arguments))
            .map_err(|error| ToolError::new(Cause::Failed, format!("{name} did not start: {error}"), advice))?;
        let (end, Output { stdout, stderr }) = stream.collect(deadline, MOST_OUTPUT.0 as usize).map_err(|failure| {
            stream.kill();
            let advice = "run it by hand, and read the node's dmesg";
            ToolError::new(Cause::CutOff, format!("{name} did not finish: {}", failure.message), advice)
        })?;
        let [stdout, stderr] = [stdout, stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        // It exits with 1 if any section failed, and the others are still good.
        if stdout.contains("Operational Info") {
            return Ok(Printed { stdout, stderr });
        }
        let said =
            console::strip_ansi_codes(&format!("{stderr}\n{stdout}")).split_whitespace().collect::<Vec<_>>().join(" ");
        let said: String = said.chars().take(LONGEST_COMPLAINT).collect();
        Err(ToolError::new(Cause::Failed, format!("{name} {end}: {said}").trim_end_matches([':', ' ']), advice))
    }
}

/// The tool takes abbreviated flags, so no text from elsewhere may begin an argument unless it is a PCI address.
fn argument_lists(sys: &Path, query: &LinkQuery) -> Vec<Vec<String>> {
    let list = |device: String, port: Option<String>| {
        let port = port.into_iter().flat_map(|port| ["-p".to_owned(), port]);
        ["-d".to_owned(), device].into_iter().chain(port).chain(READING.map(str::to_owned)).collect()
    };
    match query {
        LinkQuery::Switch { lid, port, numbering, through } => {
            vec![list(format!("lid-{lid},{},{}", through.device, through.port), Some(numbering.label(*port)))]
        }
        LinkQuery::Card { address, interface } => {
            // The tool does not know names such as `ibp59s0`.
            let address = address.clone().or_else(|| address_of(sys, interface.as_ref()?));
            let is_address = |text: &String| text.chars().all(|c| c.is_ascii_hexdigit() || matches!(c, ':' | '.'));
            let Some(address) = address.filter(is_address) else { return Vec::new() };
            // Under Secure Boot only this name opens.
            let controls = fs::read_dir(sys.join("bus/pci/devices").join(&address).join("fwctl"));
            let controls = controls.into_iter().flatten().flatten();
            let controls = controls.map(|control| format!("/dev/fwctl/{}", control.file_name().display()));
            [address].into_iter().chain(controls).map(|device| list(device, None)).collect()
        }
    }
}

/// For the members of a bond, which have no RDMA device of their own.
fn address_of(sys: &Path, interface: &str) -> Option<String> {
    let device = sys.join("class/net").join(interface).join("device").canonicalize().ok()?;
    let is_nvidia = fs::read_to_string(device.join("vendor")).ok()?.trim() == "0x15b3";
    Some(device.file_name()?.to_str()?.to_owned()).filter(|_| is_nvidia && !device.join("physfn").exists())
}

#[cfg(test)]
#[path = "mlxlink_tests.rs"]
mod tests;
