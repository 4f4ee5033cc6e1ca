//! Collects each host's output, and shows it host by host, folded, or as differences from the majority.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::mem;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use itertools::Itertools;

use super::{Console, Refusal, complain};
use crate::gather::{MAX_DIFF_BYTES, by_trailing_number, diff, file_name, is_diagnostic, split_label};
use crate::hostset::{self, natural_cmp};
use crate::spool::{Draft, Spool, Stored};

const RULE: &str = "----------------";
/// A longer line is read in pieces.
const PIECE_BYTES: u64 = 1 << 16;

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

    /// Reads labelled lines from files, or from stdin if there are none.
    pub fn read(files: &[PathBuf]) -> Result<Self, Refusal> {
        let mut reading = Reading::default();
        let stdin = [PathBuf::from("-")];
        for path in if files.is_empty() { &stdin } else { files } {
            reading.read(path).map_err(|error| format!("{}: {error}", path.display()))?;
        }
        let mut folding = reading.folding;
        for (label, draft) in reading.drafts {
            let output = folding.spool.finish(draft)?;
            folding.add(&String::from_utf8_lossy(&label), output);
        }
        Ok(folding)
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
            Style::Folded => groups.iter().try_for_each(|(output, hosts)| self.block(&counted(hosts), output, console)),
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
            let saved = create(&path).map(BufWriter::new).and_then(|mut file| {
                self.spool.copy(output, &mut file)?;
                file.flush()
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
        writeln!(out, "{RULE}\n{title}\n{RULE}")?;
        if self.spool.copy(output, out)?.is_some_and(|last| last != b'\n') { writeln!(out) } else { Ok(()) }
    }

    fn differences(&mut self, groups: &[Group], console: &mut Console) -> io::Result<()> {
        let largest = groups.iter().max_set_by_key(|(_, hosts)| hosts.len());
        let Some((usual, majority)) = largest.first() else { return Ok(()) };
        let title = counted(majority);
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
            write!(console.stdout, "--- {title}\n+++ {}\n{hunks}", counted(hosts))?;
        }
        Ok(())
    }
}

fn counted(hosts: &[&str]) -> String {
    if hosts.len() > 1 { format!("{} ({})", hostset::fold(hosts), hosts.len()) } else { hosts.concat() }
}

/// Creates a host's file. A symlink in its place could lead out of the directory, and is refused.
pub(super) fn create(path: &Path) -> io::Result<File> {
    File::options().write(true).create(true).truncate(true).custom_flags(libc::O_NOFOLLOW).open(path)
}

#[derive(Default)]
struct Reading {
    folding: Folding,
    drafts: Vec<(Vec<u8>, Draft)>,
    positions: HashMap<Vec<u8>, usize>,
    latest: usize,
}

impl Reading {
    fn read(&mut self, path: &Path) -> io::Result<()> {
        let source: Box<dyn Read> =
            if path == Path::new("-") { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
        let mut source = BufReader::with_capacity(1 << 16, source);
        if source.fill_buf()?.starts_with(b"\xff\xfe") {
            return Err(io::Error::other("is UTF-16; save it as UTF-8"));
        }
        let mut piece = Vec::new();
        let mut next = |piece: &mut Vec<u8>| {
            piece.clear();
            (&mut source).take(PIECE_BYTES).read_until(b'\n', piece).map(|count| count > 0)
        };
        while next(&mut piece)? {
            let host = self.begin_line(piece.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&piece))?;
            while !piece.ends_with(b"\n") {
                if !next(&mut piece)? {
                    piece.push(b'\n');
                }
                host.map_or(Ok(()), |host| self.folding.spool.append(&mut self.drafts[host].1, &piece))?;
            }
        }
        Ok(())
    }

    /// Returns whose line it is.
    fn begin_line(&mut self, line: &[u8]) -> io::Result<Option<usize>> {
        let Some((label, data)) = split_label(line) else {
            self.folding.unlabelled += u64::from(!line.trim_ascii().is_empty());
            return Ok(None);
        };
        if self.drafts.get(self.latest).is_none_or(|(latest, _)| latest != label) {
            let Some(host) = self.position(label, data) else { return Ok(None) };
            self.latest = host;
        }
        self.folding.spool.append(&mut self.drafts[self.latest].1, data)?;
        Ok(Some(self.latest))
    }

    fn position(&mut self, label: &[u8], data: &[u8]) -> Option<usize> {
        if let Some(&host) = self.positions.get(label) {
            return Some(host);
        }
        let name = String::from_utf8_lossy(label);
        if is_diagnostic(&name) {
            complain(&name, String::from_utf8_lossy(data).trim_end());
            return None;
        }
        self.positions.insert(label.to_vec(), self.drafts.len());
        self.drafts.push((label.to_vec(), Draft::default()));
        Some(self.drafts.len() - 1)
    }
}
