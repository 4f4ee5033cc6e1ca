//! How text is laid out for one terminal.

use comfy_table::{ContentArrangement, Table, TableComponent, presets};
use console::Style;
use itertools::Itertools;

use crate::text::printable;

#[derive(Clone, Copy, Debug)]
pub struct Look {
    pub colour: bool,
    pub width: u16,
}

impl Look {
    pub fn style(self) -> Style {
        Style::new().force_styling(self.colour)
    }

    /// Ruled under its header only, so that rows can be cut and pasted.
    pub fn table<const COLUMNS: usize>(self, header: [&str; COLUMNS]) -> Table {
        let mut table = Table::new();
        table.load_preset(presets::NOTHING).set_style(TableComponent::HeaderLines, '─').force_no_tty();
        table.set_content_arrangement(ContentArrangement::Dynamic).set_width(self.width).set_header(header);
        table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
        if self.colour {
            table.enforce_styling();
        }
        table
    }

    /// `Label: text`, wrapped. Empty when the text is.
    pub fn line(self, label: &str, text: &str) -> String {
        if text.is_empty() {
            return String::new();
        }
        let options = textwrap::Options::new(self.width.into()).subsequent_indent("  ");
        let options = options.word_splitter(textwrap::WordSplitter::NoHyphenation).break_words(false);
        textwrap::fill(&format!("{label}: {}", printable(text)), options) + "\n"
    }
}

/// A table as lines of text. Empty when it has no rows.
pub fn drawn(table: &Table) -> String {
    if table.is_empty() { String::new() } else { table.trim_fmt() + "\n" }
}

/// Puts a blank line between those that are not empty. Each ends in a newline.
pub fn paragraphs(sections: impl IntoIterator<Item = String>) -> String {
    sections.into_iter().filter(|section| !section.is_empty()).join("\n")
}

/// What goes before the verdict of a simulated run.
pub fn simulated_label(is_simulated: bool) -> &'static str {
    if is_simulated { "SIMULATED " } else { "" }
}
