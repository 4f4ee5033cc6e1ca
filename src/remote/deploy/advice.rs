//! Why an agent did not start, read from the complaint of the node's shell or loader, and what to do about it.

const PORTABLE: &str = "use the portable binary, which needs only glibc 2.28 (from the packages or `scripts/release`)";
const NAME_IT: &str = "with --agent ARCH=FILE or under the plan's `agents`";

/// `complaint` has the exit status and the end of stderr. Shells word and translate theirs differently, so where no
/// words are known, the status decides. Nothing if the complaint is not about the agent's binary.
pub fn for_unsuitable_agent(complaint: &str) -> Option<String> {
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| complaint.contains(phrase));
    let portable = |cause| format!("{cause}: {PORTABLE}, or name a build for the node's system {NAME_IT}");
    Some(if says(&["GLIBC_"]) {
        portable("the node's glibc is older than the agent's")
    } else if says(&["OPENSSL_", "ZLIB_", "GCC_", "symbol lookup error"]) {
        portable("a library on the node is older than the agent's")
    } else if says(&["error while loading shared libraries"]) {
        portable("the node lacks that library")
    } else if says(&["killed by signal 4", "status 132", "CPU ISA level"]) {
        portable("the agent was built for a newer processor than the node's")
    } else if says(&["Permission denied", "Operation not permitted"]) && says(&["/.shakedown-"]) {
        "the node forbids programs that it did not install: allow this one in its fapolicyd, SELinux or AppArmor policy"
            .into()
    } else if says(&["status 127", "ELF interpreter", "No such file"]) && says(&["/.shakedown-"]) {
        format!(
            "the node lacks the agent's loader, as on a system without glibc: install glibc, or name a build for the node's system {NAME_IT}"
        )
    } else if says(&["status 126", "Exec format error", "yntax error"]) && says(&["/.shakedown-"]) {
        format!(
            "the agent is no program for the node's architecture: check the file named {NAME_IT} against `uname -m` there"
        )
    } else {
        return None;
    })
}

pub fn for_architecture(architecture: &str) -> String {
    let source = match architecture {
        "x86_64" | "aarch64" => "take its portable binary (from the tarball or `scripts/release`)",
        _ => "build shakedown for it",
    };
    format!("{source}, and pass --agent {architecture}=FILE or put `agents: {{{architecture}: FILE}}` in the plan")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_shell_s_and_loader_s_words_give_the_cause() {
        let cases = [
            (1, "AGENT: /lib64/libc.so.6: version `GLIBC_2.34' not found (required by AGENT)", "glibc is older"),
            (1, "AGENT: /lib64/libssl.so.3: version `OPENSSL_3.2.0' not found (required by AGENT)", "library on the"),
            (127, "AGENT: error while loading shared libraries: libssl.so.3: No such file or directory", "lacks that"),
            (127, "AGENT: CPU ISA level is lower than required", "newer processor"),
            (127, "/bin/sh: 1: exec: AGENT: not found", "loader"),
            (127, "sh: line 9: AGENT: cannot execute: required file not found", "loader"),
            (126, "sh: AGENT: /lib64/ld-linux-x86-64.so.2: bad ELF interpreter: No such file or directory", "loader"),
            (126, "sh: line 9: AGENT: cannot execute binary file: Exec format error", "architecture"),
            (126, "sh: Zeile 9: AGENT: Kann die Binärdatei nicht ausführen", "architecture"),
            (2, "AGENT: line 1: syntax error: unexpected \"(\"", "architecture"),
            (126, "sh: line 9: AGENT: Operation not permitted", "fapolicyd"),
        ];
        for (status, stderr, cause) in cases {
            let stderr = stderr.replace("AGENT", "/tmp/.shakedown-0/shakedown-1f");
            let advice = for_unsuitable_agent(&format!("exited with status {status}: {stderr}")).unwrap();
            assert!(advice.contains(cause), "{stderr}: {advice}");
        }
        for stderr in ["status 127: /home/a/.bashrc: line 3: module: not found", "/home/a/.bashrc: Permission denied"] {
            assert_eq!(for_unsuitable_agent(stderr), None);
        }
    }

    #[test]
    fn only_released_architectures_have_a_portable_binary() {
        assert!(for_architecture("aarch64").contains("portable binary"));
        assert!(
            for_architecture("ppc64le").starts_with("build") && for_architecture("s390x").contains("{s390x: FILE}")
        );
    }
}
