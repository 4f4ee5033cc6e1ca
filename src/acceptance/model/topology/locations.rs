//! Where nodes and switches stand in the machine room.

use std::cmp::Ordering;
use std::collections::{BTreeMap, HashMap};
use std::fmt;

use csv::StringRecord;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::columns::{Columns, line_of, rows};
use super::{ReadError, Summary, description};
use crate::acceptance::model::facts::Guid;
use crate::hosts::hostset::{natural_cmp, sorted_set};

const NAME_TITLES: [&str; 9] =
    ["name", "hostname", "nodename", "devicename", "switchname", "node", "host", "device", "switch"];
const RACK_TITLES: [&str; 6] = ["rack", "rackname", "rackid", "rackno", "racknumber", "cabinet"];
const UNIT_TITLES: [&str; 7] = ["rackunit", "unit", "ru", "u", "uposition", "position", "elevation"];
/// Rack numbers may start again in each of these, so they are put before the rack.
const AREA_TITLES: [&str; 4] = ["hall", "room", "aisle", "row"];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Place {
    pub rack: String,
    /// Empty where none was given.
    pub unit: String,
}

impl Place {
    /// `U07`, `7 U` and a spreadsheet's `7.0` are all unit 7.
    fn new(rack: &str, unit: &str) -> Self {
        let number = unit.trim_matches(|c: char| "RUru ".contains(c)).replace(',', ".").parse::<f32>();
        Self { rack: rack.to_owned(), unit: number.map_or(unit.to_owned(), |number| number.to_string()) }
    }

    /// Rack by rack, and upwards in each.
    pub fn walking_order(&self, other: &Self) -> Ordering {
        natural_cmp(&self.rack.to_lowercase(), &other.rack.to_lowercase()).then(natural_cmp(&self.unit, &other.unit))
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let word = if self.rack.to_lowercase().contains("rack") { "" } else { "rack " };
        write!(f, "{word}{}", self.rack)?;
        if self.unit.is_empty() { Ok(()) } else { write!(f, ", unit {}", self.unit) }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Locations {
    /// By the name that the node or switch has in parts.
    pub places: BTreeMap<String, Place>,
    /// The names in the locations file that are no node or switch.
    pub unmatched: Vec<String>,
}

impl Locations {
    /// The names and places in a locations file.
    pub fn parse(text: &str) -> Result<Vec<(String, Place)>, ReadError> {
        let no_header = || ReadError("is not a CSV list with the header name,rack,unit".to_owned());
        let (header, columns, rows) = table(text, Layout::of).ok_or_else(no_header)?;
        let (mut listed, mut seen) = (Vec::new(), HashMap::new());
        for row in rows.iter().filter(|&row| *row != header && !row[0].starts_with('#')) {
            let refuse = |why: String| Err(ReadError(format!("line {}: {why}", line_of(text, row))));
            let name = cell(row, Some(columns.name));
            if row.iter().skip(header.len()).any(|cell| !cell.is_empty()) {
                return refuse("this row has more cells than the header".to_owned());
            }
            let Some(place) = columns.place(row) else {
                if name.is_empty() || cell(row, columns.unit).is_empty() {
                    continue;
                }
                return refuse(format!("{name} has a unit and no rack; fill in the rack on every row"));
            };
            match seen.insert(name.to_lowercase(), place.clone()) {
                // An empty slot in a rack.
                _ if name.is_empty() => {}
                Some(other) if other != place => return refuse(format!("{name} is in both {other} and {place}")),
                _ => listed.push((name.to_owned(), place)),
            }
        }
        if listed.is_empty() { Err(ReadError("gives no node or switch a rack".to_owned())) } else { Ok(listed) }
    }

    /// From the text of a locations file and of a cable list, of which the first wins. `None` when neither has a place.
    pub fn of<'n>(
        file: Option<&str>,
        cable_list: Option<&str>,
        names: impl Iterator<Item = &'n str>,
        fabric: Option<&'n Summary>,
    ) -> Option<Self> {
        let known = Known::of(names, fabric);
        let mut locations = Self::default();
        for (name, place) in cable_list.into_iter().flat_map(in_cable_list) {
            // An end may go on with its adapter, as in `node001 mlx5_0`.
            let own = known.find(&name).or_else(|| known.find(name.split(' ').next()?));
            locations.places.extend(own.map(|own| (own.to_owned(), place)));
        }
        for (name, place) in file.and_then(|text| Self::parse(text).ok()).into_iter().flatten() {
            match known.find(&name) {
                Some(own) => _ = locations.places.insert(own.to_owned(), place),
                None => locations.unmatched.push(name),
            }
        }
        locations.unmatched = sorted_set(locations.unmatched);
        Some(locations).filter(|locations| *locations != Self::default())
    }
}

/// Each node and switch under every name that a list may give it, in small letters.
struct Known<'n>(HashMap<String, &'n str>);

