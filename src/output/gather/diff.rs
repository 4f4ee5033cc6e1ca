//! How one output differs from the majority's.

use std::time::Duration;

use similar::TextDiff;

/// Comparing takes several times this in memory.
pub const MAX_DIFF_BYTES: u64 = 16 << 20;

/// Past this, the diff is still right but no longer the shortest.
const SEARCH_TIME: Duration = Duration::from_secs(1);

/// The hunks of a unified diff.
pub fn diff(majority: &[u8], other: &[u8]) -> String {
    match (str::from_utf8(majority), str::from_utf8(other)) {
        (Ok(old), Ok(new)) => {
            TextDiff::configure().timeout(SEARCH_TIME).diff_lines(old, new).unified_diff().to_string()
        }
        _ => format!("binary output differs: {} and {} bytes\n", majority.len(), other.len()),
    }
}
