//! `axisfs unmount`

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, ensure};

use super::target::Target;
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
            let is_there = |it: &Target| it.hello.mountpoint == Some(mountpoint.path().into());
            let session = Target::all().unwrap_or_default().into_iter().find(is_there);
            mountpoint.unmount()?;
            // Then its name is free and its log complete, unless files are still open.
            session.map(|it| it.client.wait_for_end(Duration::from_secs(1))).transpose()?;
            Ok(())
        };
        unmount().with_context(|| format!("cannot unmount {}", self.mountpoint.display()))
    }
}
