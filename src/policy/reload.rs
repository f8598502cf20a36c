//! What a running session takes anew from the disk: the definitions of groups, and saved rules.

use std::path::PathBuf;

use super::layer::{Provenance, read_file};
use super::{Context, Error, Layer, Saved, trust};

/// The layers that a session started with, brought up to date.
pub fn reload(context: &Context, at_start: &[Layer]) -> Result<Vec<Layer>, Error> {
    let mut layers = Vec::new();
    for layer in at_start {
        let Some(file) = &layer.file else {
            let is_saved = layer.provenance == Provenance::Saved;
            layers.push(if is_saved { Saved::read(context)?.layer() } else { layer.clone() });
            continue;
        };
        let bytes = read_file(context, file)?.unwrap_or_default();
        let groups = Layer::parse(file, &bytes)?.groups;
        let untrusted =
            layer.provenance == Provenance::Workspace && !trust::is_trusted(context, &bytes);
        if untrusted == layer.untrusted {
            layers.push(Layer { groups, ..layer.clone() });
        } else {
            // The axes keep the trust they had at the start. The new text does not inherit it.
            layers.push(Layer { groups: Default::default(), ..layer.clone() });
            layers.push(Layer { groups, untrusted, file: Some(file.clone()), ..Layer::default() });
        }
    }
    Ok(layers)
}

/// Every name whose replacement may change what [`reload`] returns. They need not exist.
pub fn sources(context: &Context, at_start: &[Layer]) -> Vec<PathBuf> {
    let files =
        at_start.iter().filter_map(|layer| layer.file.clone()).filter(|file| file != "/dev/null");
    let mut names = Vec::new();
    for file in files.chain([Saved::file(context), trust::record(context)]) {
        let route = context.host.router().route(&file);
        names.extend(route.links.into_iter().chain([route.target]));
    }
    names
}
