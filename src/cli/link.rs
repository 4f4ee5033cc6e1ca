//! `shakedown link`: the symlinks that make this binary stand in for other tools.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{env, fs, io};

use anyhow::bail;

use super::exit_status;
use crate::os::files::about;

const TOOLS: [&str; 6] = ["pdsh", "dshbak", "pdcp", "rpdcp", "mpiexec", "mpirun"];

#[derive(clap::Args)]
pub struct Args {
    /// Replace files of the same names
    #[arg(short, long)]
    force: bool,

    /// Where to put pdsh, dshbak, pdcp, rpdcp, mpiexec and mpirun. It is made if need be
    #[arg(value_name = "DIR")]
    directory: PathBuf,
}

pub fn main(args: &Args) -> ExitCode {
    exit_status(args.run())
}

impl Args {
    fn run(&self) -> anyhow::Result<u8> {
        let binary = env::current_exe()?.canonicalize()?;
        let mut links = TOOLS.map(|tool| self.directory.join(tool)).to_vec();
        links.retain(|link| link.canonicalize().ok().as_ref() != Some(&binary));
        if let Some(taken) = links.iter().find(|link| !self.force && link.symlink_metadata().is_ok()) {
            bail!("{} already exists, so no link was made; --force replaces it", taken.display());
        }
        fs::create_dir_all(&self.directory).map_err(about(&self.directory))?;
        for link in &links {
            self.replace(link, &binary).map_err(about(link))?;
        }
        Ok(0)
    }

    /// By renaming, so that the tool is never missing.
    fn replace(&self, link: &Path, binary: &Path) -> io::Result<()> {
        let fresh = tempfile::Builder::new().make_in(&self.directory, |path| symlink(binary, path))?;
        Ok(fresh.persist(link)?)
    }
}
