//! The `pdsh> ` prompt: each line runs on every target.

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use rustyline::DefaultEditor;
use rustyline::error::ReadlineError;

use super::run_command;
use super::session::Session;
use crate::os::process::with_callers_file_limit;

const PROMPT: &str = "pdsh> ";

pub fn run(session: &Session) -> anyhow::Result<u8> {
    let mut keyboard = io::stdin().is_terminal().then(Keyboard::open).transpose()?;
    while let Some(line) = keyboard.as_mut().map_or_else(piped_line, Keyboard::line)? {
        match line.trim() {
            "" => {}
            "quit" | "exit" => break,
            line if line.starts_with('!') => {
                with_callers_file_limit(&mut Command::new("sh")).args(["-c", &line[1..]]).status()?;
            }
            line => {
                let conclusion = run_command(session, &[line.into()], true)?;
                // At a keyboard, Ctrl-C gives up one line. A script must not go on to its next.
                if conclusion.stopped && (keyboard.is_none() || conclusion.status > 1) {
                    return Ok(conclusion.status);
                }
            }
        }
    }
    Ok(0)
}

/// Echoes the line, so that the output shows which command each part is from.
fn piped_line() -> anyhow::Result<Option<String>> {
    let mut stdout = io::stdout();
    write!(stdout, "{PROMPT}")?;
    stdout.flush()?;
    let Some(line) = io::stdin().lines().next().transpose()? else { return Ok(None) };
    let line = line.trim_start_matches('\u{feff}');
    writeln!(stdout, "{line}")?;
    Ok(Some(line.to_owned()))
}

struct Keyboard {
    editor: DefaultEditor,
    history: PathBuf,
}

/// History is a convenience, so failing to keep it stops nothing.
impl Keyboard {
    fn open() -> anyhow::Result<Self> {
        let directory = env::home_dir().unwrap_or_default().join(".pdsh");
        let _ = fs::create_dir(&directory);
        let mut keyboard = Self { editor: DefaultEditor::new()?, history: directory.join("history") };
        let _ = keyboard.editor.load_history(&keyboard.history);
        Ok(keyboard)
    }

    fn line(&mut self) -> anyhow::Result<Option<String>> {
        match self.editor.readline(PROMPT) {
            Ok(line) => {
                let _ = self.editor.add_history_entry(&line).and_then(|_| self.editor.append_history(&self.history));
                Ok(Some(line))
            }
            Err(ReadlineError::Interrupted) => Ok(Some(String::new())),
            Err(ReadlineError::Eof) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }
}
