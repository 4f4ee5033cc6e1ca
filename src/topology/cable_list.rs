//! How the fabric should be cabled: a CSV list, or an earlier capture.

use itertools::Itertools;

use super::graph::{Kind, Topology};
use super::{Capture, ReadError, description};
use crate::facts::Guid;
use crate::units::Link;

#[derive(Clone, Debug, PartialEq)]
pub struct ListedEnd {
    /// A description, a switch's or host's name, or a GUID.
    pub name: String,
    /// The port's GUID, when the list came from a capture.
    pub guid: Option<Guid>,
    /// `None` leaves the port open.
    pub port: Option<u8>,
    /// Known to be in a host, which can then be named even when it is gone from the fabric.
    pub is_adapter: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ListedCable {
    pub ends: [ListedEnd; 2],
    pub link: Option<Link>,
}

#[derive(Clone, Debug)]
pub struct CableList {
    pub cables: Vec<ListedCable>,
    /// The links are then what was, which may not be what should be.
    pub is_capture: bool,
    /// False for an earlier capture that was cut short.
    pub is_whole: bool,
}

impl CableList {
    pub fn parse(text: &str) -> Result<Self, ReadError> {
        if let Ok(capture) = Capture::parse(text) {
            return Ok(Self { cables: cables_of(&capture.topology), is_capture: true, is_whole: capture.is_whole });
        }
        let cables = b",;\t".iter().find_map(|&delimiter| read_table(text, delimiter)).unwrap_or_else(|| {
            Err(ReadError("is neither a capture nor a CSV list with the header from,from_port,to,to_port".to_owned()))
        })?;
        if cables.is_empty() {
            return Err(ReadError("lists no cable".to_owned()));
        }
        Ok(Self { cables, is_capture: false, is_whole: true })
    }
}

fn cables_of(topology: &Topology) -> Vec<ListedCable> {
    let listed = topology.cables().map(|(_, cable)| ListedCable {
        link: cable.link,
        ends: cable.ends.map(|end| ListedEnd {
            name: topology[end.device].description.clone(),
            guid: Some(end.guid),
            port: Some(end.port),
            is_adapter: topology[end.device].kind == Kind::Adapter,
        }),
    });
    listed.collect()
}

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

struct Columns {
    names: [usize; 2],
    ports: [Option<usize>; 2],
    link: Option<usize>,
    /// A column that seems to hold ports, while one end has none.
    stray: Option<String>,
}

impl Columns {
    fn of(header: &csv::StringRecord) -> Option<Self> {
        let titles = header.iter().map(|title| title.to_lowercase().replace(|c: char| !c.is_alphanumeric(), ""));
        let titles = titles.collect_vec();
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
            let is_stray = |&column: &usize| ports.contains(&None) && !ports.contains(&Some(column));
            let stray = titles.iter().positions(|title| title.contains("port")).find(is_stray);
            let (link, stray) = (find("link", &[""]), stray.map(|column| header[column].to_owned()));
            ports.iter().any(Option::is_some).then_some(Self { names, ports, link, stray })
        })
    }

    /// A `#` also starts a cable's number in a column of labels, and a spreadsheet's errors, such as `#REF!`.
    fn is_comment(&self, row: &csv::StringRecord) -> bool {
        let Some(text) = row[0].strip_prefix(['#', '`']) else { return false };
        let is_label = !self.names.contains(&0) && text.parse::<u32>().is_ok();
        !is_label && !is_spreadsheet_error(&row[0])
    }

    fn read(&self, row: &csv::StringRecord) -> Result<ListedCable, String> {
        let cell = |column: Option<usize>| column.and_then(|column| row.get(column)).unwrap_or_default();
        let [from, to] = [0, 1].map(|end| listed_end(cell(Some(self.names[end])), cell(self.ports[end])));
        let link = Some(cell(self.link)).filter(|link| !link.is_empty()).map(str::parse::<Link>);
        Ok(ListedCable { ends: [from?, to?], link: link.transpose().map_err(|error| error.to_string())? })
    }
}

