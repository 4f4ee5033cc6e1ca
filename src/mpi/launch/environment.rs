//! What a job takes along from the launcher's own environment.

use std::env;
use std::ffi::{OsStr, OsString};

use crate::mpi::protocol::{Variables, names_another_job};

/// These describe the launcher's machine, login or job step, and would be wrong on a node.
const LOCAL_NAMES: [&str; 15] = [
    "_",
    "DISPLAY",
    "HOME",
    "HOST",
    "HOSTNAME",
    "HOSTTYPE",
    "KRB5CCNAME",
    "LOGNAME",
    "MAIL",
    "OLDPWD",
    "PWD",
    "SHELL",
    "SHLVL",
    "TMPDIR",
    "USER",
];
const LOCAL_PREFIXES: [&str; 4] = ["SSH_", "XDG_", "DBUS_", "SLURM"];
/// Inside an allocation, Slurm sets these for each node.
const DEVICE_LISTS: [&str; 4] =
    ["CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL", "ZE_AFFINITY_MASK"];

/// The launcher's variables that make sense on another node.
pub fn forwarded() -> Variables {
    let slurm_gave_devices = env::var_os("SLURM_GPUS_ON_NODE").is_some();
    let is_local = |name: &OsStr| {
        let name = name.to_str().unwrap_or_default();
        LOCAL_NAMES.contains(&name)
            || LOCAL_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
            || slurm_gave_devices && DEVICE_LISTS.contains(&name)
    };
    env::vars_os().filter(|(name, _)| !is_local(name) && !names_another_job(name)).collect()
}

/// `chosen` is relative to the launcher's directory, which is also the default.
pub fn directory(chosen: Option<&OsStr>) -> Result<OsString, String> {
    let directory = std::path::absolute(chosen.filter(|chosen| !chosen.is_empty()).unwrap_or(".".as_ref()));
    directory.map(Into::into).map_err(|error| format!("cannot find the current directory: {error}"))
}
