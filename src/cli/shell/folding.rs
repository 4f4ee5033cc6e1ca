//! Collects each host's output, and shows it host by host, folded, or as differences from the majority.

use std::io::{self, BufWriter, Write};
use std::mem;
use std::path::Path;

use indexmap::IndexMap;
use itertools::Itertools;

use super::Console;
use crate::gather::{MAX_DIFF_BYTES, by_trailing_number, diff, file_name};
use crate::hostset::{self, natural_cmp};
use crate::spool::{Spool, Stored};
use crate::sys::replacement::{Replacement, USUAL_MODE};

#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    Dshbak { folded: bool },
    Folded,
    Diff,
}

#[derive(Default)]
pub struct Folding {
    pub spool: Spool,
    outputs: Vec<(String, Stored)>,
    /// Lines that were read and had no label.
    pub unlabelled: u64,
}

/// The hosts that gave one output.
type Group<'a> = (&'a Stored, Vec<&'a str>);

impl Folding {
    pub fn add(&mut self, label: &str, output: Stored) {
        self.outputs.push((label.to_owned(), output));
    }

    pub fn show(mut self, style: Style, console: &mut Console) -> io::Result<()> {
        let mut outputs = mem::take(&mut self.outputs);
        let order = if let Style::Dshbak { .. } = style { by_trailing_number } else { natural_cmp };
        outputs.sort_by(|a, b| order(&a.0, &b.0));
        if style == (Style::Dshbak { folded: false }) {
            return outputs.iter().try_for_each(|(label, output)| self.block(label, output, console));
        }
        let mut groups: IndexMap<&Stored, Vec<&str>> = IndexMap::new();
        for (label, output) in &outputs {
            groups.entry(output).or_default().push(label);
        }
        let groups = groups.into_iter().collect_vec();
        match style {
            Style::Diff => self.differences(&groups, console),
            Style::Folded if groups.iter().all(|(output, _)| output.size() == 0) => Ok(()),
            Style::Folded => {
                groups.iter().try_for_each(|(output, hosts)| self.block(&with_count(hosts), output, console))
            }
            Style::Dshbak { .. } => groups
                .iter()
                .try_for_each(|(output, hosts)| self.block(&hostset::fold_last_number(hosts), output, console)),
        }
    }

    /// Writes one file for each host. One that cannot be written does not stop the others.
    pub fn save(mut self, directory: &Path, console: &mut Console) -> bool {
        let mut all_saved = true;
        for (label, output) in &self.outputs {
            let path = directory.join(file_name(label));
            let saved = Replacement::create(&path, USUAL_MODE).map(BufWriter::new).and_then(|mut file| {
                self.spool.copy(output, &mut file)?;
                file.into_inner()?.keep()
            });
            if let Err(error) = saved {
                console.say(format_args!("{}: {error}", path.display()));
                all_saved = false;
            }
        }
        all_saved
    }

    fn block(&mut self, title: &str, output: &Stored, console: &mut Console) -> io::Result<()> {
        let out = &mut console.stdout;
        out.write_all(heading(title).as_bytes())?;
        if self.spool.copy(output, out)?.is_some_and(|last| last != b'\n') { writeln!(out) } else { Ok(()) }
    }

    fn differences(&mut self, groups: &[Group], console: &mut Console) -> io::Result<()> {
        let largest = groups.iter().max_set_by_key(|(_, hosts)| hosts.len());
        let Some((usual, majority)) = largest.first() else { return Ok(()) };
        let title = with_count(majority);
        if groups.len() == 1 {
            console.say(format_args!("no differences among {title}"));
        } else if largest.len() > 1 {
            console.say(format_args!("no output has a majority, so the others are compared with {title}"));
        }
        for (output, hosts) in groups.iter().filter(|(output, _)| output != usual) {
            let hunks = if usual.size().max(output.size()) > MAX_DIFF_BYTES {
                format!("output differs, and is too large to compare: {} and {} bytes\n", usual.size(), output.size())
            } else {
                diff(&self.spool.read(usual)?, &self.spool.read(output)?)
            };
            write!(console.stdout, "--- {title}\n+++ {}\n{hunks}", with_count(hosts))?;
        }
        Ok(())
    }
}

pub fn heading(title: &str) -> String {
    const RULE: &str = "----------------";
    format!("{RULE}\n{title}\n{RULE}\n")
}

fn with_count(hosts: &[&str]) -> String {
    if hosts.len() > 1 { format!("{} ({})", hostset::fold(hosts), hosts.len()) } else { hosts.concat() }
}
