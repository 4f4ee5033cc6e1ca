//! The spellings of Hydra and Open MPI. Both take long options with one dash, which clap does not.

use std::collections::VecDeque;
use std::env;
use std::ffi::OsString;
use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;

use clap::{CommandFactory, Parser as _};
use itertools::Itertools;

use super::printer::Style;
use super::request::{self, Request, Section};
use super::{Manner, execute};
use crate::cli::connect::ConnectArgs;
use crate::placement::{CpuUnit, Host, Order, hosts};
use crate::transport::Via;

const USAGE: &str = include_str!("mpiexec-usage.txt");

/// `name` is `mpiexec` or `mpirun`, and `arguments` are those after it.
pub fn main(name: &str, arguments: impl IntoIterator<Item = OsString>) -> ExitCode {
    let words: VecDeque<_> = arguments.into_iter().collect();
    let about = match words.front().and_then(|first| option_name(first.to_str()?)) {
        Some("h" | "help") => format!("Usage: {name} {USAGE}"),
        Some("V" | "version") => format!("{name} (shakedown) {}\n", env!("CARGO_PKG_VERSION")),
        // 110 is what Open MPI gives.
        _ => return execute(parse(name, words), &Manner { name, timed_out: 110 }),
    };
    let _ = io::stdout().write_all(about.as_bytes());
    ExitCode::SUCCESS
}

fn option_name(word: &str) -> Option<&str> {
    word.strip_prefix("--").or(word.strip_prefix('-'))
}

#[derive(Default)]
struct Parser {
    words: VecDeque<OsString>,
    request: Request,
    section: Section,
    order: Option<Order>,
    /// Hydra deals ranks out in turn to hosts that state no slots.
    is_hydra: bool,
    insists_on_ssh: bool,
    /// The words for [`Reach`].
    reach: Vec<OsString>,
}

#[derive(clap::Parser)]
#[command(no_binary_name = true)]
struct Reach {
    #[command(flatten)]
    connect: ConnectArgs,
}

fn parse(name: &str, words: VecDeque<OsString>) -> Result<Request, String> {
    let mut parser = Parser { words, is_hydra: name == "mpiexec", ..Parser::default() };
    if let Ok(seconds) = env::var("MPIEXEC_TIMEOUT") {
        parser.request.time_limit = time_limit(&seconds).map_err(|error| format!("MPIEXEC_TIMEOUT: {error}"))?;
    }
    loop {
        parser.read_options()?;
        let length = parser.words.iter().position(|word| word == ":").unwrap_or(parser.words.len());
        parser.section.command = parser.words.drain(..length).collect();
        if parser.section.command.is_empty() {
            return Err(format!("no program given; see {name} --help"));
        }
        parser.request.sections.push(std::mem::take(&mut parser.section));
        if parser.words.pop_front().is_none() {
            return parser.finish();
        }
    }
}

impl Parser {
    fn read_options(&mut self) -> Result<(), String> {
        while let Some(word) = self.words.front().and_then(|word| word.to_str()).map(str::to_owned) {
            let Some(option) = option_name(&word) else { break };
            self.words.pop_front();
            let (option, attached) =
                option.split_once('=').map_or((option, None), |(option, value)| (option, Some(value)));
            if option.is_empty() {
                break;
            }
            let words_after = self.words.len();
            attached.into_iter().for_each(|value| self.words.push_front(value.into()));
            if !self.option(option).map_err(|error| format!("{word}: {error}"))? {
                return Err(format!("{word} is not a supported option; --help lists those that are"));
            }
            if self.words.len() > words_after {
                return Err(format!("{word}: this option takes no value"));
            }
        }
        Ok(())
    }

    /// Each of these returns whether it knows the option.
    fn option(&mut self, option: &str) -> Result<bool, String> {
        Ok(self.placement(option)? || self.environment(option)? || self.other(option)? || self.reach(option)?)
    }

