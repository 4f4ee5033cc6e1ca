//! The README, the pages under docs/ and the `--help` pages, taken apart.

use std::fs;
use std::path::{Path, PathBuf};

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

use crate::support::{self, Run};

pub const ROOT: &str = env!("CARGO_MANIFEST_DIR");

#[derive(Default)]
pub struct Page {
    /// From the repository's root.
    pub name: String,
    pub blocks: Vec<Block>,
    /// Code within sentences and tables.
    pub spans: Vec<String>,
    pub links: Vec<String>,
    pub headings: Vec<String>,
}

pub struct Block {
    pub language: String,
    pub text: String,
}

/// The files in a folder of the repository that end in `.extension`.
pub fn files(folder: &str, extension: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(Path::new(ROOT).join(folder)).unwrap().map(|entry| entry.unwrap().path());
    let mut paths: Vec<_> = paths.filter(|path| path.extension().is_some_and(|own| own == extension)).collect();
    paths.sort();
    paths
}

pub fn read(name: &str) -> String {
    fs::read_to_string(Path::new(ROOT).join(name)).unwrap()
}

pub fn manual() -> Vec<Page> {
    let paths = [files("", "md"), files("docs", "md")].concat();
    paths.iter().map(|path| Page::read(path.strip_prefix(ROOT).unwrap().to_str().unwrap())).collect()
}

pub fn help(command: &[&str]) -> String {
    support::shakedown().args(command).arg("--help").env("COLUMNS", "1000").finish().expect_code(0).stdout
}

/// The examples in `--help`, as one page for each command.
pub fn help_pages() -> Vec<Page> {
    let top = help(&[]);
    let listed = top.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let names = listed.filter(|line| !line.starts_with("   ")).filter_map(|line| line.split_whitespace().next());
    let pages = names.filter(|name| *name != "help").map(|name| (name, help(&[name])));
    let page = |(name, help): (&str, String)| {
        let examples = help.lines().skip_while(|line| !line.starts_with("Example")).skip(1);
        let text = examples.take_while(|line| !line.is_empty()).map(|line| format!("{}\n", line.trim())).collect();
        let blocks = vec![Block { language: "sh".into(), text }];
        Page { name: format!("shakedown {name} --help"), blocks, ..Page::default() }
    };
    pages.chain([("", top.clone())]).map(page).collect()
}

impl Page {
    fn read(name: &str) -> Self {
        let (mut page, mut text) = (Self { name: name.into(), ..Self::default() }, String::new());
        let mut language = String::new();
        for event in Parser::new_ext(&read(name), Options::ENABLE_TABLES) {
            match event {
                Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(named))) => {
                    (language, text) = (named.to_string(), String::new());
                }
                Event::Start(Tag::Heading { .. }) => text.clear(),
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    page.links.push(dest_url.to_string());
                }
                Event::Text(more) => text.push_str(&more),
                Event::Code(span) => {
                    text.push_str(&span);
                    page.spans.push(span.to_string());
                }
                Event::End(TagEnd::CodeBlock) => {
                    page.blocks.push(Block { language: std::mem::take(&mut language), text: text.clone() });
                }
                Event::End(TagEnd::Heading(_)) => page.headings.push(text.clone()),
                _ => {}
            }
        }
        page
    }
}

impl Block {
    /// Each command line, and in a `console` block the output that is shown after it.
    pub fn commands(&self) -> Vec<(String, Option<String>)> {
        let text = self.text.replace("\\\n", " ");
        match self.language.as_str() {
            "sh" => text.lines().map(|line| (line.to_owned(), None)).collect(),
            "console" => {
                let text = format!("\n{text}");
                let prompts = text.split("\n$ ").skip(1).map(|entry| entry.split_once('\n').unwrap_or((entry, "")));
                prompts.map(|(line, shown)| (line.to_owned(), Some(shown.trim_end().to_owned()))).collect()
            }
            _ => Vec::new(),
        }
    }

    /// A plan that starts with a comment such as `# plan.yaml` is that file for the commands after it.
    pub fn file_name(&self) -> Option<&str> {
        self.text.lines().next()?.strip_prefix("# ").filter(|name| name.ends_with(".yaml") && !name.contains(' '))
    }
}