/// `None` when no row is a header under this delimiter.
fn read_table(text: &str, delimiter: u8) -> Option<Result<Vec<ListedCable>, ReadError>> {
    let mut reader = csv::ReaderBuilder::new();
    reader.delimiter(delimiter).has_headers(false).flexible(true).trim(csv::Trim::All);
    let mut rows = reader.from_reader(text.as_bytes()).into_records().flatten();
    let columns = rows.by_ref().find_map(|row| Columns::of(&row))?;
    if let Some(title) = &columns.stray {
        let problem = format!("cannot tell which end the column \"{title}\" is about; call it from_port or to_port");
        return Some(Err(ReadError(problem)));
    }
    let is_cable = |row: &csv::StringRecord| {
        row.iter().any(|cell| !cell.is_empty()) && !columns.is_comment(row) && Columns::of(row).is_none()
    };
    let rows = rows.filter(is_cable).collect_vec();
    let refuse = |row: &csv::StringRecord, problem: &str| {
        // The reader's position is before any blank lines that it skipped.
        let rest = text.get(row.position().map_or(0, |at| at.byte() as usize)..).unwrap_or_default();
        let line = text[..text.len() - rest.trim_start_matches(['\r', '\n']).len()].matches('\n').count() + 1;
        ReadError(format!("line {line}: {problem}"))
    };
    Some(match &rows[..] {
        [full @ .., last]
            if !text.ends_with(['\r', '\n']) && full.iter().map(|row| row.len()).min() > Some(last.len()) =>
        {
            Err(refuse(last, "the list seems cut short, since it ends in the middle of this row"))
        }
        _ => rows.iter().map(|row| columns.read(row).map_err(|problem| refuse(row, &problem))).collect(),
    })
}

fn is_spreadsheet_error(cell: &str) -> bool {
    ["#N/A", "#REF!", "#NAME?", "#VALUE!"].contains(&cell)
}

/// A port is a number, or on a host an adapter with or without one: `17`, `P17`, `mlx5_0`, `mlx5_0:1`.
fn listed_end(name: &str, port: &str) -> Result<ListedEnd, String> {
    if name.is_empty() || is_spreadsheet_error(name) {
        return Err("a cable needs a name at both ends".to_owned());
    }
    let number = |text: &str| {
        let lower = text.to_lowercase();
        let digits = lower.trim_start_matches("port").trim_start_matches('p').trim();
        digits.strip_suffix(".0").unwrap_or(digits).parse::<u8>().ok()
    };
    let refuse = || format!("\"{port}\" is not a port of {name}; write the number that ibnetdiscover shows");
    let (adapter, port) = match port.split_once(':') {
        Some((adapter, port)) => (adapter, Some(number(port).ok_or_else(refuse)?)),
        None if port.is_empty() || number(port).is_some() => ("", number(port)),
        None if port.starts_with(char::is_alphabetic) && !port.contains('/') => (port, None),
        None => return Err(refuse()),
    };
    let name = name.split_whitespace().chain(adapter.split_whitespace()).join(" ");
    Ok(ListedEnd { is_adapter: description::names_an_adapter(&name), name, guid: None, port })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spreadsheets_save_the_same_list_in_many_ways() {
        let clean = CableList::parse("from,from_port,to,to_port\nn1 mlx5_0,1,leaf1,7\n").unwrap().cables;
        assert_eq!(
            clean[0].ends[1],
            ListedEnd { name: "leaf1".to_owned(), guid: None, port: Some(7), is_adapter: false }
        );
        for text in [
            "\u{feff}From;From Port;To;To Port\r\nn1 mlx5_0;1;leaf1;7\r\n;;;\r\n",
            "Cables, hall 2\n\nLabel\tSource Device\tSource Port\tDestination Device\tDestination Port\nx\tn1\tmlx5_0:1\tleaf1\tP7",
            "Cable,From,From Port No.,To,To Port No.\n#1,n1 mlx5_0,1,leaf1,7\n# spares\n",
            "switch, port, host, port\n# rack 1\n leaf1 , 07,\"n1  mlx5_0\", 1.0\n",
        ] {
            assert_eq!(CableList::parse(text).unwrap().cables, clean, "{text}");
        }
    }

    #[test]
    fn a_bad_row_is_refused_with_its_line() {
        let refusal =
            |rows: &str| CableList::parse(&format!("from,from_port,to,to_port,link\r\n\r\n{rows}")).unwrap_err().0;
        assert!(refusal("a,1,b,2\r\na,1/2/1,b,3").starts_with("line 4: \"1/2/1\" is not a port of a"));
        assert!(refusal("a,1,b,2,HDR\na,2,b,2").starts_with("line 4: the list seems cut short"));
        assert!(refusal("a,1,,2").starts_with("line 3: a cable needs a name"));
        assert!(refusal("a,1,b,2\n#REF!,1,b,3").starts_with("line 4: a cable needs a name"));
        assert!(CableList::parse("from,from_port,to,far port\na,1,b,2").unwrap_err().0.contains("\"far port\""));
        assert!(refusal("a,1,b,2,fast").contains("\"fast\" is not a link"));
        assert_eq!(refusal(""), "lists no cable");
        assert!(CableList::parse("a,1,b,2\n").unwrap_err().0.contains("from,from_port,to,to_port"));
    }
}
