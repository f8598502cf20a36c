//! `axisfs unmount`

use std::path::PathBuf;

use anyhow::{Context, ensure};

use crate::fuse::Mountpoint;

/// Remove a view, also one whose daemon was killed
#[derive(clap::Args)]
pub struct Args {
    /// Where the view is mounted
    mountpoint: PathBuf,
}

impl Args {
    pub fn run(self) -> anyhow::Result<()> {
        let unmount = || {
            let mountpoint = Mountpoint::find(&self.mountpoint)?;
            ensure!(mountpoint.has_view()?, "no view is mounted there");
            Ok(mountpoint.unmount()?)
        };
        unmount().with_context(|| format!("cannot unmount {}", self.mountpoint.display()))
    }
}
