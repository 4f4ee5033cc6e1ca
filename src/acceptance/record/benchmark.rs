//! Reads the tables that nccl-tests and the OSU benchmarks print. Their columns differ between releases, so the header
//! says which is which.

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::units::Bytes;

/// What a known benchmark's output came to.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Benchmark {
    /// Such as "bus bandwidth".
    pub measure: String,
    pub unit: String,
    /// The largest for a rate, and the smallest for a latency.
    pub size: Option<Bytes>,
    /// Over the columns and the rows of that size.
    pub lowest_and_highest: Option<(f64, f64)>,
    pub has_wrong_values: bool,
}

/// Columns count from the start of a full row.
#[derive(Clone, Default)]
struct Table {
    width: usize,
    has_sizes: bool,
    figures: Vec<usize>,
    /// Each holds a count of wrong values.
    wrong: Vec<usize>,
}

#[derive(Default)]
pub struct BenchmarkReader {
    is_osu: bool,
    table: Option<Table>,
    pub found: Option<Benchmark>,
}

impl BenchmarkReader {
    pub fn read(&mut self, line: &str) {
        match line.trim().strip_prefix('#').map(str::trim) {
            Some(comment) => self.read_comment(comment),
            None if self.is_osu && line.contains("DATA VALIDATION ERROR") => {
                self.found.get_or_insert_default().has_wrong_values = true
            }
            None => _ = self.read_row(&line.split_whitespace().collect_vec()),
        }
    }

    fn read_comment(&mut self, comment: &str) {
        let words = comment.split_whitespace().collect_vec();
        let columns = |name: &str| words.iter().positions(|word| *word == name).collect_vec();
        self.is_osu |= comment.starts_with("OSU ");
        if let Some(verdict) = comment.strip_prefix("Out of bounds values") {
            let count = verdict.split([' ', ':']).find_map(|word| word.parse::<u64>().ok());
            self.found.get_or_insert_default().has_wrong_values |= count > Some(0) || verdict.contains("FAILED");
        } else if words.first() == Some(&"size") && words.contains(&"busbw") {
            let table =
                Table { width: words.len(), has_sizes: true, figures: columns("busbw"), wrong: columns("#wrong") };
            self.begin(table, "bus bandwidth", "GB/s");
        } else if self.is_osu && (words.first() == Some(&"Size") || comment.starts_with("Avg Latency")) {
            // Names have spaces in them, but the figure is always the first column after the size.
            let has_sizes = words[0] == "Size";
            let table = Table { width: 0, has_sizes, figures: vec![usize::from(has_sizes)], wrong: Vec::new() };
            let first = ["MB/s", "(us)"].into_iter().filter_map(|unit| Some((comment.find(unit)?, unit))).min();
            match first {
                Some((_, "MB/s")) => self.begin(table, "bandwidth", "MB/s"),
                Some(_) => self.begin(table, "latency", "us"),
                None => self.table = None,
            }
        }
    }

    /// A job that prints tables of two measures is judged by the first.
    fn begin(&mut self, table: Table, measure: &str, unit: &str) {
        let found = self.found.get_or_insert_default();
        if found.measure.is_empty() {
            (found.measure, found.unit) = (measure.to_owned(), unit.to_owned());
        }
        self.table =
            Some(Table { figures: if found.measure == measure { table.figures } else { Vec::new() }, ..table });
    }