    fn placement(&mut self, option: &str) -> Result<bool, String> {
        match option {
            "n" | "np" | "c" => self.section.ranks = Some(count(&self.text()?)?),
            "ppn" | "N" | "npernode" | "perhost" => self.request.per_node = Some(count(&self.text()?)?),
            "pernode" => self.request.per_node = Some(1),
            "hosts" | "hostlist" | "host" | "H" => {
                let listed = hosts::parse_list(&self.text()?).map_err(|error| error.to_string())?;
                self.add_hosts(listed)?;
            }
            "f" | "hostfile" | "machinefile" | "default-hostfile" => {
                let listed = request::read_host_file(self.value()?.as_ref())?;
                self.add_hosts(listed)?;
            }
            "oversubscribe" => self.request.oversubscribe = true,
            "nooversubscribe" => self.request.oversubscribe = false,
            "rr" | "bynode" => self.order = Some(Order::Cyclic),
            "byslot" => self.order = Some(Order::Block),
            "map-by" => self.text().and_then(|policy| self.map_by(&policy))?,
            "bind-to" => self.text().and_then(|policy| self.bind_to(&policy))?,
            _ => return Ok(false),
        }
        self.is_hydra |= matches!(option, "hosts" | "hostlist" | "f");
        Ok(true)
    }

