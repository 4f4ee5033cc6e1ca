//! Holds libssh2 to the algorithms of ssh_config, in its order.

use ssh2::{MethodType, Session};

use super::host_key::Expectation;
use super::settings::Settings;

/// libssh2 passes over the names that it lacks, and fails if that leaves none.
pub fn choose(session: &Session, settings: &Settings, expectation: &Expectation<'_>) -> Result<(), ssh2::Error> {
    session.method_pref(MethodType::HostKey, &expectation.algorithms().join(","))?;
    session.method_pref(MethodType::SignAlgo, &settings.signature_algorithms().join(","))?;
    let choices = [
        (MethodType::Kex, "kexalgorithms"),
        (MethodType::CryptCs, "ciphers"),
        (MethodType::CryptSc, "ciphers"),
        (MethodType::MacCs, "macs"),
        (MethodType::MacSc, "macs"),
    ];
    choices
        .into_iter()
        .try_for_each(|(method, key)| settings.get(key).map_or(Ok(()), |names| session.method_pref(method, names)))
}

pub fn has_key_exchange(name: &str) -> bool {
    Session::new().and_then(|session| session.supported_algs(MethodType::Kex)).is_ok_and(|names| names.contains(&name))
}