    fn read_row(&mut self, words: &[&str]) -> Option<()> {
        let (table, found) = (self.table.as_ref()?, self.found.as_mut()?);
        let size = if table.has_sizes { Some(Bytes(words.first()?.parse().ok()?)) } else { None };
        // Some releases leave the reduction and the root blank where a collective has none.
        let blanks = Some(table.width.saturating_sub(words.len())).filter(|&blanks| blanks <= 2)?;
        let cell = |column: &usize| words.get(column.checked_sub(blanks)?);
        let figure = |column| cell(column)?.parse::<f64>().ok().filter(|figure| figure.is_finite());
        found.has_wrong_values |=
            table.wrong.iter().any(|column| figure(column) > Some(0.0)) || self.is_osu && words.contains(&"Fail");
        let figures: Vec<f64> = table.figures.iter().map(figure).collect::<Option<_>>()?;

        let is_further = if found.unit == "us" { size < found.size } else { size > found.size };
        let earlier = found.lowest_and_highest.filter(|_| !is_further);
        if earlier.is_none() || size == found.size {
            let all = figures.into_iter().chain(earlier.into_iter().flat_map(<[f64; 2]>::from));
            (found.lowest_and_highest, found.size) = (Some(all.minmax().into_option()?), size);
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NCCL: &str = "\
# nThread 1 nGpus 1 minBytes 8 maxBytes 1073741824 step: 2(factor) warmup iters: 5 iters: 20 validation: 1
#       size         count      type   redop    root     time   algbw   busbw #wrong     time   algbw   busbw #wrong
#        (B)    (elements)                               (us)  (GB/s)  (GB/s)            (us)  (GB/s)  (GB/s)
           8             2     float     sum      -1    18.45    0.00    0.00      0    18.12    0.00    0.00      0
node1:31:31 [0] NCCL INFO Launch mode Parallel
  1073741824     268435456     float     sum      -1    10776   99.64  186.83      0    10781   99.60  186.75    N/A
# Out of bounds values : 0 OK
# Avg bus bandwidth    : 93.39
";

    fn read(output: &str) -> Option<Benchmark> {
        let mut reader = BenchmarkReader::default();
        output.lines().for_each(|line| reader.read(line));
        reader.found
    }

    fn gist(output: &str) -> String {
        let Benchmark { measure, unit, size, lowest_and_highest, has_wrong_values } = read(output).unwrap();
        let ((lowest, highest), size) = (lowest_and_highest.unwrap(), size.map(|size| size.0));
        format!("{measure} {lowest}-{highest} {unit} {size:?}{}", if has_wrong_values { " wrong" } else { "" })
    }

    #[test]
    fn nccl_tests_are_read_at_their_largest_size_in_any_release() {
        let expected = "bus bandwidth 186.75-186.83 GB/s Some(1073741824)";
        for output in [
            NCCL.to_owned(),
            NCCL.replace('\n', "\r\n"),
            NCCL.replace("sum      -1", ""),
            NCCL.replace("redop    root", "")
                .replace("sum      -1", "")
                .replace("#wrong", "error")
                .replace("  0  ", " 5e-07 "),
            NCCL.replace("#wrong\n", "#wrong timestamp\n").replace("N/A\n", "N/A 2026-01-02 03:04:05\n"),
            format!("{NCCL} 16 4 float sum -1 1.0 0.01 0.02 0 1.0 0.01 0.02 0\n4294967296 bytes were cut short"),
        ] {
            assert_eq!(gist(&output), expected, "{output}");
        }
    }

    #[test]
    fn wrong_values_are_seen_in_a_row_or_at_the_end() {
        for output in [NCCL.replacen("0.00      0", "0.00  2e+06", 1), NCCL.replace("0 OK", "3 FAILED")] {
            assert!(gist(&output).ends_with("wrong"), "{output}");
        }
        let osu =
            "# OSU MPI Allreduce Latency Test v7.3\n# Size  Avg Latency(us)  Validation\n4  1.5  Pass\n8  1.7  Fail";
        assert_eq!(gist(osu), "latency 1.5-1.5 us Some(4) wrong");
    }

    #[test]
    fn osu_gives_its_largest_rate_or_its_smallest_latency() {
        for (table, expected) in [
            (
                "# Size      Bandwidth (MB/s)\n# Datatype: MPI_CHAR.\n1 3.9\n4194304 24650.1",
                "bandwidth 24650.1-24650.1 MB/s Some(4194304)",
            ),
            ("# Size  MB/s  Messages/s\n1 9.5 9500000\n2 19 9500000", "bandwidth 19-19 MB/s Some(2)"),
            ("# Size          Latency (us)\n0 1.1\n1 1.2", "latency 1.1-1.1 us Some(0)"),
            ("# Avg Latency(us)\n     7.25", "latency 7.25-7.25 us None"),
        ] {
            assert_eq!(gist(&format!("\n# OSU MPI Test v7.3\n{table}")), expected);
        }
        assert_eq!(read("# Size  Latency (us)\n8 1.0"), None, "some other program");
    }
}