    fn environment(&mut self, option: &str) -> Result<bool, String> {
        match option {
            "x" => self
                .value()
                .and_then(|setting| request::variable(&setting))
                .map(|pair| self.request.variables.push(pair))?,
            "genv" => self.name_and_value().map(|pair| self.request.variables.push(pair))?,
            "env" => self.name_and_value().map(|pair| self.section.variables.push(pair))?,
            "genvlist" | "envlist" => {
                let names = self.text()?;
                self.request
                    .variables
                    .extend(names.split(',').filter_map(|name| request::variable(name.as_ref()).ok()));
                self.request.clean_environment = true;
            }
            "genvnone" | "envnone" => self.request.clean_environment = true,
            "genvall" | "envall" => self.request.clean_environment = false,
            "mca" | "gmca" | "omca" | "pmixmca" => {
                let prefix = if option == "pmixmca" { "PMIX" } else { "OMPI" };
                let setting = (format!("{prefix}_MCA_{}", self.text()?).into(), self.value()?);
                self.request.variables.push(setting);
            }
            "wdir" | "wd" if self.request.sections.is_empty() => self.request.directory = Some(self.value()?),
            "wdir" | "wd" => self.section.directory = Some(self.value()?),
            "s" | "preload-binary" | "copy" => self.request.copy = true,
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn other(&mut self, option: &str) -> Result<bool, String> {
        match option {
            "l" | "prepend-rank" => self.request.style = Style::Labelled,
            "tag-output" => self.request.style = Style::Tagged,
            "timeout" => self.request.time_limit = time_limit(&self.text()?)?,
            "stdin" => self.request.no_stdin = self.one_of(&["0", "none"])? == "none",
            "launcher" | "bootstrap" => self.insists_on_ssh = self.one_of(&["ssh", "slurm"])? == "ssh",
            "dry-run" => self.request.dry_run = true,
            "allow-singletons" => self.request.allow_singletons = true,
            "pmix-library" => self.request.pmix_library = Some(self.value()?),
            "h" | "help" | "V" | "version" => return Err("give it by itself".into()),
            "allow-run-as-root" | "q" | "quiet" => {}
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// The flags that advice about an unreachable node names.
    fn reach(&mut self, option: &str) -> Result<bool, String> {
        let flags = Reach::command();
        let Some(flag) = flags.get_arguments().find(|flag| flag.get_long() == Some(option)) else { return Ok(false) };
        let value = flag.get_action().takes_values().then(|| self.value()).transpose()?;
        self.reach.extend([format!("--{option}").into()].into_iter().chain(value));
        Ok(true)
    }

    fn add_hosts(&mut self, listed: Vec<Host>) -> Result<(), String> {
        if !self.request.sections.is_empty() {
            return Err("hosts apply to the whole job, so name them before the first program".into());
        }
        self.request.hosts.get_or_insert_default().extend(listed);
        Ok(())
    }

    /// `node`, `slot`, `core` or `ppr:N:node`, and after colons `PE=N` or `OVERSUBSCRIBE`.
    fn map_by(&mut self, policy: &str) -> Result<(), String> {
        let policy = policy.to_lowercase();
        let parts: Vec<_> = policy.split([':', ',']).collect();
        let modifiers = match parts[..] {
            ["ppr", ranks, "node", ref modifiers @ ..] => {
                self.request.per_node = Some(count(ranks)?);
                modifiers
            }
            // Within a node, bound ranks are always spread over its sockets.
            [unit @ ("" | "node" | "slot" | "core" | "socket" | "package" | "numa"), ref modifiers @ ..] => {
                self.order = Some(if unit == "node" { Order::Cyclic } else { Order::Block });
                modifiers
            }
            _ => return Err(format!("`{policy}` is not supported; use node, slot, core, socket, numa or ppr:N:node")),
        };
        for modifier in modifiers {
            match modifier.strip_prefix("pe=") {
                Some(cores) => {
                    (self.request.unit, self.request.units_per_rank) = (Some(CpuUnit::Core), Some(count(cores)?))
                }
                None if *modifier == "oversubscribe" => self.request.oversubscribe = true,
                None => return Err(format!("`{modifier}` is not supported; use PE=N or OVERSUBSCRIBE")),
            }
        }
        Ok(())
    }

    /// A unit, and after a colon Hydra's count or Open MPI's leave to overload, which is always given.
    fn bind_to(&mut self, policy: &str) -> Result<(), String> {
        let policy = policy.to_lowercase();
        let (unit, detail) = policy.split_once(':').unwrap_or((&policy, "overload-allowed"));
        self.request.unit = request::cpu_unit(unit)?;
        if detail != "overload-allowed" {
            self.request.units_per_rank = Some(count(detail)?);
        }
        Ok(())
    }

    fn value(&mut self) -> Result<OsString, String> {
        self.words.pop_front().ok_or("a value is missing".into())
    }

    fn text(&mut self) -> Result<String, String> {
        self.value().map(|value| value.to_string_lossy().into_owned())
    }

    fn one_of(&mut self, choices: &[&str]) -> Result<String, String> {
        Some(self.text()?)
            .filter(|text| choices.contains(&text.as_str()))
            .ok_or(format!("use {}", choices.join(" or ")))
    }

    /// `NAME VALUE` or `NAME=VALUE`.
    fn name_and_value(&mut self) -> Result<(OsString, OsString), String> {
        let mut setting = self.value()?;
        if !setting.as_encoded_bytes().contains(&b'=') {
            setting.extend(["=".into(), self.value()?]);
        }
        request::variable(&setting)
    }

    fn finish(mut self) -> Result<Request, String> {
        if self.request.hosts.is_none() {
            let file_in = |name| env::var_os(name).map(|file| request::read_host_file(file.as_ref()));
            let pbs_job = || env::var_os("PBS_JOBID").and_then(|_| file_in("PBS_NODEFILE"));
            self.request.hosts =
                file_in("HYDRA_HOST_FILE").or_else(request::allocation).or_else(pbs_job).transpose()?;
        }
        let first_line = |error: clap::Error| error.to_string().lines().take(1).join("").replacen("error: ", "", 1);
        self.request.ssh = Reach::try_parse_from(&self.reach).map_err(first_line)?.connect.options();
        // Ranks on this machine need no launcher.
        if self.insists_on_ssh && self.request.hosts.iter().flatten().any(|host| host.name != "localhost") {
            self.request.ssh.via = Via::Ssh;
        }
        let states_slots =
            self.request.per_node.is_some() || self.request.hosts.iter().flatten().any(|host| host.slots.is_some());
        let repeats = !self.request.hosts.iter().flatten().map(|host| &host.name).all_unique();
        let usual = if self.is_hydra && !states_slots && !repeats { Order::Cyclic } else { Order::Block };
        Ok(Request { order: self.order.unwrap_or(usual), ..self.request })
    }
}

fn count(text: &str) -> Result<u32, String> {
    text.parse().ok().filter(|&count| count > 0).ok_or_else(|| format!("`{text}` is not a whole number above 0"))
}

/// Both launchers take seconds, and 0 for no limit.
fn time_limit(seconds: &str) -> Result<Option<Duration>, String> {
    let seconds: u32 = seconds.trim().parse().map_err(|_| format!("`{seconds}` is not a whole number of seconds"))?;
    Ok((seconds > 0).then(|| Duration::from_secs(seconds.into())))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::launch::Launch;
    use crate::placement::Binding;

    fn launch(line: &str) -> Result<Launch, String> {
        let (name, rest) = line.split_once(' ').unwrap();
        parse(name, rest.split(' ').map(OsString::from).collect())?.to_launch()
    }

    #[test]
    fn each_launcher_keeps_its_placement() {
        for (line, expected) in [
            ("mpiexec -hosts a,b -n 4 app", "abab"),
            ("mpirun -hosts a,b -np 4 app", "abab"),
            ("mpiexec -hosts a,b -n 4 -ppn 2 app", "aabb"),
            ("mpiexec -hosts a,a,b app", "aab"),
            ("mpirun -H a:3,b:1 app", "aaab"),
            ("mpirun --host=a:2,b:2 --map-by node app", "abab"),
            ("mpirun --host a,b --map-by ppr:2:node app", "aabb"),
            ("mpirun -H a:1,b:1 --map-by :OVERSUBSCRIBE -n 3 -- app", "aba"),
        ] {
            let placement = launch(line).unwrap().job.placement.clone();
            assert_eq!(
                (0..placement.size()).map(|rank| placement.host_of(rank)).collect::<String>(),
                expected,
                "{line}"
            );
        }
    }

    #[test]
    fn sections_keep_their_own_arguments_and_variables() {
        let line = "mpiexec -H a -genvnone -genv A 1 --mca btl tcp -n 1 -env B=2 one -n 9 : -n 2 -wdir /w two";
        let job = launch(line).unwrap().job;
        let brief = |index: usize| {
            let program = &job.programs[index];
            format!("{} {:?} {:?} {:?}", program.ranks, program.path, program.arguments, program.variables)
        };
        assert_eq!(brief(0), r#"1 "one" ["-n", "9"] [("A", "1"), ("OMPI_MCA_btl", "tcp"), ("B", "2")]"#);
        assert_eq!(brief(1), r#"2 "two" [] [("A", "1"), ("OMPI_MCA_btl", "tcp")]"#);
        assert_eq!([0, 1, 2].map(|rank| job.program_of(rank)), [0, 1, 1]);
    }

    #[test]
    fn both_spellings_of_a_wide_binding_agree() {
        for line in ["mpiexec -H a -bind-to core:4 app", "mpirun -H a --map-by slot:PE=4 --bind-to core app"] {
            assert_eq!(launch(line).unwrap().job.binding, Some(Binding { unit: CpuUnit::Core, width: 4 }));
        }
    }

    #[test]
    fn nodes_are_reached_as_the_options_say() {
        let ssh =
            launch("mpiexec -launcher ssh -user ops --accept-new-host-keys --port=2 -H a app").unwrap().reach.unwrap();
        assert_eq!((ssh.via, ssh.user.as_deref(), ssh.port), (Via::Ssh, Some("ops"), Some(2)));
        assert!(ssh.accept_new_host_keys);
        assert_eq!(launch("mpiexec -launcher ssh -H localhost app").unwrap().reach, None);
    }

    #[test]
    fn what_cannot_be_honoured_is_refused() {
        for (line, message) in [
            ("mpirun --rankfile r app", "--rankfile is not a supported option"),
            ("mpirun --oversubscribe=1 app", "--oversubscribe=1: this option takes no value"),
            ("mpirun -H a --port x app", "invalid value 'x' for '--port"),
            ("mpirun -n", "-n: a value is missing"),
            ("mpirun -n 0 app", "-n: `0` is not a whole number above 0"),
            ("mpirun -n 1 app :", "no program given"),
            ("mpirun -H a -n 1 a : b", "with several programs, each needs its own -n"),
            ("mpirun -n 1 a : -n 1 -H b b", "-H: hosts apply to the whole job"),
            ("mpirun --map-by ppr:1:socket app", "--map-by: `ppr:1:socket` is not supported"),
            ("mpirun -H a:2 -n 3 app", "3 ranks do not fit in 2 slots"),
        ] {
            let error = launch(line).err().unwrap();
            assert!(error.starts_with(message), "{line}: {error}");
        }
    }
}
