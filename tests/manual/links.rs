//! Whatever the manual points to is there.

use std::path::Path;

use regex::Regex;

use crate::pages::{ROOT, help, manual};

/// As GitHub and GitLab make them.
fn anchor(heading: &str) -> String {
    heading.to_lowercase().replace(' ', "-").replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
}

#[test]
fn links_lead_to_files_and_headings_that_exist() {
    let pages = manual();
    let resolved = |name: &Path| Path::new(ROOT).join(name).canonicalize().ok();
    let mut broken = Vec::new();
    for page in &pages {
        for link in page.links.iter().filter(|link| !link.contains("://")) {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let own = Path::new(&page.name);
            let target = resolved(&if file.is_empty() { own.to_owned() } else { own.with_file_name(file) });
            let mut headings = (pages.iter().filter(|other| resolved(Path::new(&other.name)) == target))
                .flat_map(|other| &other.headings);
            if target.is_none() || !(heading.is_empty() || headings.any(|own| anchor(own) == heading)) {
                broken.push(format!("{}: {link}", page.name));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
    let readme = pages.iter().find(|page| page.name == "README.md").unwrap();
    for page in pages.iter().filter(|page| page.name.starts_with("docs/")) {
        assert!(readme.links.contains(&page.name), "the README's table lacks {}", page.name);
    }
}

#[test]
fn scripts_commands_and_flags_that_are_only_mentioned_exist() {
    let script = Regex::new(r"^(?:scripts|benches|testplans|examples)/[\w.-]+").unwrap();
    let (command, flag) = (Regex::new(r"^shakedown ([a-z]+)").unwrap(), Regex::new(r" (--[a-z-]+)").unwrap());
    for page in manual() {
        let lines = page.blocks.iter().flat_map(|block| block.commands()).map(|(line, _)| line);
        for line in lines.chain(page.spans.iter().cloned()) {
            let file = script.find(&line).map_or("", |file| file.as_str());
            assert!(Path::new(ROOT).join(file).exists(), "{}: {line}", page.name);
        }
        for (span, name) in page.spans.iter().filter_map(|span| Some((span, command.captures(span)?))) {
            let help = help(&[&name[1]]);
            assert!(flag.captures_iter(span).all(|flag| help.contains(&flag[1])), "{}: {span}", page.name);
        }
    }
}
