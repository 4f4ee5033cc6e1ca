//! Holds the source to the layers that src/lib.rs lists.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use regex::Regex;

const LAYERS: [&str; 6] = ["Values", "Logic", "System", "Remote", "Workflows", "Edge"];

struct Source {
    path: String,
    layer: usize,
    /// Without its unit tests.
    code: String,
}

fn src() -> &'static Path {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/src"))
}

fn layers() -> HashMap<String, usize> {
    let (mut layer, mut modules) = (0, HashMap::new());
    for line in fs::read_to_string(src().join("lib.rs")).unwrap().lines() {
        layer = LAYERS.iter().position(|name| line.starts_with(&format!("// {name}:"))).unwrap_or(layer);
        let module = line.trim_start_matches("pub ").strip_prefix("mod ").and_then(|rest| rest.strip_suffix(';'));
        modules.extend(module.map(|module| (module.to_owned(), layer)));
    }
    modules
}

fn sources() -> Vec<Source> {
    let layers = layers();
    let files = glob::glob(&format!("{}/**/*.rs", glob::Pattern::escape(src().to_str().unwrap()))).unwrap();
    let read = |file: std::path::PathBuf| {
        let path = file.strip_prefix(src()).unwrap().to_str().unwrap().to_owned();
        let layer = *layers.get(path.split(['/', '.']).next()?).filter(|_| !path.contains("tests"))?;
        let code = fs::read_to_string(file).unwrap().split("#[cfg(test)]\nmod tests {").next()?.to_owned();
        Some(Source { path, layer, code })
    };
    let sources: Vec<_> = files.map(Result::unwrap).filter_map(read).collect();
    assert!((0..LAYERS.len()).all(|layer| sources.iter().any(|source| source.layer == layer)));
    sources
}

/// Each match of `pattern` in the layers above `first_allowed`.
fn uses_above(first_allowed: &str, pattern: &str) -> Vec<String> {
    let (allowed, pattern) =
        (LAYERS.iter().position(|&name| name == first_allowed).unwrap(), Regex::new(pattern).unwrap());
    let above = sources().into_iter().filter(|source| source.layer < allowed);
    above.filter_map(|source| Some(format!("{}: {}", source.path, pattern.find(&source.code)?.as_str()))).collect()
}

#[test]
fn no_layer_uses_one_below_it() {
    for (layer, name) in LAYERS.iter().enumerate() {
        let modules: Vec<_> = layers().into_iter().filter(|(_, own)| *own == layer).map(|(module, _)| module).collect();
        let pattern = format!(r"crate::(\{{[^;]*\b)?({})\b", modules.join("|"));
        assert_eq!(uses_above(name, &pattern), [""; 0]);
    }
}

#[test]
fn values_and_logic_do_no_io() {
    let pattern = r"\bfs::|\bFile::|\benv::|\bprocess::|\bthread::|\b(Instant|Timestamp|SystemTime)::now";
    assert_eq!(uses_above("System", pattern), [""; 0]);
}

#[test]
fn only_the_edge_prints() {
    assert_eq!(uses_above("Edge", r"\be?print(ln)?!"), [""; 0]);
}
