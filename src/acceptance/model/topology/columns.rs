//! What the columns of a cable list mean. One that asks for something is obeyed or refused.

use itertools::Itertools;

use crate::units::Link;

/// What headers call the two ends of a cable.
const SIDES: [[&str; 2]; 9] = [
    ["from", "to"],
    ["source", "destination"],
    ["source", "target"],
    ["src", "dst"],
    ["src", "dest"],
    ["a", "b"],
    ["local", "remote"],
    ["switch", "peer"],
    ["host", "switch"],
];
const SPEED_WORDS: [&str; 10] =
    ["speed", "linkspeed", "rate", "linkrate", "datarate", "bandwidth", "bw", "gbps", "gb", "generation"];
const WIDTH_WORDS: [&str; 3] = ["width", "linkwidth", "lanes"];
/// What a list could ask of a cable's ends, and a capture is not compared with.
const UNCHECKED_WORDS: [&str; 9] = ["guid", "lid", "mtu", "fec", "state", "enabled", "hca", "adapter", "interface"];
/// A title with one of these only describes, whatever else it says.
const DESCRIBING_WORDS: [&str; 8] = ["note", "notes", "comment", "comments", "description", "label", "length", "id"];

#[derive(PartialEq)]
pub struct Columns {
    pub names: [usize; 2],
    pub ports: [Option<usize>; 2],
    /// What each column is for.
    roles: Vec<Role>,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    End,
    /// A whole link, or its speed beside a column of widths.
    Speed,
    Width,
    /// Seems to hold ports, while one end has none.
    StrayPort,
    Unchecked,
    Describing,
    Unknown,
}

impl Columns {
    /// `None` unless the row is a header.
    pub fn of(header: &csv::StringRecord) -> Option<Self> {
        let titles = header.iter().map(|title| words(title).concat()).collect_vec();
        let find = |side: &str, words: &[&str]| {
            let is_it =
                |title: &String| words.iter().any(|w| [format!("{side}{w}"), format!("{w}{side}")].contains(title));
            titles.iter().position(is_it)
        };
        SIDES.iter().find_map(|sides| {
            let [from, to] = sides.map(|side| find(side, &["", "device", "name", "node", "switch"]));
            let names = [from?, to?];
            // A bare `port` belongs to the name before it.
            let beside = |name: usize| Some(name + 1).filter(|&next| titles.get(next).is_some_and(|t| t == "port"));
            let ports =
                [0, 1].map(|end| find(sides[end], &["port", "portnumber", "portnum", "portno"]).or(beside(names[end])));
            let roles = header.iter().enumerate().map(|(column, title)| match role(title) {
                _ if names.contains(&column) || ports.contains(&Some(column)) => Role::End,
                Role::Unknown if ports.contains(&None) && titles[column].contains("port") => Role::StrayPort,
                role => role,
            });
            let mut roles = roles.collect_vec();
            while roles.last() == Some(&Role::Unknown) {
                roles.pop();
            }
            ports.iter().any(Option::is_some).then_some(Self { names, ports, roles })
        })
    }

    /// The link that a row asks for. It is refused if it asks for anything else, in a column of `header`.
    pub fn link(&self, header: &csv::StringRecord, row: &csv::StringRecord) -> Result<Option<Link>, String> {
        let (mut speeds, mut widths) = (Vec::new(), Vec::new());
        for (column, cell) in row.iter().enumerate().filter(|(_, cell)| !cell.is_empty()) {
            let title = header.get(column).filter(|title| !title.is_empty());
            let name = || title.map_or(format!("column {}", column + 1), |title| format!("the column \"{title}\""));
            let refuse = |why: &str, cure: &str| Err(format!("{} {why}; {cure}, or call it note", name()));
            match self.roles.get(column).unwrap_or(&Role::Unknown) {
                Role::Speed => speeds.push(cell),
                Role::Width => widths.push(cell.trim_matches(['x', 'X'])),
                Role::StrayPort => return refuse("could be about either end", "call it from_port or to_port"),
                Role::Unchecked => return refuse("cannot be checked", "move it into an end's name or port, remove it"),
                Role::Unknown if cell.parse::<Link>().is_ok() => return refuse("holds a link", "call it link"),
                Role::End | Role::Describing | Role::Unknown => {}
            }
        }
        let links: Vec<Link> = match (&speeds[..], &widths[..]) {
            (_, []) => speeds.iter().map(|speed| parse_link(speed)).try_collect()?,
            ([], _) => return Err("a width needs a speed beside it, such as HDR".to_owned()),
            _ => speeds.iter().cartesian_product(&widths).map(|(speed, width)| widened(speed, width)).try_collect()?,
        };
        let link = links.into_iter().dedup().at_most_one();
        link.map_err(|mut links| format!("the row asks for both {}", links.join(" and ")))
    }
}

/// The rows of a table, with the spaces around each cell taken off.
pub fn rows(text: &str, delimiter: u8) -> impl Iterator<Item = csv::StringRecord> {
    let mut reader = csv::ReaderBuilder::new();
    reader.delimiter(delimiter).has_headers(false).flexible(true).trim(csv::Trim::All);
    reader.from_reader(text.as_bytes()).into_records().flatten()
}

pub fn line_of(text: &str, row: &csv::StringRecord) -> usize {
    // The reader's position is before any blank lines that it skipped.
    let rest = text.get(row.position().map_or(0, |at| at.byte() as usize)..).unwrap_or_default();
    text[..text.len() - rest.trim_start_matches(['\r', '\n']).len()].matches('\n').count() + 1
}

fn words(title: &str) -> Vec<String> {
    title.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).map(str::to_lowercase).collect()
}

fn role(title: &str) -> Role {
    let words = words(title);
    let has = |known: &[&str]| words.iter().any(|word| known.contains(&word.as_str()));
    match () {
        _ if has(&DESCRIBING_WORDS) => Role::Describing,
        _ if has(&WIDTH_WORDS) => Role::Width,
        _ if has(&SPEED_WORDS) || words.concat().ends_with("speed") => Role::Speed,
        _ if has(&UNCHECKED_WORDS) => Role::Unchecked,
        _ if words.last().is_some_and(|word| word == "link") => Role::Speed,
        // What a cable is rated for need not be what it runs at.
        _ if has(&["cable"]) => Role::Describing,
        _ => Role::Unknown,
    }
}

fn parse_link(text: &str) -> Result<Link, String> {
    text.parse::<Link>().map_err(|error| error.to_string())
}

/// The speed may say the width again, as `HDR100` does.
fn widened(speed: &str, width: &str) -> Result<Link, String> {
    let whole = speed.parse::<Link>().ok().filter(|link| link.lanes.0.to_string() == width);
    whole.map_or_else(|| parse_link(&format!("{width}x{speed}")), Ok)
}