impl<'n> Known<'n> {
    fn of(names: impl Iterator<Item = &'n str>, fabric: Option<&'n Summary>) -> Self {
        let switches = fabric.into_iter().flat_map(|fabric| &fabric.wiring);
        let hosts = switches.clone().flat_map(|switch| &switch.adapters).filter_map(|adapter| adapter.host());
        let names = names.chain(switches.clone().map(|switch| &*switch.name)).unique().collect_vec();
        let short = names.iter().filter_map(|&name| Some((without_domain(name)?, name))).into_group_map();
        let short = short.into_iter().filter_map(|(short, names)| Some((short, names.into_iter().exactly_one().ok()?)));
        // Later ones win.
        let all = hosts.map(|host| (host, host)).chain(short).chain(names.iter().map(|&name| (name, name)));
        let guids = switches.map(|switch| (switch.guid.to_string(), &*switch.name));
        Self(all.map(|(name, own)| (name.to_lowercase(), own)).chain(guids).collect())
    }

    fn find(&self, name: &str) -> Option<&'n str> {
        let name = description::managed_switch(name).unwrap_or(name).to_lowercase();
        // Two names with different domains are different hosts.
        let by_short = || self.0.get(without_domain(&name)?).filter(|own| !own.contains('.'));
        let by_guid = || self.0.get(&name.parse::<Guid>().ok()?.to_string());
        self.0.get(&name).or_else(by_short).or_else(by_guid).copied()
    }
}

fn without_domain(name: &str) -> Option<&str> {
    name.split_once('.').map(|(short, _)| short).filter(|short| short.contains(char::is_alphabetic))
}

/// Which columns hold a name and its place.
struct Layout {
    name: usize,
    areas: Vec<usize>,
    rack: usize,
    unit: Option<usize>,
}

impl Layout {
    fn of(header: &StringRecord) -> Option<Self> {
        let titles = titles(header);
        let find = |wanted: &[&str]| wanted.iter().find_map(|wanted| titles.iter().position(|title| title == wanted));
        let areas = AREA_TITLES.iter().filter_map(|&title| find(&[title])).collect();
        Some(Self { name: find(&NAME_TITLES)?, areas, rack: find(&RACK_TITLES)?, unit: find(&UNIT_TITLES) })
    }

    /// For the end whose name is in column `name`: `from_rack` goes with `from`, and each of two bare `rack`s with the
    /// name before it.
    fn of_cable_end(header: &StringRecord, name: usize) -> Option<Self> {
        let titles = titles(header);
        let is_own = |side: &str| !side.is_empty() && (titles[name].starts_with(side) || titles[name].ends_with(side));
        let find = |wanted: &[&str]| {
            let has_side = |title: &String| {
                wanted
                    .iter()
                    .flat_map(|word| [title.strip_suffix(word), title.strip_prefix(word)])
                    .flatten()
                    .any(is_own)
            };
            let bare = titles.iter().positions(|title| wanted.contains(&title.as_str())).collect_vec();
            titles.iter().position(has_side).or(bare.iter().copied().find(|&column| bare.len() == 2 && column > name))
        };
        Some(Self { name, areas: Vec::new(), rack: find(&RACK_TITLES)?, unit: find(&UNIT_TITLES) })
    }

    fn place(&self, row: &StringRecord) -> Option<Place> {
        let rack = Some(cell(row, Some(self.rack))).filter(|rack| !rack.is_empty())?;
        let areas = self.areas.iter().map(|&column| cell(row, Some(column))).filter(|area| !area.is_empty());
        Some(Place::new(&areas.chain([rack]).join("/"), cell(row, self.unit)))
    }
}

