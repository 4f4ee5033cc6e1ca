//! What is installed beside the binary: manual pages and shell completions.

#[path = "../support/mod.rs"]
mod support;

use std::fs;
use std::path::Path;
use std::process::Command;

use support::{Run, has_programs, shakedown};

fn stdout_of(command: &mut Command) -> String {
    command.finish().expect_code(0).stdout
}

/// The subcommands that `--help` lists.
fn commands() -> Vec<String> {
    let help = stdout_of(shakedown().arg("--help"));
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let names = listed.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    names.filter(|name| !["", "help"].contains(name)).map(str::to_owned).collect()
}

#[test]
fn every_command_has_a_manual_page_with_its_flags() {
    let home = tempfile::tempdir().unwrap();
    let pages = home.path().join("man/man1");
    stdout_of(shakedown().arg("man").arg(&pages));
    let page = |name: &str| fs::read_to_string(pages.join(format!("{name}.1"))).unwrap().replace("\\-", "-");
    let commands = commands();
    assert!(commands.contains(&"run".into()));
    assert_eq!(fs::read_dir(&pages).unwrap().count(), commands.len() + 1);

    for command in commands {
        let name = format!("shakedown-{command}");
        assert!(page("shakedown").contains(&format!("{name}(1)")), "{name}");
        let help = stdout_of(shakedown().args([&command, "--help"]));
        let headings = help.lines().map(str::trim_start).filter(|line| line.starts_with('-'));
        for flag in headings.filter_map(|line| line.split([' ', '[', '=', '.']).find(|word| word.starts_with("--"))) {
            assert!(page(&name).contains(flag), "{name} lacks {flag}");
        }
    }
}

#[test]
fn pages_that_cannot_be_written_name_the_directory() {
    shakedown().args(["man", "/dev/null/man1"]).finish().expect_code(2).expect_stderr("cannot write /dev/null/man1");
}

fn completions(shell: &str, directory: &Path) -> Command {
    fs::write(directory.join("script"), stdout_of(shakedown().args(["completions", shell]))).unwrap();
    let mut command = Command::new(shell);
    command.current_dir(directory).env("HOME", directory);
    command
}

#[test]
fn bash_completes_commands_flags_and_values() {
    let directory = tempfile::tempdir().unwrap();
    let script = r#"source ./script; COMP_WORDS=(shakedown "$@") COMP_CWORD=$#
        _shakedown shakedown "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[@]}""#;
    let cases: [(&[&str], &str); 4] =
        [(&["ce"], "ceiling"), (&["run", "--dry"], "--dry-run"), (&["bw", "--via", "sl"], "slurm"), (&["agen"], "")];
    for (words, offered) in cases {
        let output = stdout_of(completions("bash", directory.path()).args(["-c", script, "bash"]).args(words));
        assert_eq!(output.trim(), offered);
    }
}

#[test]
fn fish_completes_and_zsh_can_read_its_script() {
    if !has_programs(&["fish", "zsh"]) {
        return;
    }
    let directory = tempfile::tempdir().unwrap();
    let script = "source ./script; complete -C 'shakedown run --dry'";
    let offered = stdout_of(completions("fish", directory.path()).args(["--no-config", "-c", script]));
    assert!(offered.starts_with("--dry-run\t"), "{offered}");
    stdout_of(completions("zsh", directory.path()).args(["-n", "script"]));
}
