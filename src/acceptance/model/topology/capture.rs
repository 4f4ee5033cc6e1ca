//! Builds a topology from the output of `ibnetdiscover`, whole or damaged.

use std::collections::HashMap;

use itertools::Itertools;

use super::capture_line::{self, Line, Mention, Shown, Socket};
use super::graph::{CableId, Device, DeviceId, End, Hop, Kind, Topology};
use super::{ReadError, description, numbered_lines};
use crate::acceptance::model::facts::Guid;
use crate::text::{counted, some_of};

const LONGEST_QUOTE: usize = 160;

#[derive(Clone, Debug)]
pub struct Capture {
    pub topology: Topology,
    /// Whether every cable of the fabric is in it, as far as the text can show.
    pub is_whole: bool,
    /// What was wrong with the text.
    pub flaws: Vec<Flaw>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Flaw {
    pub kind: FlawKind,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FlawKind {
    /// Lines could not be read.
    Damaged,
    /// Lines give one port two peers.
    Contradictory,
    /// Cables, or their speeds, are missing.
    Partial,
    /// Devices did not answer the sweep.
    FailedQueries,
}

impl Capture {
    pub fn parse(text: &str) -> Result<Self, ReadError> {
        let mut reader = Reader::default();
        for (number, line) in numbered_lines(text) {
            reader.take(number, line);
        }
        if reader.topology.cables.is_empty() {
            let why = match reader.topology.devices.is_empty() && !reader.last.1 {
                true => "expected the output of `ibnetdiscover` or `ibnetdiscover --ports`",
                false => "no port in it has a cable",
            };
            return Err(ReadError(format!("holds no fabric: {why}")));
        }
        let failed_queries = std::mem::take(&mut reader.failed_queries);
        let mut capture = reader.finish(text);
        capture.note_failed_queries(failed_queries);
        Ok(capture)
    }

    /// Refuses what `parse` would, and reads no further than the first cable.
    pub fn check(text: &str) -> Result<(), ReadError> {
        let mut reader = Reader::default();
        let has_cable = numbered_lines(text).any(|(number, line)| {
            reader.take(number, line);
            !reader.topology.cables.is_empty()
        });
        if has_cable { Ok(()) } else { Self::parse(text).map(drop) }
    }

    /// Takes in what `ibnetdiscover` wrote to standard error.
    pub fn with_complaints(mut self, stderr: &str) -> Self {
        self.note_failed_queries(stderr.lines().filter(|line| capture_line::is_failed_query(line)).collect());
        self
    }

    fn note_failed_queries(&mut self, complaints: Vec<&str>) {
        let Some(first) = complaints.first() else { return };
        let first: String = first.trim().chars().take(LONGEST_QUOTE).collect();
        let message = format!(
            "{} of the sweep's queries failed, so devices may be missing; the first with: {first}",
            complaints.len()
        );
        self.flaws.push(Flaw { kind: FlawKind::FailedQueries, message });
        self.is_whole = false;
    }
}

/// Where a cable was first seen, and which of its ends have listed it. A whole capture lists it from both.
struct Sighting {
    line: usize,
    listed_by: [bool; 2],
    shows_speed: bool,
}

#[derive(Default)]
struct Reader<'t> {
    topology: Topology,
    ids: HashMap<(Kind, Guid), DeviceId>,
    sightings: Vec<Sighting>,
    /// The device whose block is being read.
    owner: Option<Mention>,
    next_model: Option<u32>,
    skipped: Vec<(usize, &'t str)>,
    failed_queries: Vec<&'t str>,
    /// How many of the skipped lines were a cable's.
    lost_ports: usize,
    contradictions: Vec<usize>,
    /// The last line that was not filler, and whether a capture can end with it.
    last: (usize, bool),
}

impl<'t> Reader<'t> {
    fn take(&mut self, number: usize, text: &'t str) {
        // The tool's two outputs can meet in the middle of a line.
        let is_complaint = capture_line::is_failed_query(text);
        self.failed_queries.extend(is_complaint.then_some(text));
        let can_end = match capture_line::read(text) {
            Line::Filler => return,
            Line::Noise if is_complaint => return,
            Line::EmptyPort => true,
            Line::Preamble { model } => {
                self.owner = None;
                self.next_model = model.or(self.next_model);
                false
            }
            Line::Header(device) => {
                let model = self.next_model.take().filter(|&model| model != 0);
                if let Some(id) = self.device(&device) {
                    self.topology.devices[id.0].model = model;
                    self.topology.devices[id.0].port_count =
                        text.split_whitespace().nth(1).and_then(|count| count.parse().ok());
                }
                self.owner = Some(device);
                false
            }
            Line::BlockPort { near, peer, far, link } => {
                match self.owner.clone() {
                    Some(owner) => self.cable(number, [(owner, near), (peer, far)], link),
                    None => {
                        self.lost_ports += 1;
                        self.skipped.push((number, text));
                    }
                }
                true
            }
            Line::ListedPort { ends, link } => {
                self.cable(number, ends.map(|end| self.with_card_guid(end)), link);
                true
            }
            line @ (Line::DamagedHeader | Line::DamagedPort | Line::Noise) => {
                self.owner.take_if(|_| matches!(line, Line::DamagedHeader));
                self.lost_ports += usize::from(matches!(line, Line::DamagedPort));
                self.skipped.push((number, text));
                self.last.1
            }
        };
        self.last = (number, can_end);
    }

    /// The `--ports` format gives no card's GUID, but the two ports of a card have neighbouring ones.
    fn with_card_guid(&self, (mut device, socket): (Mention, Socket)) -> (Mention, Socket) {
        if device.kind == Kind::Adapter && matches!(socket.number, 1 | 2) {
            let other_port = 3 - socket.number;
            let other = Guid(device.guid.0.wrapping_add_signed(i64::from(other_port) - i64::from(socket.number)));
            let card = self.ids.get(&(Kind::Adapter, other)).map(|&id| &self.topology[id]);
            if card.is_some_and(|card| card.description == device.description && card.exit(other_port).is_some()) {
                device.guid = other;
            }
        }
        (device, socket)
    }

    fn device(&mut self, mention: &Mention) -> Option<DeviceId> {
        let Mention { kind, guid, description } = mention;
        if *kind == Kind::Adapter && description::is_aggregation_node(description) {
            return None;
        }
        let devices = &mut self.topology.devices;
        let id = *self.ids.entry((*kind, *guid)).or_insert(DeviceId(devices.len()));
        match devices.get_mut(id.0) {
            Some(known) if known.description.is_empty() => known.description.clone_from(description),
            Some(_) => {}
            None => devices.push(Device {
                guid: *guid,
                kind: *kind,
                description: description.clone(),
                model: None,
                has_namesake: false,
                port_count: None,
                exits: Vec::new(),
            }),
        }
        Some(id)
    }

    fn cable(&mut self, line: usize, ends: [(Mention, Socket); 2], shown: Shown) {
        let ends = ends.map(|(mention, socket)| {
            let guid = socket.guid.unwrap_or(mention.guid);
            self.device(&mention).map(|device| End { device, port: socket.number, guid, lid: socket.lid })
        });
        let [Some(near), Some(far)] = ends else { return };
        let exit = |end: End| self.topology[end.device].exit(end.port);
        let hop = match (exit(near), exit(far)) {
            (None, None) if (near.device, near.port) != (far.device, far.port) => self.plug(line, near, far),
            (Some(out), Some(back)) if out == back.reversed() => out,
            _ => return self.contradictions.push(line),
        };
        let (side, cable) = (hop.index() % 2, &mut self.topology.cables[hop.cable().0]);
        self.sightings[hop.cable().0].listed_by[side] = true;
        self.sightings[hop.cable().0].shows_speed |= shown != Shown::Lost;
        let link = if let Shown::Link(link) = shown { Some(link) } else { None };
        // A link that retrained during the sweep differs between its two lines. The worse reading is the news.
        cable.link = cable.link.into_iter().chain(link).min_by(|a, b| a.data_rate().0.total_cmp(&b.data_rate().0));
        for (end, seen) in [(side, near), (1 - side, far)] {
            cable.ends[end].lid = cable.ends[end].lid.max(seen.lid);
        }
    }

    fn plug(&mut self, line: usize, near: End, far: End) -> Hop {
        let id = CableId(self.topology.cables.len());
        let order = |end: End| {
            let device = &self.topology[end.device];
            (device.is_switch(), &device.description, device.guid, end.port)
        };
        let near_side = usize::from(order(near) > order(far));
        let ends = if near_side == 0 { [near, far] } else { [far, near] };
        self.topology.join(ends, None);
        self.sightings.push(Sighting { line, listed_by: [false; 2], shows_speed: false });
        Hop::leaving(id, near_side)
    }

    fn finish(mut self, text: &str) -> Capture {
        let uses = self.topology.devices.iter().map(|device| device.description.clone()).counts();
        for device in &mut self.topology.devices {
            device.has_namesake = uses[&device.description] > 1;
        }
        let mut flaws = self.line_flaws();
        let is_whole = self.note_gaps(text, &mut flaws);
        Capture { topology: self.topology, is_whole, flaws }
    }

    fn line_flaws(&self) -> Vec<Flaw> {
        let mut flaws = Vec::new();
        if let Some((number, text)) = self.skipped.first() {
            let text: String = text.trim().chars().take(LONGEST_QUOTE).collect();
            let mut message = format!("skipped line {number} of the capture, which is not ibnetdiscover data: {text}");
            if self.skipped.len() > 1 {
                message += &format!("; also {}", some_of(self.skipped[1..].iter().map(|(n, _)| format!("line {n}"))));
            }
            flaws.push(Flaw { kind: FlawKind::Damaged, message });
        }
        let speedless = self.sightings.iter().filter(|sighting| !sighting.shows_speed);
        let speedless = some_of(speedless.map(|sighting| format!("line {}", sighting.line)));
        if !speedless.is_empty() {
            let message = format!("the cable's speed is cut off in {speedless} of the capture");
            flaws.push(Flaw { kind: FlawKind::Partial, message });
        }
        if !self.contradictions.is_empty() {
            let lines = some_of(self.contradictions.iter().map(|number| format!("line {number}")));
            let message = format!("skipped {lines} of the capture: an earlier line gives that port another peer");
            flaws.push(Flaw { kind: FlawKind::Contradictory, message });
        }
        flaws
    }

    /// Reports the signs of a cut or a partial paste, and returns whether all cables are there regardless.
    fn note_gaps(&self, text: &str, flaws: &mut Vec<Flaw>) -> bool {
        let one_sided = self.topology.cables().zip(&self.sightings).filter_map(|((_, cable), sighting)| {
            Some((sighting.line, cable.ends[sighting.listed_by.iter().position(|listed| !listed)?]))
        });
        let one_sided = one_sided.collect_vec();
        let (last_line, can_end) = self.last;
        let is_cut = !can_end || (!one_sided.is_empty() && !text.ends_with('\n') && ends_mid_line(text));
        let mut message = format!("the capture is truncated or partial, and ends at line {last_line}");
        if let Some(&(line, end)) = one_sided.first() {
            let (cables, end) = (counted(one_sided.len(), "cable"), self.topology.name_end(end));
            message += &format!(": it lists {cables} from one end only, such as line {line}, to {end}");
        }
        if is_cut || !one_sided.is_empty() {
            flaws.push(Flaw { kind: FlawKind::Damaged, message });
        }
        // An adapter's damaged line only repeats what its switch said. With more of them, a cable has lost both its
        // lines; with fewer, part of the file is gone.
        let is_accounted_for = one_sided.len() == self.lost_ports;
        let lacks_switch = one_sided.iter().any(|(_, end)| self.topology[end.device].is_switch());
        let is_whole = !is_cut && is_accounted_for && !lacks_switch && self.contradictions.is_empty();
        if !is_whole {
            let message = "cables that the capture leaves out were not judged".to_owned();
            flaws.push(Flaw { kind: FlawKind::Partial, message });
        }
        is_whole
    }
}

fn ends_mid_line(text: &str) -> bool {
    let last = capture_line::read(text.lines().next_back().unwrap_or_default());
    matches!(last, Line::DamagedHeader | Line::DamagedPort | Line::Noise | Line::BlockPort { link: Shown::Lost, .. })
}

#[cfg(test)]
mod tests {
    use super::super::fat_tree::FatTree;
    use super::*;
    use crate::units::Link;

    fn cables(text: &str) -> Vec<String> {
        let topology = Capture::parse(text).unwrap().topology;
        let shown = |link: Option<Link>| link.map_or("?".to_owned(), |link| link.to_string());
        topology.cables().map(|(id, c)| format!("{} {}", topology.name_cable(id), shown(c.link))).sorted().collect()
    }

    #[test]
    fn both_formats_give_the_same_fabric() {
        let tree = FatTree::two_tier(3, 2, 4);
        assert_eq!(cables(&tree.capture()), cables(&tree.ports_capture()));
        assert_eq!(cables(&tree.capture()).len(), 12 + 12);
        for text in [tree.capture(), tree.ports_capture()] {
            assert_eq!(Capture::parse(&text).unwrap().flaws, []);
        }
    }

    #[test]
    fn saving_and_mailing_change_nothing() {
        let tree = FatTree::two_tier(2, 1, 2);
        for text in [tree.capture(), tree.ports_capture()] {
            let saved = [
                format!("\u{feff}{}", text.replace('\n', "\r\n")),
                text.replace('\n', "\r").replace("4x", "\x1b[31m4x\x1b[0m"),
                text.replace('\n', "\n\n").replace('\t', "\u{a0} "),
                text.lines().map(|line| format!("> {line}")).join("\n"),
                format!("[root@head ~]# ibnetdiscover\n{text}[root@head ~]# "),
                format!("me@head:~$ sudo ibnetdiscover --ports | tee out\n{text}me@head:~$ \n"),
                text.replace('"', "”").replace('\'', "’").replace(" - ", " – "),
            ];
            for variant in saved {
                assert_eq!(cables(&variant), cables(&text));
                assert_eq!(Capture::parse(&variant).unwrap().flaws, []);
            }
        }
    }

    #[test]
    fn reads_the_optional_parts_and_odd_descriptions() {
        let text = "Chassis 1 (guid 0x10)\n\
            Switch 36 \"S-0000000000000010\" # \"Voltaire 4036 # \"a\"  lid 9\" enhanced port 0 lid 1 lmc 0\n\
            [13][ext 6] \"H-0000000000000020\"[2](22) # \" n1  HCA-1 \" lid 10 4xFDR10 s=4 w=2 v=4\n\
            Ca 2 \"H-0000000000000020\" # \"n1 HCA-1\"\n\
            [1](21) \"H-0000000000000030\"[1] (31) # lid 11 lmc 0 \"n2 HCA-1\" lid 12 4x???\n";
        assert_eq!(
            cables(text),
            [
                "n1 HCA-1 port 1 <-> n2 HCA-1 port 1 ?",
                "n1 HCA-1 port 2 <-> Voltaire 4036 # \"a\" lid 9 port 13 4xFDR10"
            ]
        );
        let topology = Capture::parse(text).unwrap().topology;
        let ports = topology.host_exits().map(|hop| topology.near(hop)).map(|end| (end.guid.0, end.lid));
        assert_eq!(ports.collect_vec(), [(0x21, 11), (0x22, 10), (0x31, 12)]);
    }

    #[test]
    fn the_two_ports_of_a_card_are_one_adapter() {
        let text = "CA 5 2 0x22 4x QDR - SW 1 2 0x10 ( 'n1 HCA-1' - 'sw' )\n\
                    CA 4 1 0x21 4x QDR - SW 1 1 0x10 ( 'n1 HCA-1' - 'sw' )\n\
                    SW 1 1 0x10 4x QDR - CA 4 1 0x21 ( 'sw' - 'n1 HCA-1' )\n\
                    SW 1 2 0x10 4x QDR - CA 5 2 0x22 ( 'sw' - 'n1 HCA-1' )\n";
        let capture = Capture::parse(text).unwrap();
        assert_eq!((capture.topology.devices.len(), capture.flaws.len()), (2, 0));
    }

    #[test]
    fn a_cut_anywhere_is_noticed_and_invents_no_cable() {
        let tree = FatTree::two_tier(2, 1, 1);
        for text in [tree.capture(), tree.ports_capture()] {
            let whole = cables(&text).len();
            // The comment on the last line only repeats what is known.
            for cut in (0..text.rfind([']', '(']).unwrap() - 20).step_by(7) {
                let Ok(capture) = Capture::parse(&text[..cut]) else { continue };
                assert!(capture.flaws.iter().any(|flaw| flaw.message.contains("line ")), "{}", &text[..cut]);
                assert!(capture.topology.cables.len() <= whole);
                assert!(!capture.is_whole, "{}", &text[..cut]);
            }
        }
    }

    #[test]
    fn a_warning_in_the_middle_of_a_header_gives_no_port_to_the_wrong_switch() {
        let text = FatTree::two_tier(2, 1, 2).capture();
        let at = text.match_indices("Switch").nth(1).unwrap().0 + 12;
        let noisy = format!("{}src/query_smp.c:197; umad bad status 110\n{}", &text[..at], &text[at..]);
        assert_eq!(cables(&noisy), cables(&text));
        let line = text[..at].lines().count();
        assert!(Capture::parse(&noisy).unwrap().flaws[0].message.starts_with(&format!("skipped line {line} ")));
    }

    #[test]
    fn a_sweep_that_lost_a_device_to_a_timeout_is_not_whole() {
        let text = FatTree::two_tier(2, 1, 2).capture();
        let timeout = "src/query_smp.c:195; umad (DR path slid 0; dlid 0; 0,1,9 Attr 0x11:0) bad status 110\n";
        let clean = || Capture::parse(&text).unwrap();
        for capture in [Capture::parse(&format!("{timeout}{text}")).unwrap(), clean().with_complaints(timeout)] {
            assert!(!capture.is_whole);
            assert_eq!(capture.flaws.iter().map(|flaw| flaw.kind).collect_vec(), [FlawKind::FailedQueries]);
        }
        assert!(clean().with_complaints(&timeout.replace("0x11:0", "0xff90:1")).is_whole);
    }

    #[test]
    fn ports_whose_brackets_a_forum_ate_still_count() {
        let text = FatTree::two_tier(2, 1, 2).capture();
        let eaten = regex::Regex::new(r"\[(\d+)\]\([0-9a-f]+\)").unwrap().replace_all(&text, "$1");
        assert_ne!(eaten, text);
        assert_eq!(cables(&eaten), cables(&text));
        assert_eq!(Capture::parse(&eaten).unwrap().flaws, []);
    }

    #[test]
    fn a_cable_whose_lines_a_terminal_wrapped_is_not_passed_over() {
        let mut tree = FatTree::two_tier(2, 1, 2);
        let unsettled = |text: &str| {
            let flaws = Capture::parse(text).unwrap().flaws.into_iter();
            flaws.filter(|flaw| flaw.kind == FlawKind::Partial).map(|flaw| flaw.message).join("; ")
        };
        let wrap = |line: &str| line.replacen(" - '", " -\n'", usize::from(line.contains("node001")));
        assert!(unsettled(&tree.ports_capture().lines().map(wrap).join("\n")).contains("leaves out"));
        tree.set_link("leaf1", 1, "4xSDR");
        assert!(unsettled(&tree.capture().replace("4xSDR", "\n4xSDR")).contains("speed is cut off"));
        assert_eq!(unsettled(&tree.capture().replacen("4xSDR", "\n4xSDR", 1)), "");
    }

    #[test]
    fn text_without_a_cable_is_refused() {
        for text in ["", "hello\n", "Ca 1 \"H-01\" # \"n1 HCA-1\"\n", "SW 4 22 0x02 4x QDR   'sw'\n"] {
            assert!(Capture::parse(text).unwrap_err().0.starts_with("holds no fabric"));
        }
    }
}
