//! The `-w` and `-x` flags that native commands share.

use std::path::Path;

use crate::hosts::targets::{self, TargetError, slurm};

#[derive(Clone, Debug, Default, clap::Args)]
pub struct TargetArgs {
    /// Nodes: a hostlist such as 'node[01-16]', ^FILE or @GROUP; may be repeated
    #[arg(short = 'w', long, value_name = "NODES")]
    pub nodes: Vec<String>,

    /// Nodes to leave out, written the same way
    #[arg(short = 'x', long, value_name = "NODES")]
    pub exclude: Vec<String>,
}

impl TargetArgs {
    /// At least one node: those of `-w`, or else of the Slurm allocation that this runs in, less those of `-x`.
    pub fn resolve(&self) -> Result<Vec<String>, TargetError> {
        let wanted = if self.nodes.is_empty() { Vec::from_iter(slurm::allocation()) } else { self.nodes.clone() };
        if wanted.is_empty() {
            return Err(TargetError::Invalid("no nodes given: name them with -w, as in -w 'node[01-16]'".into()));
        }
        let names = targets::resolve(&wanted, &self.exclude, Path::new(""))?;
        if names.is_empty() {
            return Err(TargetError::Invalid("the selection leaves no nodes".into()));
        }
        Ok(names)
    }
}
