//! What the controller and an `exec` agent say to each other. Each side sends bulk data only when asked for it.

use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize, strum::AsRefStr)]
pub enum Order {
    /// The first order, and the only one of its kind: a command for the user's shell.
    Start(String),
    Input(#[serde(with = "serde_bytes")] Vec<u8>),
    CloseInput,
    /// Answers [`News::Paused`].
    Resume,
    Stop,
}

#[derive(Serialize, Deserialize)]
pub enum News {
    Stdout(#[serde(with = "serde_bytes")] Vec<u8>),
    Stderr(#[serde(with = "serde_bytes")] Vec<u8>),
    /// The command has taken all of its input so far.
    Hungry,
    /// No more output comes until [`Order::Resume`].
    Paused,
    Exited(i32),
    Signalled(i32),
    Failed(String),
}
