//! Tells a file of host names from a table, whose heading and other columns must not become nodes.

use std::net::IpAddr;

use itertools::Itertools;

use super::{bare_line, items};

/// What people and tools write above a column of hosts, and nobody calls a host. Each may end in `s`.
const HEADINGS: &str = "host hostname hostlist node nodename nodelist name fqdn ip ipaddress address machine servers servername computername";

struct Row {
    line: usize,
    text: String,
}

/// The file with empty lines for its headings. An error gives the line that may hold more than hosts.
pub fn only_names(file: &str) -> Result<String, (usize, String)> {
    let rows = (1..).zip(file.lines()).map(|(line, text)| Row { line, text: bare_line(text) });
    let (headings, rows): (Vec<Row>, Vec<Row>) =
        rows.filter(|row| row.cells().next().is_some()).partition(Row::is_known_heading);
    if let Some((row, cell)) = second_column(&rows) {
        let advice = "keep only the column of hosts, with one name or hostlist on each line";
        return Err((row.line, format!("\"{cell}\" looks like a second column or a heading; {advice}")));
    }
    if let [first, rest @ ..] = &rows[..]
        && first.stands_out_from(rest)
    {
        let advice = "put a # before it or, if it is a host, write it in lower case";
        return Err((first.line, format!("\"{}\" looks like a heading; {advice}", first.text)));
    }
    let mut lines = file.lines().collect_vec();
    headings.iter().for_each(|heading| lines[heading.line - 1] = "");
    Ok(lines.join("\n"))
}

/// Names of one pattern may share any line, and unlike ones only where that cannot be a row of a table.
fn second_column(rows: &[Row]) -> Option<(&Row, &str)> {
    let mixed = rows.iter().filter_map(|row| Some((row, row.odd_cell()?))).collect_vec();
    let &(row, cell) = mixed.first()?;
    let has_commas = row.text.contains(',');
    let is_list = match rows {
        _ if !row.cells().map(|cell| cell.parse::<IpAddr>().is_ok()).all_equal() => false,
        [_] => has_commas || row.cells().tuple_windows().any(|(a, b)| pattern(a).eq(pattern(b))),
        _ => has_commas && row.text.contains('[') && mixed.len() == 1,
    };
    (!is_list).then_some((row, cell))
}

impl Row {
    /// What could be taken for hosts. A count and all from an MPI host file's `slots=N` on are for the reader to judge.
    fn cells(&self) -> impl Iterator<Item = &str> {
        let before_setting = self
            .text
            .split_once('=')
            .map_or(&*self.text, |(before, _)| before.trim_end().trim_end_matches(|c: char| !c.is_whitespace()));
        items(before_setting).filter(|cell| cell.contains(|c: char| !c.is_ascii_digit() && c != ':'))
    }

    /// The first cell that differs from the one before it in more than its numbers.
    fn odd_cell(&self) -> Option<&str> {
        self.cells().tuple_windows().find(|(a, b)| !pattern(a).eq(pattern(b))).map(|(_, cell)| cell)
    }

    fn is_known_heading(&self) -> bool {
        let word = self.text.to_lowercase().replace([' ', '_', '-'], "");
        let word = word.trim_matches([',', ':']);
        HEADINGS.split(' ').any(|heading| word == heading || word.strip_suffix('s') == Some(heading))
    }

    /// As `Rechner` does above `n1` and `n2`. A `master` or `login` there is a host.
    fn stands_out_from(&self, rest: &[Row]) -> bool {
        let has_digit = |row: &Row| row.text.contains(|c: char| c.is_ascii_digit());
        let has_capital = |row: &Row| row.cells().any(|cell| cell.starts_with(char::is_uppercase));
        has_capital(self)
            && !has_digit(self)
            && !rest.is_empty()
            && rest.iter().all(|row| has_digit(row) && !has_capital(row))
    }
}

/// A name or hostlist without its numbers, or a count of slots.
fn pattern(cell: &str) -> impl Iterator<Item = char> {
    let name = cell.chars().take_while(|&c| c != ':');
    name.filter(|&c| c.is_alphabetic()).flat_map(char::to_lowercase)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_of_hosts_are_left_alone() {
        for file in [
            "master\nn1\nn2",
            "n1 n2\nn3,n[4-9]",
            "# rack 1\nnode[001-032], login1\ngpu1",
            "login1,n1",
            "gpu1 gpu2 n1",
            "n1 slots=4 max_slots = 8\ngpu1 : 2",
            "10.0.0.1 10.0.0.2\nn1",
        ] {
            assert_eq!(only_names(file).as_deref(), Ok(file));
        }
    }

    #[test]
    fn a_known_heading_is_left_out() {
        for heading in ["hostname", "\"Host Name\",", "NODELIST ", "Nodes:"] {
            assert_eq!(only_names(&format!("# list\n{heading}\nn1")).unwrap(), "# list\n\nn1");
        }
    }

    #[test]
    fn a_table_is_refused_at_its_line() {
        for (file, line, cell) in [
            ("n1 rack1\nn2 rack1", 1, "rack1"),
            ("n1 idle rack1", 1, "idle"),
            ("n1\nn2,broken\nn3", 2, "broken"),
            ("n1,10.0.0.1", 1, "10.0.0.1"),
            ("10.0.0.1 n1 n1.lab\n", 1, "n1"),
            ("n[1-4] compute\nn5", 1, "compute"),
            ("n[1-4],cpu\nn[5-8],gpu", 1, "cpu"),
            ("hostname,rack\nn1,a", 1, "rack"),
            ("Cluster inventory\n\nn1", 1, "inventory"),
            ("\nRechner\nn1\nn2", 2, "Rechner"),
        ] {
            let (at, why) = only_names(file).unwrap_err();
            assert!(at == line && why.starts_with(&format!("\"{cell}\" looks like")), "{file:?}: {at}: {why}");
        }
    }
}