fn in_cable_list(text: &str) -> Vec<(String, Place)> {
    let Some((header, columns, rows)) = table(text, Columns::of) else { return Vec::new() };
    let ends = columns.names.into_iter().filter_map(|name| Layout::of_cable_end(&header, name)).collect_vec();
    let cables = rows.iter().filter(|row| !columns.is_comment(row)).cartesian_product(&ends);
    cables.filter_map(|(row, end)| Some((cell(row, Some(end.name)).to_owned(), end.place(row)?))).collect()
}

/// The first row that `read_header` takes, what it made of it, and the rows below.
fn table<T>(text: &str, read_header: fn(&StringRecord) -> Option<T>) -> Option<(StringRecord, T, Vec<StringRecord>)> {
    b",;\t".iter().find_map(|&delimiter| {
        let mut rows = rows(text, delimiter);
        let (columns, header) = rows.find_map(|row| Some((read_header(&row)?, row)))?;
        Some((header, columns, rows.collect()))
    })
}

fn titles(header: &StringRecord) -> Vec<String> {
    header.iter().map(|title| title.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "")).collect()
}

fn cell(row: &StringRecord, column: Option<usize>) -> &str {
    column.and_then(|column| row.get(column)).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::super::fat_tree::FatTree;
    use super::super::tests::parsed;
    use super::*;

    fn found(file: Option<&str>, cables: Option<&str>) -> (Vec<String>, Vec<String>) {
        let fabric = Summary::of(&parsed(&FatTree::two_tier(2, 1, 1)), &[]);
        let names = ["n1", "n2.hall.example", "10.0.0.1"].into_iter();
        let Locations { places, unmatched } = Locations::of(file, cables, names, Some(&fabric)).unwrap_or_default();
        (places.iter().map(|(name, place)| format!("{name} {place}")).collect(), unmatched)
    }

    #[test]
    fn spreadsheets_save_the_same_places_in_many_ways() {
        for text in [
            "name,rack,unit\nn1,A1,7\nleaf2,B2,\n",
            "Hall 2\r\n\r\nRack;U;Host Name;Serial\r\nA1;U07;N1;x\r\nA1;8;;\r\nB2;;MF0_leaf2;\r\n;;;\r\n",
            "Name\tRack\tRack unit\n# spares\n n1.example \tA1\t7.0\nLeaf2\tB2\nn1\tA1\t7\nn9",
        ] {
            let text = text.replace("MF0_leaf2", "\"MF0;leaf2:MQM9700/U1\"");
            assert_eq!(found(Some(&text), None).0, ["leaf2 rack B2", "n1 rack A1, unit 7"], "{text}");
        }
    }

    #[test]
    fn a_name_that_matches_nothing_is_listed() {
        let (places, unmatched) = found(Some("name,row,rack\nn2,C,1\nn2.other,C,2\n10.0.0.2,C,3\nlef1,C,4\n"), None);
        assert_eq!(places, ["n2.hall.example rack C/1"]);
        assert_eq!(unmatched, ["10.0.0.2", "lef1", "n2.other"]);
    }

    #[test]
    fn a_doubtful_place_is_refused_with_its_line() {
        let refusal = |rows: &str| Locations::parse(&format!("name,rack,unit\n\n{rows}")).unwrap_err().0;
        assert_eq!(refusal("n1,A,1\nN1,B,1"), "line 4: N1 is in both rack A, unit 1 and rack B, unit 1");
        assert!(refusal("n1,A,1\nn2,,2").starts_with("line 4: n2 has a unit and no rack"));
        assert!(refusal("n1,A,1,2").starts_with("line 3: this row has more cells"));
        assert_eq!(refusal(""), "gives no node or switch a rack");
        assert!(Locations::parse("n1,A,1\n").unwrap_err().0.contains("name,rack,unit"));
    }

    #[test]
    fn a_cable_list_gives_places_where_it_says_whose_they_are() {
        let both = ["leaf1 rack B, unit 40", "n1 rack A, unit 2"];
        for titles in
            ["from,from_port,From rack,From U,to,to_port,to_rack,to_unit", "host,port,rack,u,switch,port,rack,u"]
        {
            assert_eq!(found(None, Some(&format!("{titles}\nn1 mlx5_0,1,A,2,leaf1,1,B,40\n"))).0, both, "{titles}");
        }
        assert_eq!(found(None, Some("from,from_port,to,to_port,rack\nn1,1,leaf1,1,A\n")).0, [""; 0]);
    }
}
