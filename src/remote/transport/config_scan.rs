//! Finds out which hosts ssh_config cannot tell apart, so that one `ssh -G` serves them all.
//!
//! No setting is taken from here. In doubt, a host is asked about by itself.

use std::fs;
use std::path::Path;

use wildmatch::WildMatch;

/// OpenSSH's own limit on nested `Include`s.
const MAX_DEPTH: usize = 16;

/// Hosts of one class have the same settings, apart from their own names.
#[derive(Debug, PartialEq, Eq, Hash)]
pub enum Class {
    /// The hosts that match exactly these patterns.
    Matching(Vec<usize>),
    Alone(String),
}

#[derive(Default)]
pub struct ConfigScan {
    patterns: Vec<WildMatch>,
    /// The patterns of blocks that use the host's name.
    personal: Vec<WildMatch>,
    /// `ssh -G` does not tell these from OpenSSH's defaults.
    named_key_exchanges: Vec<WildMatch>,
}

impl ConfigScan {
    /// Adds a file whose relative `Include`s are under `base`.
    pub fn add_file(&mut self, file: &Path, base: &Path, home: &Path) {
        self.scan(file, &Includes { base, home }, &["*".to_owned()], 0);
    }

    pub fn class_of(&self, host: &str) -> Class {
        // Versions of OpenSSH differ on whether they match before or after lowering the case.
        if host.contains(char::is_uppercase) || self.personal.iter().any(|pattern| pattern.matches(host)) {
            return Class::Alone(host.to_owned());
        }
        Class::Matching((0..self.patterns.len()).filter(|&index| self.patterns[index].matches(host)).collect())
    }

    /// Whether some `KexAlgorithms` line asks for this algorithm.
    pub fn names_key_exchange(&self, algorithm: &str) -> bool {
        self.named_key_exchanges.iter().any(|pattern| pattern.matches(algorithm))
    }

    fn scan(&mut self, file: &Path, includes: &Includes<'_>, outer: &[String], depth: usize) {
        let Some(bytes) = fs::read(file).ok().filter(|_| depth <= MAX_DEPTH) else { return };
        let mut block = outer.to_vec();
        for (keyword, values) in String::from_utf8_lossy(&bytes).lines().filter_map(split_line) {
            match keyword.as_str() {
                "host" => {
                    self.patterns.extend(values.iter().map(|value| WildMatch::new(value.trim_start_matches('!'))));
                    block = values;
                }
                "match" => {
                    block = vec!["*".to_owned()];
                    if !values.iter().all(|value| ["all", "final", "canonical"].contains(&value.as_str())) {
                        self.mark_personal(&block);
                    }
                }
                "kexalgorithms" => {
                    let lists = values.iter().filter(|list| !list.starts_with(['-', '+']));
                    let names = lists.flat_map(|list| list.trim_start_matches('^').split(','));
                    self.named_key_exchanges.extend(names.map(WildMatch::new));
                }
                "hostname" | "canonicalizehostname" => self.mark_personal(&block),
                _ if values.iter().any(|value| value.contains(['%', '$'])) => self.mark_personal(&block),
                "include" => {
                    for included in values.iter().flat_map(|value| includes.expand(value)) {
                        self.scan(&included, includes, &block, depth + 1);
                    }
                }
                _ => {}
            }
        }
    }

    fn mark_personal(&mut self, block: &[String]) {
        self.personal.extend(block.iter().map(|pattern| WildMatch::new(pattern)));
    }
}

struct Includes<'a> {
    base: &'a Path,
    home: &'a Path,
}

impl Includes<'_> {
    fn expand(&self, value: &str) -> Vec<std::path::PathBuf> {
        let pattern = value.strip_prefix("~/").map_or_else(|| self.base.join(value), |rest| self.home.join(rest));
        glob::glob(&pattern.to_string_lossy()).into_iter().flatten().flatten().collect()
    }
}

fn split_line(line: &str) -> Option<(String, Vec<String>)> {
    let is_separator = |c: char| c.is_whitespace() || c == '=';
    let (keyword, rest) = line.trim().split_once(is_separator).filter(|(keyword, _)| !keyword.starts_with('#'))?;
    // ssh itself will report a line whose quotes do not pair up.
    Some((keyword.to_lowercase(), shlex::split(rest.trim_start_matches(is_separator))?))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scan(config: &str, included: &str) -> ConfigScan {
        let directory = tempfile::tempdir().unwrap();
        fs::write(directory.path().join("config"), config).unwrap();
        fs::write(directory.path().join("site.conf"), included).unwrap();
        let mut scan = ConfigScan::default();
        scan.add_file(&directory.path().join("config"), directory.path(), directory.path());
        scan
    }

    #[test]
    fn hosts_that_match_the_same_patterns_share_a_class() {
        let scan = scan("Include *.conf\nMatch final all\n  Port 22\n", "HOST = gpu* !gpu9\r\n  User ml\r\n");
        assert_eq!(scan.class_of("node1"), scan.class_of("node2"));
        assert_eq!(scan.class_of("gpu1"), scan.class_of("gpu2"));
        assert_ne!(scan.class_of("gpu1"), scan.class_of("node1"));
        assert_ne!(scan.class_of("gpu1"), scan.class_of("gpu9"));
    }

    #[test]
    fn a_block_that_uses_the_name_sets_only_its_own_hosts_apart() {
        for setting in ["HostName a1", "IdentityFile ~/.ssh/%h", "Include site.conf"] {
            let scan = scan(&format!("Host a?\n{setting}\n"), "ProxyCommand nc %h 22\n");
            assert_ne!(scan.class_of("a1"), scan.class_of("a2"), "{setting}");
            assert_eq!(scan.class_of("b1"), scan.class_of("b2"), "{setting}");
        }
    }

    #[test]
    fn a_conditional_match_sets_every_host_apart() {
        let scan = scan("Match exec true\n  Port 2\n", "");
        assert_ne!(scan.class_of("a1"), scan.class_of("a2"));
    }
}
